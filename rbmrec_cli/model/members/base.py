"""The interface of a member. Nothing outside a member's own file knows one by name."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.blend import MemberPrediction
from rbmrec_cli.model.logits import Logits
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Problem, Tensors
from rbmrec_cli.model.query import Query
from rbmrec_cli.model.rbm import sigmoid
from rbmrec_cli.model.settings import Settings

Side = Literal["users", "items"]


@dataclass(frozen=True, eq=False)
class Member(ABC):
    """One RBM of a model. Its three fields are stored as they are named."""

    name: ClassVar[str]
    rows: ClassVar[Side] = "users"  # those whom its hidden units describe
    reads: ClassVar[tuple[str, ...]] = ()  # the settings that are its own: first the learning rate
    similarity: ClassVar[float] = 0.0  # the weight of its item vectors in `similar`

    weights: Tensors
    constants: dict[str, Any]  # JSON
    bound: Tensors = field(default_factory=dict)  # what `bind` derived from the data

    @classmethod
    def obstacle(cls, observed: Observed) -> str | None:
        """Return why this kind cannot learn from the data, or None if it can."""
        return None

    @classmethod
    def is_default(cls, observed: Observed) -> bool:
        """Return whether this kind is trained by default on data of this shape."""
        return False

    @classmethod
    @abstractmethod
    def size(cls, observed: Observed) -> int:
        """Return the number of parameters for each hidden unit."""

    @classmethod
    @abstractmethod
    def problem(cls, observed: Observed, settings: Settings) -> Problem:
        """Return the training cases, the initial weights and the update rule."""

    def bind(self, observed: Observed, ops: MatrixOps) -> Self:
        """Return the member with what it derives from `observed`, ready to score."""
        return self

    def with_new_items(self, observed: Observed, ops: MatrixOps) -> Self:
        """Return the member with weights for the cold items, from their item features."""
        return self

    def continued_problem(self, observed: Observed, settings: Settings) -> Problem:
        """Return its problem on more data, which starts from its present weights."""
        problem = self.problem(observed, settings)
        return replace(problem, start=lambda rng: self.grown(problem.start(rng)))

    def grown(self, first: Tensors) -> Tensors:
        """Copy the weights into `first`, the initial weights for more users and items."""
        for name, old in self.weights.items():
            first[name][: len(old)] = old
        return first

    @abstractmethod
    def user_activations(self, query: Query) -> Array:
        """Return the users' hidden activations, as (users, H) from 0 to 1."""

    @abstractmethod
    def item_vectors(self) -> Array:
        """Return (items, H) vectors, alike for items that the same users choose or like."""

    def item_activations(self, items: Array) -> Array:
        """Return some items' hidden activations, as (items, H) from 0 to 1."""
        return sigmoid(4 * self.item_vectors()[items])


class Rater(Member):
    """A member that predicts ratings."""

    share: ClassVar[float] = 0.5  # its weight in the blend beside the other raters, and what ...
    popularity_slope: ClassVar[float] = 0.0  # ... that gains with popularity, before fitting

    @classmethod
    def obstacle(cls, observed: Observed) -> str | None:
        return None if observed.scale and observed.events.rated().size else "has no ratings"

    @abstractmethod
    def predict(
        self, query: Query, pairs: CsrMatrix, rng: "np.random.Generator | None" = None
    ) -> MemberPrediction:
        """Predict the rating and P(like) of each pair.

        Args:
            query: The users and their histories.
            pairs: The items to predict, with a row for each user.
            rng: If given, the hidden units are sampled, and not taken at their means.
        """


class Ranker(Member):
    """A member that says which items a user would choose."""

    terms: ClassVar[tuple[str, ...]] = ()  # the visible biases that come with it
    uses_order: ClassVar[bool] = False  # else recency only weighs its inputs

    @classmethod
    def will_rank(cls, settings: Settings) -> bool:
        """Return whether this kind ranks in a model with these settings."""
        return True

    @property
    def ranks(self) -> bool:
        """What `will_rank` said when this member was trained."""
        return True

    @abstractmethod
    def logits(self, query: Query) -> Logits:
        """Return the log odds that each user chooses each item."""
