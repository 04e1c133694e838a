"""What a model asks of its members. Nothing outside a member's own file knows one by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rbmrec_cli.data.ratings import Array, Ratings
from rbmrec_cli.rbm.blend import MemberPrediction
from rbmrec_cli.rbm.inputs import Inputs
from rbmrec_cli.rbm.machine import sigmoid
from rbmrec_cli.rbm.problem import Problem, Tensors
from rbmrec_cli.rbm.query import Query
from rbmrec_cli.rbm.settings import Settings
from rbmrec_cli.scoring import metrics
from rbmrec_cli.scoring.lists import Lists
from rbmrec_cli.scoring.logits import Logits
from rbmrec_cli.scoring.products import Products

Side = Literal["users", "items"]


@dataclass(frozen=True, eq=False)
class Member(ABC):
    """One RBM of a model. Its three fields are stored as they are named."""

    name: ClassVar[str]
    rows: ClassVar[Side] = "users"  # those whom its hidden units describe
    reads: ClassVar[tuple[str, ...]] = ()  # the settings that are its own: first the step
    similarity: ClassVar[float] = 0.0  # the weight of its item vectors in `similar`

    weights: Tensors
    constants: dict[str, Any]  # JSON
    bound: Tensors = field(default_factory=dict)  # what `bind` derived from everyone's entries

    @classmethod
    def obstacle(cls, inputs: Inputs) -> str | None:
        """What the data lacks, if this kind cannot learn from it."""
        return None

    @classmethod
    def is_default(cls, inputs: Inputs) -> bool:
        """Whether it is measured to pay on data of this shape."""
        return False

    @classmethod
    @abstractmethod
    def size(cls, inputs: Inputs) -> int:
        """How many numbers it holds for each hidden unit."""

    @classmethod
    @abstractmethod
    def problem(cls, inputs: Inputs, settings: Settings) -> Problem:
        """Its training cases, first weights and update rule."""

    def bind(self, inputs: Inputs, products: Products) -> Self:
        """The member that is ready to answer, knowing `inputs` and nothing else."""
        return self

    def with_new_items(self, inputs: Inputs, products: Products) -> Self:
        """The same, with weights from their features for the items that have no entry."""
        return self

    def grown(self, first: Tensors) -> Tensors:
        """Its weights for data with more users and items, whose first weights would be `first`."""
        for name, old in self.weights.items():
            first[name][: len(old)] = old
        return first

    @abstractmethod
    def user_features(self, query: Query) -> Array:
        """(users, H), from 0 to 1."""

    @abstractmethod
    def item_vectors(self) -> Array:
        """(items, H): alike for items that the same people choose or like."""

    def item_features(self, items: Array) -> Array:
        """(items, H), from 0 to 1."""
        return sigmoid(4 * self.item_vectors()[items])


class Rater(Member):
    """A member that predicts ratings."""

    share: ClassVar[float] = 0.5  # its weight in the blend beside the other raters, and what ...
    popularity_slope: ClassVar[float] = 0.0  # ... that gains with popularity, before fitting

    @classmethod
    def obstacle(cls, inputs: Inputs) -> str | None:
        return None if inputs.scale and inputs.events.rated().size else "has no ratings"

    @abstractmethod
    def predict(
        self, query: Query, pairs: Ratings, rng: np.random.Generator | None = None
    ) -> MemberPrediction:
        """For each entry of `pairs`. With `rng`, the hidden units are drawn and not averaged."""

    @staticmethod
    def loss(predicted: MemberPrediction, truth: Ratings) -> float:
        """RMSE"""
        return rmse(predicted.ratings, truth)


class Ranker(Member):
    """A member that says which items a user would choose."""

    terms: ClassVar[tuple[str, ...]] = ()  # the visible biases that come with it
    hears_order: ClassVar[bool] = False  # else it is told of time only by its inputs' weights

    @abstractmethod
    def logits(self, query: Query) -> Logits:
        """The log odds of each item."""

    @staticmethod
    def loss(lists: Lists, chosen: Ratings) -> float:
        """Minus the nDCG"""
        return -(mean_ndcg(lists.items, chosen) or 0)


def rmse(predicted: Array, truth: Ratings) -> float:
    return float(np.sqrt(np.square(predicted - truth.values, dtype=float).mean()))


def mean_ndcg(items: Array, wanted: Ratings) -> float | None:
    each = metrics.ndcg(metrics.hits(items, wanted), wanted.lengths)
    return metrics.PerUser(each, wanted.lengths > 0).value()
