"""What a model takes as known: all of its data, or what `eval` gives it before a part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, UsageError
from rbmrec_cli.evaluation.evaluator import candidates_of, users_before
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend.strangers import by_recent_choices
from rbmrec_cli.store.model_file import StoredModel


@dataclass(frozen=True, eq=False)
class Snapshot:
    dataset: Dataset
    scorer: ModelScorer  # bound to `ratings`
    ratings: CsrMatrix
    listable: Array  # (items,) bool: those that may be listed by default
    everyone: Users  # a row for each of the dataset's users

    @classmethod
    def whole(cls, stored: StoredModel) -> "Snapshot":
        dataset = stored.dataset
        everyone = Users(np.arange(len(dataset.users)), dataset.ratings)
        return cls(dataset, stored.scorer, dataset.ratings, dataset.listable, everyone)

    @classmethod
    def before(cls, stored: StoredModel, name: str, note: Note) -> "Snapshot":
        """The input that `eval --split name` scores the model on."""
        if name not in ("test", "valid"):
            raise UsageError(f"--before takes test or valid, not {name!r}.")
        dataset, part = stored.dataset, Part[name.upper()]
        if stored.config["refit"] or not dataset.split_sizes()[name]:
            raise RbmrecError(
                f"{stored.name} has no {name} part that it has not learnt from. Leave out "
                "--before, or train without --refit on data that has such a part."
            )
        if part == Part.VALID and stored.config["final_epochs"]:
            note(
                f"{stored.name} ended by learning from the validation part, so this flatters it, "
                "and differs from `eval`. Use --before test, or train with --final-epochs 0."
            )
        everyone = users_before(dataset, part, np.arange(len(dataset.users)))
        listable = candidates_of(dataset, part).allowed(len(dataset.catalogue))
        return cls(dataset, stored.scorer_before(part), dataset.before(part), listable, everyone)

    def users(self, indices: Array) -> Users:
        """Those with these indices. UNKNOWN stands for a stranger, whose history is empty."""
        known = indices != UNKNOWN
        found = self.everyone.take(indices[known])
        if known.all():
            return found
        indices, lengths, query_time = indices.copy(), np.zeros(len(indices), np.int64), None
        indices[known], lengths[known] = found.indices, found.histories.lengths
        if found.query_time is not None:
            query_time = np.full(len(indices), self.end)
            query_time[known] = found.query_time
        histories = found.histories.gather(offsets(lengths), np.arange(found.histories.size))
        return Users(indices, histories, query_time=query_time)

    @cached_property
    def for_strangers(self) -> ModelScorer:
        if not self.dataset.has_dates:
            return self.scorer
        return by_recent_choices(self.scorer, self.ratings, self.users(np.array([UNKNOWN])))

    @cached_property
    def end(self) -> float:
        """The time of the last entry, or 0 where there are no times."""
        ratings = self.ratings
        if ratings.times is None:
            return 0.0
        return float(ratings.times[ratings.indptr[1:][ratings.lengths > 0] - 1].max(initial=0))

    @cached_property
    def new_items(self) -> Array:
        """(items,) bool: those that nobody has taken."""
        return self.ratings.column_counts == 0
