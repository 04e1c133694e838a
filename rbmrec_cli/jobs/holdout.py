"""One held-out part of a dataset, and the guards against scoring what a model has seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator, Predictions, Scores, sampled_loss
from rbmrec_cli.evaluation.likelihood import Likelihood, likelihoods
from rbmrec_cli.jobs.options import Model
from rbmrec_cli.model.scorer import Scorer
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel

_PARTS = {"test": Part.TEST, "valid": Part.VALID}


class Scored(NamedTuple):
    predictions: Predictions
    scores: Scores


@dataclass(frozen=True, eq=False)
class Holdout:
    dataset: Dataset
    part: Part
    tops: tuple[int, ...]
    evaluator: Evaluator
    note: Note

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        model: StoredModel | None = None,
        *,
        split: str = "test",
        top: Iterable[int] = (TOP,),
        include_rated: bool = False,
        note: Note = ignore,
    ) -> "Holdout":
        """A `model` that has learnt from validation is scored there on the users that it had."""
        part, tops = _PARTS[split], tuple(top)
        if include_rated and not dataset.repeats:
            raise RbmrecError(
                f"--include-rated counts repeats as hits, and {dataset.name} has each pair once. "
                "Prepare it with --repeats, or leave the flag out."
            )
        if not dataset.split_sizes()[split]:
            raise RbmrecError(
                f"The {split} part of {dataset.name} is empty. "
                "Choose the other --split, or prepare the data with other --ratios."
            )
        limit = model.config["valid_users"] if model and _has_learnt(model, part) else None
        evaluator = Evaluator.of(dataset, part, limit, include_rated=include_rated)
        if len(evaluator.users) == limit:
            note(f"Scoring the {limit:,} users that the model validated on.")
        return cls(dataset, part, tops, evaluator, note)

    @property
    def include_rated(self) -> bool:
        return self.evaluator.candidates.include_rated

    def facts(self) -> dict[str, Any]:
        """What is scored, as the JSON documents say it."""
        return {
            "data": self.dataset.name,
            "log": self.dataset.log_facts(),
            "split": self.part.name.lower(),
            "top": list(self.tops),
            "include_rated": self.include_rated,
            "users": len(self.evaluator.users),
            "ranked_users": len(self.evaluator.ranked),
            "ratings": self.evaluator.held_out.size,
        }

    def score(self, predictions: Predictions) -> Scored:
        return Scored(predictions, self.evaluator.score(predictions, *self.tops))

    def run(self, scorer: Scorer) -> Scored:
        """`scorer` must know nothing from this part on."""
        return self.score(self.evaluator.predict(scorer, max(self.tops)))

    def run_model(self, model: StoredModel) -> Scored:
        if _has_learnt(model, self.part):
            return self.score(self._earlier_predictions(model))
        scorer = model.scorer_before(self.part)
        predictions, scores = self.run(scorer)
        if model.model.binary:
            loss = sampled_loss(scorer, self.evaluator, model.config["seed"])
            metrics = scores.metrics | {"sampled_loss": loss.value()}
            scores = Scores(metrics, scores.per_user | {"sampled_loss": loss})
        return Scored(predictions, scores)

    def likelihoods(self, model: StoredModel) -> dict[str, Likelihood]:
        """Return how likely each of the model's RBMs finds this part."""
        if _has_learnt(model, self.part):
            raise RbmrecError(
                f"{model.name} ended by learning from the validation part, so --likelihood would "
                "flatter it there. Use --split test, or train with --final-epochs 0."
            )
        return likelihoods(model.scorer_before(self.part), self.dataset, self.part)

    def _earlier_predictions(self, model: StoredModel) -> Predictions:
        items, ratings = model.predictions.items, model.predictions.ratings  # `forget` drops both
        evaluator = self.evaluator
        own = Evaluator.of(model.dataset, self.part, model.config["valid_users"])
        if items is not None and items.shape[1] < min(max(self.tops), own.held_out.n_columns):
            cause = "shorter lists than --top asks for"
        elif len(own.users) != len(evaluator.users) or (items is None and ratings is None):
            cause = "other users"
        elif self.include_rated:
            cause = "no repeats"
        else:
            self.note(f"{model.name} is scored as it was before it learnt from validation.")
            return model.predictions
        raise RbmrecError(
            f"{model.name} ended by learning from the validation part, and its predictions "
            f"from before that cover {cause}. Use --split test, or train with --final-epochs 0."
        )


def check_unseen(model: StoredModel) -> None:
    """Refuse a model that has learnt from its test part."""
    if model.config["refit"]:
        how = "was made by `update`" if model.summary.get("parent") else "was trained with --refit"
        trained = model.updates and f", such as {model.updates[0]['parent']}, which it came from"
        raise RbmrecError(
            f"{model.name} {how}, so it has seen the test part and cannot be scored on it. "
            f"Name another --model{trained or ''}, or score it on later data with "
            "`eval --test FILE`."
        )


def check_trained_on(model: StoredModel, dataset: Dataset) -> None:
    """Refuse a model whose scores could not be compared with others on `dataset`."""
    own = model.dataset
    if dataset.fingerprint == own.fingerprint:
        return
    if own.state in dataset.states[:-1]:
        raise RbmrecError(
            f"{own.name} has had updates since {model.name} was trained, so their splits differ. "
            "Leave out --data, or run `rbmrec train` again."
        )
    if dataset.name == own.name:
        raise _prepared_differently(model)
    raise RbmrecError(
        f"{model.name} was trained on {own.name}, not on {dataset.name}. Name one of its models."
    )


def check_current(model: StoredModel) -> None:
    """Refuse a model whose dataset, as it is stored, has been split anew."""
    own = model.dataset
    if not own.states and Home().fingerprint(own.name) not in (None, own.fingerprint):
        raise _prepared_differently(model)


def is_stored(model: Model) -> bool:
    """Whether a user names a model, rather than holds it, with its own data, in memory."""
    return isinstance(model, str | Path | None)


def _has_learnt(model: StoredModel, part: Part) -> bool:
    return part == Part.VALID and model.config["final_epochs"] > 0


def _prepared_differently(model: StoredModel) -> RbmrecError:
    return RbmrecError(
        f"{model.dataset.name} has been prepared differently since {model.name} was trained, so "
        "their splits differ. Run `rbmrec train` again, or prepare it as it was."
    )
