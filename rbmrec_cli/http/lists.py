"""One model's lists as JSON: from a cache, in a batch with other requests, or alone."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fastapi.concurrency import run_in_threadpool

from rbmrec_cli.data.received import Event
from rbmrec_cli.http.routing import as_json
from rbmrec_cli.http.schemas import Interaction, RecommendQuery
from rbmrec_cli.jobs.events import rules_of
from rbmrec_cli.recommend.options import ListOptions
from rbmrec_cli.recommend.received import Recent, recent
from rbmrec_cli.recommend.results import Recommendation, ResultList
from rbmrec_cli.recommender import Recommender

# Up to this many interactions, places or pairs, a thread costs more time than it frees.
SMALL_JOB = 100
_MOST_BATCHED = 32  # other requests wait for a batch
_CACHE_BYTES = 8 << 20
_OVERHEAD_BYTES = 400  # what Python adds to a query and its reply

Found = ResultList[Recommendation]
Person = dict[str, Any]  # the keywords of `Recommender.recommend` that say whom a list is for


class ListReply(NamedTuple):
    content: bytes  # JSON
    basis: str | None  # None if the list is empty


class ReplyCache:
    """Replies by their query strings. The least recently used make room for new ones."""

    def __init__(self) -> None:
        self._replies: OrderedDict[bytes, ListReply] = OrderedDict()
        self._bytes = 0

    def get(self, query: bytes) -> ListReply | None:
        if reply := self._replies.get(query):
            self._replies.move_to_end(query)
        return reply

    def put(self, query: bytes, reply: ListReply) -> None:
        if query in self._replies:
            return
        self._replies[query] = reply
        self._bytes += _size(query, reply)
        while self._bytes > _CACHE_BYTES:
            self._bytes -= _size(*self._replies.popitem(last=False))


def _size(query: bytes, reply: ListReply) -> int:
    return len(query) + len(reply.content) + _OVERHEAD_BYTES


@dataclass
class _Batch:
    """People who asked with the same options in one turn of the event loop."""

    query: RecommendQuery
    people: list[Person] = field(default_factory=list)
    lists: "asyncio.Future[Sequence[Found | Exception]]" = field(default_factory=asyncio.Future)


class Lists:
    """A model, with the cache and the open batches that end when it is replaced."""

    def __init__(self, model: Recommender, erased: int = 0) -> None:
        """`erased` is the number of the last `forget` whose users the model is known to lack."""
        self.model, self.cache, self.erased = model, ReplyCache(), erased
        self.rules, self.received = rules_of(model.stored.dataset), model.stored.dataset.received
        self._batches: dict[tuple[str, bool], _Batch] = {}

    async def compute(
        self, query: RecommendQuery, history: list[Interaction], events: Sequence[Event] = ()
    ) -> ListReply:
        """Work out the list for `query`, after the user's received `events` and their `history`."""
        # A model without orders has not built a cart's indexes as it warmed up.
        is_cold = query.cart and self.model.stored.model.cart is None
        is_slow = query.explain or query.min_rating is not None or is_cold
        if is_slow or max(len(history) + len(events), query.offset + query.top) > SMALL_JOB:
            found = await run_in_threadpool(
                lambda: self._alone(*self._person(query, history, events))
            )
        else:
            found = await self._batched(*self._person(query, history, events))
        rows = [it.as_row(explain=query.explain, basis=True) for it in found]
        head = {"model": self.model.name, "unmatched": found.unmatched}
        basis = found[0].basis if found else None
        return ListReply(as_json(head | {"recommendations": rows}), basis)

    def _person(
        self, query: RecommendQuery, history: list[Interaction], events: Sequence[Event]
    ) -> tuple[RecommendQuery, Person]:
        """The query, without what the events dislike; and whom the list is for."""
        news = Recent()
        if query.user and events:
            news = recent(self.rules, self.model.user_id(query.user), events)
        if news.disliked:
            query = query.model_copy(update={"exclude": [*(query.exclude or ()), *news.disliked]})
        ratings = [*news.history, *((it.item, it.rating) for it in history)]
        more = {"ratings": ratings, "returned": news.returned, "cart": query.cart}
        who = {"stranger": not history} if query.user is None else {"user": query.user}
        return query, who | {name: it for name, it in more.items() if it}

    def _alone(self, query: RecommendQuery, person: Person) -> Found:
        return self.model.recommend(**person, **_keywords(query))

    async def _batched(self, query: RecommendQuery, person: Person) -> Found:
        """A batch shares most of a list's cost. It never waits for more requests to come."""
        key = query.model_dump_json(exclude={"user", "cart", "history"}), [*person] == ["user"]
        batch = self._batches.get(key)
        if batch is None or len(batch.people) == _MOST_BATCHED:
            batch = self._batches[key] = _Batch(query)
            asyncio.get_running_loop().call_soon(self._finish, key, batch)
        position = len(batch.people)
        batch.people.append(person)
        if isinstance(found := (await asyncio.shield(batch.lists))[position], Exception):
            raise found
        return found

    def _finish(self, key: tuple[str, bool], batch: _Batch) -> None:
        if self._batches.get(key) is batch:
            del self._batches[key]
        make = self._by_id if key[1] else self.model.recommend_each

        def lists(people: list[Person]) -> Sequence[Found | Exception]:
            try:
                return make(people, **_keywords(batch.query))
            except Exception as error:  # one person's fault, such as a rating, is theirs alone
                return [lists([it])[0] for it in people] if len(people) > 1 else [error]

        batch.lists.set_result(lists(batch.people))

    def _by_id(self, people: list[Person], **keywords: Any) -> list[Found]:
        """The stored histories are read all at once, which is quicker than `recommend_each`."""
        ids = [self.model.user_id(it["user"]) for it in people]
        lists = {user: Found(Recommendation) for user in ids}
        for block in self.model.recommend_many([*lists], **keywords):
            for found in block:
                lists[str(found.user)].append(found)
        return [lists[user] for user in ids]


def _keywords(query: RecommendQuery) -> dict[str, Any]:
    return query.keywords(ListOptions) | {"unknown": "fallback"}
