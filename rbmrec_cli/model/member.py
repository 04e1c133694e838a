"""What a model asks of its members. Nothing outside a member's own file knows one by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.blend import MemberPrediction
from rbmrec_cli.model.inputs import Inputs
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.machine import sigmoid
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.problem import Problem, Tensors
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.settings import Settings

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

    def bind(self, inputs: Inputs, ops: MatrixOps) -> Self:
        """The member that is ready to answer, knowing `inputs` and nothing else."""
        return self

    def with_new_items(self, inputs: Inputs, ops: MatrixOps) -> Self:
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
        self, query: Query, pairs: CsrMatrix, rng: np.random.Generator | None = None
    ) -> MemberPrediction:
        """For each entry of `pairs`. With `rng`, the hidden units are drawn and not averaged."""


class Ranker(Member):
    """A member that says which items a user would choose."""

    terms: ClassVar[tuple[str, ...]] = ()  # the visible biases that come with it
    hears_order: ClassVar[bool] = False  # else it is told of time only by its inputs' weights

    @abstractmethod
    def logits(self, query: Query) -> Logits:
        """The log odds of each item."""
