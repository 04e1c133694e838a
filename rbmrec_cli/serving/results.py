"""What the API returns. Ids are strings, as the data's owner wrote them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reason:
    """One of the user's own ratings, and what it adds to a recommendation's score."""

    item: str
    title: str
    rating: float | None
    effect: float


@dataclass(frozen=True)
class Recommendation:
    user: str | None  # None for someone new
    rank: int
    item: str
    title: str
    score: float  # the log odds of being chosen, + β log P(like)
    predicted_rating: float | None
    because: tuple[Reason, ...] = ()


@dataclass(frozen=True)
class Prediction:
    user: str
    item: str
    predicted_rating: float
    basis: str  # model; rated, if the pair is in the history; or a fall-back: user, item or mean
    like: bool | None = None  # from a binary model, with its probability
    probability: float | None = None


@dataclass(frozen=True)
class Neighbour:
    rank: int
    item: str
    title: str
    score: float
