"""One model's lists as JSON: from a cache, in a batch with other requests, or alone."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fastapi.concurrency import run_in_threadpool

from rbmrec_cli.data.received import Event
from rbmrec_cli.http.routing import as_json
from rbmrec_cli.http.schemas import Interaction, RecommendQuery
from rbmrec_cli.jobs.events import rules_of
from rbmrec_cli.model.matrix_ops import FEW_ROWS
from rbmrec_cli.recommend.lookup import several
from rbmrec_cli.recommend.options import Filters, ListOptions
from rbmrec_cli.recommend.received import Recent, recent
from rbmrec_cli.recommend.results import Recommendation, ResultList
from rbmrec_cli.recommender import Recommender

# Up to this many interactions, places or pairs, a thread costs more time than it frees.
SMALL_JOB = 100
_CACHE_BYTES = 8 << 20
_OVERHEAD_BYTES = 400  # what Python adds to a query and its reply

Found = ResultList[Recommendation]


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
    """Known users who asked with the same options in one turn of the event loop."""

    query: RecommendQuery
    users: list[str] = field(default_factory=list)
    lists: "asyncio.Future[list[Found]]" = field(default_factory=asyncio.Future)


class Lists:
    """A model, with the cache and the open batches that end when it is replaced."""

    def __init__(self, model: Recommender, erased: int = 0) -> None:
        """`erased` is the number of the last `forget` whose users the model is known to lack."""
        self.model, self.cache, self.erased = model, ReplyCache(), erased
        self.rules, self.received = rules_of(model.stored.dataset), model.stored.dataset.received
        self._batches: dict[str, _Batch] = {}

    async def compute(
        self, query: RecommendQuery, history: list[Interaction], events: Sequence[Event] = ()
    ) -> ListReply:
        """Work out the list for `query`, after the user's received `events` and their `history`."""
        # A model without orders has not built a cart's indexes as it warmed up.
        is_cold = query.cart and self.model.stored.model.cart is None
        is_slow = query.explain or query.min_rating is not None or is_cold
        if is_slow or max(len(history) + len(events), query.offset + query.top) > SMALL_JOB:
            found = await run_in_threadpool(self._alone, query, history, events)
        elif history or events or query.cart or query.user is None:
            found = self._alone(query, history, events)
        else:
            found = await self._batched(query, query.user)
        rows = [it.as_row(explain=query.explain, basis=True) for it in found]
        head = {"model": self.model.name, "unmatched": found.unmatched}
        basis = found[0].basis if found else None
        return ListReply(as_json(head | {"recommendations": rows}), basis)

    def _alone(
        self, query: RecommendQuery, history: list[Interaction], events: Sequence[Event]
    ) -> Found:
        news = Recent()
        if query.user and events:
            news = recent(self.rules, self.model.user_id(query.user), events)
        ratings = [*news.history, *((it.item, it.rating) for it in history)]
        anonymous = query.user is None and not history
        keywords: dict[str, Any] = _keywords(query) | {"returned": news.returned or None}
        keywords["cart"] = query.cart
        if news.disliked:
            filters = keywords["filters"] or Filters()
            keywords["filters"] = replace(
                filters, exclude=[*several(filters.exclude), *news.disliked]
            )
        return self.model.recommend(query.user, ratings=ratings, stranger=anonymous, **keywords)

    async def _batched(self, query: RecommendQuery, user: str) -> Found:
        """A batch shares most of a list's cost. It never waits for more requests to come."""
        options = query.model_dump_json(exclude={"user"})
        batch = self._batches.get(options)
        if batch is None or len(batch.users) == FEW_ROWS:
            batch = self._batches[options] = _Batch(query)
            asyncio.get_running_loop().call_soon(self._finish, options, batch)
        position = len(batch.users)
        batch.users.append(user)
        return (await asyncio.shield(batch.lists))[position]

    def _finish(self, options: str, batch: _Batch) -> None:
        if self._batches.get(options) is batch:
            del self._batches[options]
        try:
            ids = [self.model.user_id(user) for user in batch.users]
            lists = {user: Found(Recommendation) for user in ids}
            for block in self.model.recommend_many([*lists], **_keywords(batch.query)):
                for found in block:
                    lists[str(found.user)].append(found)
            batch.lists.set_result([lists[user] for user in ids])
        except Exception as error:
            batch.lists.set_exception(error)


def _keywords(query: RecommendQuery) -> dict[str, Any]:
    return query.keywords(ListOptions) | {"unknown": "fallback"}
