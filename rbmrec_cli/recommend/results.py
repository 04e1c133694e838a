"""What a `Recommender` returns. Ids are strings, as the data's owner wrote them."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import TYPE_CHECKING, Any, TypeVar

from rbmrec_cli.data.csr import Array

DIGITS = 4
if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")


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
    """One place on a list."""

    user: str | None  # None for a new user, and for a group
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
    """The rating that a user is expected to give an item."""

    user: str | None  # None for a new user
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
    """An item that is like another. Its score is a cosine, from −1 to 1."""

    rank: int
    item: str
    title: str
    score: float


@dataclass(frozen=True)
class SourcedNeighbour(Neighbour):
    """A neighbour of one of several items."""

    source: str  # the id of the item that it is like


@dataclass(frozen=True)
class AudienceMember:
    """A user who may take an item soon. The score is a log rate, to compare within one list."""

    rank: int
    user: str
    score: float


@dataclass(frozen=True)
class SearchResult:
    """An item whose title matches a search."""

    item: str
    title: str
    genres: tuple[str, ...]
    ratings: int  # its interactions, rated or not


class ResultList(list[Result]):
    """A list of dataclasses of one `kind`, which can turn into a DataFrame."""

    def __init__(
        self, kind: type[Result], results: Iterable[Result] = (), unmatched: Sequence[str] = ()
    ) -> None:
        super().__init__(results)
        self._kind: Any = kind
        self.unmatched = list(unmatched)  # what was given as history, and is no item of the model
        self.reason: str | None = None  # why some item has no neighbours at all

    def to_frame(self) -> "pd.DataFrame":
        """A row for each result, and a column for each field."""
        import pandas as pd

        results: list[Any] = self
        return pd.DataFrame(map(asdict, results), columns=[it.name for it in fields(self._kind)])
