"""What the API returns. Ids are strings, as the data's owner wrote them."""

from dataclasses import dataclass
from typing import Any

from rbmrec_cli.data.csr import Array

DIGITS = 4


def rounded(values: Array) -> list[float]:
    """Without the digits that are only float32's rounding."""
    return values.astype(float).round(DIGITS).tolist()


@dataclass(frozen=True)
class Reason:
    """One of the user's own ratings, and what it adds to a recommendation's score."""

    item: str
    title: str
    rating: float | None
    effect: float


@dataclass(frozen=True)
class Recommendation:
    user: str | None  # None for someone new, and for a group
    rank: int
    item: str
    title: str
    score: float  # the log odds of being chosen, + β log P(like)
    predicted_rating: float | None
    because: tuple[Reason, ...] = ()
    basis: str = "history"  # or popular, for someone with no history
    why: tuple[str, ...] | None = None  # the model's counts that raise it, in words, if it has any

    def as_row(self, *, explain: bool = False, basis: bool = False) -> dict[str, Any]:
        """As in JSON, which has `because`, `why` and `basis` where they were asked for."""
        row = vars(self).copy()
        del row["because"], row["why"], row["basis"]
        if basis:
            row["basis"] = self.basis
        if explain:
            row["because"] = [vars(reason) for reason in self.because]
        if self.why is not None:
            row["why"] = list(self.why)
        return row


@dataclass(frozen=True)
class Prediction:
    user: str | None  # None for someone new
    item: str
    predicted_rating: float
    basis: str  # model; rated, if the pair is in the history; or a fall-back: user, item or mean
    like: bool | None = None  # from a binary model, with its probability
    probability: float | None = None

    def as_row(self) -> dict[str, Any]:
        """As in JSON, which has `like` and `probability` for a binary model alone."""
        row = vars(self) | {"like": "yes" if self.like else "no"}
        if self.like is None:
            del row["like"], row["probability"]
        return row


@dataclass(frozen=True)
class Neighbour:
    rank: int
    item: str
    title: str
    score: float


@dataclass(frozen=True)
class SourcedNeighbour(Neighbour):
    source: str  # the id of the item that it is like
