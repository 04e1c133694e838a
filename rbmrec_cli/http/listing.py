"""From a request for a list to its JSON, by the cheapest way that gives the same."""

from functools import partial

from fastapi.concurrency import run_in_threadpool

from rbmrec_cli.http.batching import Batcher
from rbmrec_cli.http.middleware import as_json
from rbmrec_cli.http.recent import Listing, Recent
from rbmrec_cli.http.schemas import Entry, RecommendQuery
from rbmrec_cli.model.matrix_ops import FEW_ROWS
from rbmrec_cli.recommend.results import Recommendation
from rbmrec_cli.recommender import Recommender
from rbmrec_cli.result_list import ResultList

# Up to this many entries, places or pairs, handing the work to a thread costs more than it frees.
QUICK = 100

Found = ResultList[Recommendation]


class Listings:
    """One model's lists."""

    def __init__(self, model: Recommender) -> None:
        self.model, self.recent = model, Recent()
        self._batcher: Batcher[str, Found] = Batcher(FEW_ROWS)

    async def new(self, asked: RecommendQuery, history: list[Entry]) -> Listing:
        if asked.explain or asked.min_rating is not None or max(len(history), asked.top) > QUICK:
            found = await run_in_threadpool(self._one, asked, history)
        elif history or asked.user is None:
            found = self._one(asked, history)
        else:
            options = asked.model_dump_json(exclude={"user"})
            found = await self._batcher.ask(options, asked.user, partial(self._several, asked))
        rows = [it.as_row(explain=asked.explain, basis=True) for it in found]
        head = {"model": self.model.name, "unmatched": found.unmatched}
        return Listing(as_json(head | {"recommendations": rows}), found[0].basis if found else None)

    def _one(self, asked: RecommendQuery, history: list[Entry]) -> Found:
        ratings = [(entry.item, entry.rating) for entry in history]
        stranger = asked.user is None and not history
        keywords = asked.keywords()
        return self.model.recommend(asked.user, ratings=ratings, stranger=stranger, **keywords)

    def _several(self, asked: RecommendQuery, users: list[str]) -> list[Found]:
        ids = [self.model.user_id(user) for user in users]
        lists = {user: Found(Recommendation) for user in ids}
        for block in self.model.recommend_many([*lists], **asked.keywords()):
            for found in block:
                lists[str(found.user)].append(found)
        return [lists[user] for user in ids]
