"""What `eval` and `baseline` share: which exam a stored model may sit, and its grades."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.options import Top
from rbmrec_cli.errors import RbmrecError

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset, Part
    from rbmrec_cli.scoring.exam import Exam, Grades
    from rbmrec_cli.store.model_file import Stored


@dataclass
class Judging:
    split: Annotated[Literal["test", "valid"], typer.Option(help="The part to score.")] = "test"
    top: Top = 10

    @property
    def part(self) -> "Part":
        from rbmrec_cli.data.dataset import Part

        return Part[self.split.upper()]

    def exam(self, dataset: "Dataset", model: "Stored | None") -> "Exam":
        """On validation, a model that has learnt from it can only sit the exam that it sat then."""
        from rbmrec_cli.scoring.exam import Exam

        limit = model.config["valid_users"] if model and self._has_seen(model) else None
        exam, size = Exam.of(dataset, self.part, limit), dataset.split_sizes()[self.split]
        if not size:
            raise RbmrecError(
                f"The {self.split} part of {dataset.name} is empty. "
                "Choose the other --split, or prepare the data with other --ratios."
            )
        if exam.held_out.size < size:
            terminal.note(f"Scoring the {len(exam.users):,} users that the model validated on.")
        return exam

    def check(self, model: "Stored", dataset: "Dataset | None" = None) -> None:
        """Refuse a model whose score would not be honest, or not comparable with `dataset`'s."""
        from rbmrec_cli.store.home import Home

        name, own = model.name, model.dataset
        if model.config["refit"]:
            raise RbmrecError(
                f"{name} was trained with --refit, so it has seen the test part and cannot be "
                "scored. Name a --model that was trained without it."
            )
        if dataset and dataset.name != own.name and dataset.fingerprint != own.fingerprint:
            raise RbmrecError(
                f"{name} was trained on {own.name}, not on {dataset.name}. Name one of its models."
            )
        now = dataset.fingerprint if dataset else Home().fingerprint(own.name)
        if now not in (None, own.fingerprint):
            raise RbmrecError(
                f"{own.name} has been prepared differently since {name} was trained, so their "
                "splits differ. Run `rbmrec train` again, or prepare it as it was."
            )

    def grades(self, model: "Stored", exam: "Exam") -> "Grades":
        from rbmrec_cli.rbm.sampled import sampled_loss
        from rbmrec_cli.scoring.exam import Grades

        if self._has_seen(model):
            return self._earlier_grades(model, exam)
        scorer = model.model.bind(model.dataset.before(self.part), model.scorer.products)
        grades = exam.grade(scorer, self.top)
        if not model.model.binary:
            return grades
        tally = sampled_loss(scorer, exam, model.config["seed"])
        metrics = grades.metrics | {"sampled_loss": tally.value()}
        return Grades(metrics, grades.tallies | {"sampled_loss": tally})

    def _has_seen(self, model: "Stored") -> bool:
        return self.split == "valid" and model.config["final_epochs"] > 0

    def _earlier_grades(self, model: "Stored", exam: "Exam") -> "Grades":
        from rbmrec_cli.scoring.exam import Exam

        items, own = (
            model.answers.items,
            Exam.of(model.dataset, self.part, model.config["valid_users"]),
        )
        short = items is not None and items.shape[1] < min(self.top, exam.held_out.width)
        if short or len(own.users) != len(exam.users):
            cause = "shorter lists than --top asks for" if short else "other users"
            raise RbmrecError(
                f"{model.name} ended by learning from the validation part, and its answers from "
                f"before that cover {cause}. Use --split test, or train with --final-epochs 0."
            )
        terminal.note(f"{model.name} is scored as it was before it learnt from validation.")
        return exam.mark(model.answers, self.top)
