"""What a request may hold, with its limits, and what a reply holds."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    create_model,
    field_validator,
)

from rbmrec_cli.options import Option, Options, declared
from rbmrec_cli.recommend.lookup import ItemId, as_id
from rbmrec_cli.recommend.options import Filters, ListOptions, TopOptions
from rbmrec_cli.recommend.results import Neighbour, Recommendation, SourcedNeighbour

MAX_EXPLAINED = 50  # the most places that `explain` gives reasons for
MAX_HISTORY = 5000
MAX_PAIRS = 10_000
MAX_SIMILAR = 100  # items in one request
_MAXIMA = {"top": 1000}  # where the server allows less than the command does


def _id(value: Any) -> ItemId:
    """An `ItemId` is never taken for a title or a file."""
    if type(value) not in (str, int, float) or value != value:
        raise ValueError("an id is a string or a number")
    return ItemId(as_id(value))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("true and false are not numbers")
    return value


Id = Annotated[str, PlainValidator(_id, json_schema_input_type=str | float)]
Ids = Annotated[
    list[Id], Field(fail_fast=True), BeforeValidator(_listed, json_schema_input_type=list[Id] | Id)
]
_Number = BeforeValidator(_not_boolean)


def _fields(*groups: type[Options]) -> dict[str, Any]:
    """pydantic's fields for the options that have a flag."""
    options = (it for group in groups for it in declared(group).values() if it.flag)
    return {it.field: _field(it) for it in options}


def _field(option: Option) -> tuple[Any, Any]:
    kind: Any = Ids if option.repeat else bool if option.kind is bool else Id
    if option.kind in (int, float) and not option.repeat:
        most = _MAXIMA.get(option.name, option.max)
        bounds = Field(ge=option.min, le=most, gt=option.above, lt=option.below)
        kind = Annotated[option.kind, bounds, _Number]
    if option.default in (None, ()):
        return kind | None, Field(None, description=option.help)
    return kind, Field(option.default, description=option.help)


class Input(BaseModel):
    """A field that is not known is refused, so a slip in a filter's name never goes unseen."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def keywords(self, group: type[Options]) -> dict[str, Any]:
        """The given options of `group`, and the filters, as a `Recommender` takes them."""
        filters = self._given(Filters)
        return self._given(group) | {"filters": Filters(**filters) if filters else None}

    def _given(self, group: type[Options]) -> dict[str, Any]:
        given, options = self.model_fields_set, declared(group).values()
        return {it.name: getattr(self, it.field) for it in options if it.field in given}


_TopFields: Any = create_model("TopFields", __base__=Input, **_fields(TopOptions, Filters))
_ListFields: Any = create_model("ListFields", __base__=Input, **_fields(ListOptions, Filters))


class SimilarQuery(_TopFields):
    item: list[Id] = Field(min_length=1, max_length=MAX_SIMILAR)


class RecommendQuery(_ListFields):
    user: Id | None = Field(None, description="An unknown or missing user is an anonymous visitor.")

    @field_validator("explain", "top")
    @classmethod
    def _explains_few(cls, value: Any, info: ValidationInfo) -> Any:
        fields = info.data | {info.field_name: value}
        if fields.get("explain") and fields.get("top", 0) > MAX_EXPLAINED:
            raise ValueError(f"explain needs a top of at most {MAX_EXPLAINED}")
        return value


class Interaction(Input):
    item: Id
    rating: Annotated[float, _Number] | None = None


def _interaction(value: Any) -> Any:
    return {"item": value} if isinstance(value, str | int | float) else value


_InteractionOrId = Annotated[
    Interaction, BeforeValidator(_interaction, json_schema_input_type=Interaction | Id)
]


class RecommendBody(RecommendQuery):
    model_config = ConfigDict(
        json_schema_extra={
            "if": {"properties": {"explain": {"const": True}}, "required": ["explain"]},
            "then": {"properties": {"top": {"maximum": MAX_EXPLAINED}}},
        }
    )

    history: list[_InteractionOrId] = Field(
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
