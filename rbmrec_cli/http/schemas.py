"""What a request may hold, with its limits, and what a reply holds."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from rbmrec_cli.recommend.lookup import ItemId, as_id
from rbmrec_cli.recommend.options import Filters
from rbmrec_cli.recommend.results import Neighbour, Recommendation, SourcedNeighbour

MAX_TOP = 1000
MAX_EXPLAINED = 50  # the most places that `explain` gives reasons for
MAX_HISTORY = 5000
MAX_SIMILAR = 100  # items in one request
MAX_PAIRS = 10_000


def _id(value: Any) -> ItemId:
    if type(value) not in (str, int, float) or value != value:
        raise ValueError("an id is a string or a number")
    return ItemId(as_id(value))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


Id = Annotated[str, PlainValidator(_id, json_schema_input_type=str)]
Ids = Annotated[list[Id], Field(fail_fast=True), BeforeValidator(_listed)]
Share = Annotated[float, Field(ge=0, le=1)]


class Input(BaseModel):
    """A field that is not known is refused, so a slip in a filter's name never goes unseen."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Filtered(Input):
    top: int = Field(10, ge=1, le=MAX_TOP)
    genre: Ids | None = Field(None, description="Only items of any of these genres.")
    not_genre: Ids | None = Field(None, description="No items of these genres.")
    year: Id | None = Field(None, description="1995, 1990-1999, 2000- or -1970.")
    only: Ids | None = Field(None, description="Only the items with these ids.")
    exclude: Ids | None = Field(None, description="None of the items with these ids.")
    new_items: bool = Field(False, description="Only items that nobody has taken yet.")
    min_rating: float | None = Field(None, description="The least predicted rating.")

    def filters(self) -> Filters:
        return Filters(
            genres=self.genre or (),
            not_genres=self.not_genre or (),
            years=self.year,
            only=self.only,
            exclude=self.exclude or (),
            new_items=self.new_items,
            min_rating=self.min_rating,
        )


class SimilarQuery(Filtered):
    item: list[Id] = Field(min_length=1, max_length=MAX_SIMILAR)


class RecommendQuery(Filtered):
    user: Id | None = Field(None, description="An unknown or missing user is an anonymous visitor.")
    novelty: Share = 0
    diversity: Share = 0
    include_rated: bool = False
    explain: bool = Field(False, description=f"Needs a top of at most {MAX_EXPLAINED}.")

    @model_validator(mode="after")
    def _explains_few(self) -> Self:
        if self.explain and self.top > MAX_EXPLAINED:
            raise ValueError(f"explain needs a top of at most {MAX_EXPLAINED}")
        return self

    def keywords(self) -> dict[str, Any]:
        """Those of `Recommender.recommend` that do not say whom the list is for."""
        names = "top", "novelty", "diversity", "include_rated", "explain"
        options = {name: getattr(self, name) for name in names}
        return options | {"filters": self.filters(), "unknown": "fallback"}


class Interaction(Input):
    item: Id
    rating: float | None = None


def _interaction(value: Any) -> Any:
    return {"item": value} if isinstance(value, str | int | float) else value


class RecommendBody(RecommendQuery):
    history: list[Annotated[Interaction, BeforeValidator(_interaction)]] = Field(
        default_factory=list,
        max_length=MAX_HISTORY,
        fail_fast=True,
        description="Oldest first. It follows the user's own. Unknown items are skipped.",
    )


class Pair(Input):
    user: Id
    item: Id


class PredictBody(Input):
    pairs: list[Pair] = Field(max_length=MAX_PAIRS, fail_fast=True)


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="degraded: a swap of models is failing.")
    model: str
    behind: bool = Field(description="Whether the default model is another than this one.")
    reason: str | None = Field(description="Why it is behind.")


class Recommendations(BaseModel):
    model: str
    unmatched: list[str]
    recommendations: list[Recommendation]


class Neighbours(BaseModel):
    model: str
    item: str | None = Field(None, description="With one item. With several, rows have `source`.")
    title: str | None = None
    similar: list[SourcedNeighbour | Neighbour]


class PredictedPair(BaseModel):
    user: str
    item: str
    predicted_rating: float
    basis: Literal["model", "rated", "user", "item", "mean"]
    like: Literal["yes", "no"] | None = None
    probability: float | None = None


class Predictions(BaseModel):
    model: str
    predictions: list[PredictedPair]


class Failure(BaseModel):
    error: str
