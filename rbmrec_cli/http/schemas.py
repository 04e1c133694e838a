"""What a request may hold, with its limits, and what a reply holds."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    create_model,
    field_validator,
)

from rbmrec_cli.data.received import id_fault
from rbmrec_cli.data.texts import normal_form
from rbmrec_cli.options import Option, Options, declared
from rbmrec_cli.recommend.lookup import ItemId, as_id
from rbmrec_cli.recommend.options import (
    MAX_BOOSTS,
    AudienceOptions,
    Filters,
    ListOptions,
    SearchOptions,
    TopOptions,
)
from rbmrec_cli.recommend.results import (
    AudienceMember,
    Neighbour,
    Recommendation,
    SearchResult,
    SourcedNeighbour,
)

MAX_EXPLAINED = 50  # the most places that `explain` gives reasons for
MAX_AUDIENCE = 100_000  # users
MAX_CART = 1000
MAX_EVENTS = 1000  # in one request
MAX_HISTORY = 5000
MAX_UPLOAD_BYTES = 4 << 20  # of an export, as it is sent and unpacked
MAX_PAIRS = 10_000
MAX_SIMILAR = 100  # items in one request
_EARLIEST = 1e8  # Unix seconds. A smaller number is no date, but a position or a year
_MAXIMA = {"top": 1000, "offset": 10_000}  # where the server allows less than the command does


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


class Boost(BaseModel, extra="forbid", allow_inf_nan=False):
    factor: Annotated[float, _Number]
    where: str


_Cart = Annotated[
    list[Id],
    Field(max_length=MAX_CART, fail_fast=True),
    BeforeValidator(_listed, json_schema_input_type=list[Id] | Id),
]
_Boosts = Annotated[
    list[Boost | str], Field(max_length=MAX_BOOSTS, fail_fast=True), BeforeValidator(_listed)
]


def _fields(*groups: type[Options]) -> dict[str, Any]:
    """pydantic's fields for the options that have a flag."""
    options = (it for group in groups for it in declared(group).values() if it.flag)
    return {it.field: _field(it) for it in options}


def _field(option: Option) -> tuple[Any, Any]:
    kind: Any = Ids if option.repeat else bool if option.kind is bool else Id
    if option.name == "boost":
        kind = _Boosts
    elif option.kind in (int, float) and not option.repeat:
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
        given = self._given(group)
        if boosts := given.get("boost"):
            given["boost"] = [dict(it) if isinstance(it, Boost) else it for it in boosts]
        return given | {"filters": Filters(**filters) if filters else None}

    def _given(self, group: type[Options]) -> dict[str, Any]:
        given, options = self.model_fields_set, declared(group).values()
        return {it.name: getattr(self, it.field) for it in options if it.field in given}


_TopFields: Any = create_model("TopFields", __base__=Input, **_fields(TopOptions, Filters))
_ListFields: Any = create_model("ListFields", __base__=Input, **_fields(ListOptions, Filters))


class SimilarQuery(_TopFields):
    item: list[Id] = Field(min_length=1, max_length=MAX_SIMILAR)


class SearchQuery(Input):
    text: str = Field(max_length=1000, description="Words of a title, or an id.")
    top: int = Field(SearchOptions.top, ge=1, le=_MAXIMA["top"])


class ItemsQuery(Input):
    item: list[Id] = Field(min_length=1, max_length=MAX_SIMILAR)


class HistoryQuery(Input):
    user: Id
    top: int = Field(20, ge=1, le=_MAXIMA["top"], description="How many of the newest.")


class AudienceQuery(ItemsQuery):
    top: int = Field(AudienceOptions.top, ge=1, le=MAX_AUDIENCE)
    exclude_owners: bool = False


class RecommendQuery(_ListFields):
    user: Id | None = Field(None, description="An unknown or missing user is an anonymous visitor.")
    cart: _Cart | None = Field(
        None, description="The items of an order: list what goes with it. Unknown ones are skipped."
    )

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


def _stored_id(text: str) -> str:
    if fault := id_fault(text := normal_form(text)):
        raise ValueError(f"it {fault}")
    return text


def _seconds(value: Any) -> float:
    """A date without a zone is in UTC, as those of files are."""
    if isinstance(value, str) and not re.fullmatch(r"[0-9]{9,}(\.[0-9]+)?", value):
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(value.strip())
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
            if value >= _EARLIEST:
                return value
    elif type(value) in (str, int, float):
        with suppress(OverflowError):
            for unit in (1, 1e3, 1e6, 1e9):
                if _EARLIEST <= (seconds := float(value) / unit) < 1000 * _EARLIEST:
                    return seconds
    raise ValueError("give a date from 1974 on, as 2024-05-01T10:30:00Z or in Unix time")


_StoredId = Annotated[Id, AfterValidator(_stored_id)]
_Time = Annotated[float, PlainValidator(_seconds, json_schema_input_type=str | float)]
_Kind = Annotated[
    str, Field(max_length=1000), AfterValidator(lambda it: normal_form(it).casefold())
]


class EventBody(Input):
    user: _StoredId
    item: _StoredId
    time: _Time | None = Field(None, description="ISO 8601 or Unix time. By default, now.")
    rating: Annotated[float, Field(ge=-1e6, le=1e6), _Number] | None = None
    event: _Kind | None = Field(None, description="Its kind, as in the dataset's weights.")
    quantity: Annotated[float, Field(ge=-1e9, le=1e9), _Number] | None = Field(
        None, description="Below 0 for a return."
    )


class EventsBody(Input):
    events: list[EventBody] = Field(max_length=MAX_EVENTS, fail_fast=True)


class Accepted(BaseModel):
    accepted: int


class Forgotten(BaseModel):
    data: str
    users: int = Field(description="1, or 0 if the dataset had nothing of theirs.")
    entries: int
    models: int


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="degraded: a swap of models is failing.")
    model: str
    behind: bool = Field(description="Whether the default model is another than this one.")
    reason: str | None = Field(description="Why it is behind.")
    model_age_seconds: float = Field(description="Since its training, or its last update.")
    newest_interaction_age_seconds: float | None = Field(description="Null without dates.")
    waiting_events: int | None = Field(description="For an update. Null if they cannot be read.")


class Recommendations(BaseModel):
    model: str
    unmatched: list[str]
    recommendations: list[Recommendation]


class Neighbours(BaseModel):
    model: str
    item: str | None = Field(None, description="With one item. With several, rows have `source`.")
    title: str | None = None
    reason: str | None = Field(None, description="Why an item has no neighbours at all.")
    similar: list[SourcedNeighbour | Neighbour]


class SearchResults(BaseModel):
    model: str
    items: list[SearchResult]


class Audience(BaseModel):
    model: str
    audience: list[AudienceMember]


class ItemFacts(BaseModel):
    item: str
    title: str
    genres: list[str]
    ratings: int = Field(description="Its interactions, rated or not.")
    year: int | None
    columns: dict[str, float | bool | str | list[str]]


class Items(BaseModel):
    model: str
    items: list[ItemFacts | None] = Field(description="In the order given. Null is an unknown id.")


class PastInteraction(BaseModel):
    item: str
    title: str
    rating: float | None
    time: float | None = Field(description="Unix seconds. Null without dates.")
    waiting: bool = Field(description="Whether it is a received event, which awaits an update.")


class History(BaseModel):
    model: str
    user: str
    interactions: int = Field(description="In all. 0 for an unknown user.")
    history: list[PastInteraction] = Field(description="The newest first.")


class MatchedItem(BaseModel):
    item: str
    rating: float | None


class Matched(BaseModel):
    model: str
    history: list[MatchedItem] = Field(description="Oldest first, as /v1/recommend takes it.")
    unmatched: list[str]
    notes: list[str]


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
