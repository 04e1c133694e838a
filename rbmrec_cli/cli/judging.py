"""What `eval` and `baseline` share: what a stored model may be scored on, and its scores."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from rbmrec_cli.cli import terminal
from rbmrec_cli.cli.options import Top
from rbmrec_cli.errors import RbmrecError

if TYPE_CHECKING:
    from rbmrec_cli.data.dataset import Dataset, Part
    from rbmrec_cli.scoring.evaluator import Evaluator, Scores
    from rbmrec_cli.store.model_file import Stored


@dataclass
class Judging:
    split: Annotated[Literal["test", "valid"], typer.Option(help="The part to score.")] = "test"
    top: Top = 10

    @property
    def part(self) -> "Part":
        from rbmrec_cli.data.dataset import Part

        return Part[self.split.upper()]

    def evaluator(self, dataset: "Dataset", model: "Stored | None") -> "Evaluator":
        """A model that has learnt from validation is scored there on the users that it had."""
        from rbmrec_cli.scoring.evaluator import Evaluator

        limit = model.config["valid_users"] if model and self._has_seen(model) else None
        evaluator, size = Evaluator.of(dataset, self.part, limit), dataset.split_sizes()[self.split]
        if not size:
            raise RbmrecError(
                f"The {self.split} part of {dataset.name} is empty. "
                "Choose the other --split, or prepare the data with other --ratios."
            )
        if limit == len(evaluator.users):
            terminal.note(
                f"Scoring the {len(evaluator.users):,} users that the model validated on."
            )
        return evaluator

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

    def scores(self, model: "Stored", evaluator: "Evaluator") -> "Scores":
        from rbmrec_cli.rbm.sampled import sampled_loss
        from rbmrec_cli.scoring.evaluator import Scores

        if self._has_seen(model):
            return self._earlier_scores(model, evaluator)
        scorer = model.scorer_before(self.part)
        scores = evaluator.evaluate(scorer, self.top)
        if not model.model.binary:
            return scores
        tally = sampled_loss(scorer, evaluator, model.config["seed"])
        metrics = scores.metrics | {"sampled_loss": tally.value()}
        return Scores(metrics, scores.per_user | {"sampled_loss": tally})

    def _has_seen(self, model: "Stored") -> bool:
        return self.split == "valid" and model.config["final_epochs"] > 0

    def _earlier_scores(self, model: "Stored", evaluator: "Evaluator") -> "Scores":
        from rbmrec_cli.scoring.evaluator import Evaluator

        items, own = (
            model.predictions.items,
            Evaluator.of(model.dataset, self.part, model.config["valid_users"]),
        )
        short = items is not None and items.shape[1] < min(self.top, evaluator.held_out.n_columns)
        if short or len(own.users) != len(evaluator.users):
            cause = "shorter lists than --top asks for" if short else "other users"
            raise RbmrecError(
                f"{model.name} ended by learning from the validation part, and its predictions "
                f"from before that cover {cause}. Use --split test, or train with --final-epochs 0."
            )
        terminal.note(f"{model.name} is scored as it was before it learnt from validation.")
        return evaluator.score(model.predictions, self.top)
