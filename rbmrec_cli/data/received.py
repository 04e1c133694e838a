"""Events that a server has received: what a dataset can take, and how they become its rows."""

import math
import re
import time
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.id_checks import Paddings
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.texts import UNKNOWN

MAX_ID_CHARACTERS = 1000
_DAY = 86_400
_NOT_IN_ID = re.compile("[\0\n\x18\ud800-\udfff]")
# Names of events that would teach the opposite of what they say, if they counted as choices.
_NEGATIVE = ("dislike", "unlike", "hide", "remove", "return", "refund", "cancel")


class Event(NamedTuple):
    user: str
    item: str
    time: float  # Unix seconds
    rating: float | None = None
    event: str | None = None  # its kind, in lower case
    quantity: float | None = None  # below 0 for a return

    @property
    def is_return(self) -> bool:
        return (self.quantity or 0) < 0


def id_fault(text: str) -> str | None:
    """Return why no file could hold `text` as an id, or None. It does not repeat the id."""
    if not text:
        return "is empty"
    if len(text) > MAX_ID_CHARACTERS:
        return f"is longer than the limit of {MAX_ID_CHARACTERS:,} characters"
    return "holds a line break or a control character" if _NOT_IN_ID.search(text) else None


@dataclass(frozen=True, eq=False)
class EventRules:
    """How one dataset reads events: as `update` would read them in a file."""

    dataset: Dataset
    weights: Mapping[str, float] | None  # its `--weights`

    def refusal(self, event: Event) -> str | None:
        """Return why `event` is not accepted, as "field: cause", or None."""
        return self._misfit(event) or self._doubt(event)

    def weight(self, event: Event) -> float:
        """Return what `event` counts for: 0 if it is left out, and less for a dislike."""
        if self._misfit(event) or self._left_out(event):
            return 0
        return self.weights[event.event or ""] if self.weights else 1

    def rows(self, events: Sequence[Event], report: ReadReport) -> Interactions:
        """Return the events that count, oldest first. None of them makes an update fail."""
        kept = []
        for event in sorted(events, key=lambda it: it.time):
            if self._misfit(event):
                report.drop("received events that no longer fit the dataset", 1)
            elif reason := self._left_out(event):
                report.drop(reason, 1)
            else:
                kept.append(event)
        if not kept:
            return Interactions.none()
        users, items, times, ratings, kinds, quantities = zip(*kept, strict=True)
        user_ids, item_ids = (
            {it: at for at, it in enumerate(dict.fromkeys(own))} for own in (users, items)
        )
        weights = codes = None
        if self.weights:
            weights = np.array([self.weights[it] for it in kinds], np.float32)
            codes = np.array([zlib.crc32(it.encode()) for it in kinds], np.uint32)
        return Interactions(
            list(user_ids),
            list(item_ids),
            np.array([user_ids[it] for it in users], np.int32),
            np.array([item_ids[it] for it in items], np.int32),
            np.array(ratings if self.dataset.scale else [None] * len(kept), np.float32),
            np.array(times, np.float64),
            True,
            weights,
            codes,
            quantities=np.array(quantities, np.float32) if any(quantities) else None,
        )

    def _left_out(self, event: Event) -> str | None:
        if event.user.removesuffix(".0") == self.dataset.origin.get("reading", {}).get("guest"):
            return "guests' rows"
        if self.weights and not self.weights[event.event or ""]:
            return "events of weight 0"
        return "a count of 0 or less" if event.quantity == 0 else None

    def _misfit(self, event: Event) -> str | None:
        kind, rating, scale = event.event or "", event.rating, self.dataset.scale
        if self.weights and kind not in self.weights:
            what = f"{kind!r:.60} has no weight" if kind else "it is missing"
            return f"event: {what}. The dataset's kinds are {', '.join(map(repr, self.weights))}"
        if not self.weights and kind.startswith(_NEGATIVE) and not event.is_return:
            return (
                f"event: the dataset has no weights, so {kind!r:.60} would count as a choice. A "
                "return has a quantity below 0, and a dislike needs `rbmrec prepare --weights`"
            )
        if rating is not None and scale and scale.is_far(rating):
            return f"rating: {rating:g} is far off the scale of {scale.low:g} to {scale.high:g}"
        return None

    def _doubt(self, event: Event) -> str | None:
        """What is nearly always a slip, though an update could go on."""
        if event.time > time.time() + _DAY and self.end <= time.time() + _DAY:
            return "time: it is over a day ahead of the clock"
        users, items = self.dataset.users, self.dataset.catalogue.ids
        is_new = users.find([event.user])[0] == UNKNOWN, items.find([event.item])[0] == UNKNOWN
        if all(is_new) and UNKNOWN not in (
            items.find([event.user])[0],
            users.find([event.item])[0],
        ):
            return "user: it is one of the dataset's items, and the item is one of its users"
        for field, new, paddings in zip(("user", "item"), is_new, self._paddings, strict=True):
            if new and (held := paddings.other_spelling(getattr(event, field))):
                return f"{field}: it differs from the dataset's {held!r:.60} only in leading zeros"
        return None

    @cached_property
    def end(self) -> float:
        """The date of the dataset's newest interaction, or −∞ if it has no dates."""
        times = self.dataset.ratings.times
        return float(np.max(times)) if self.dataset.has_dates and times is not None else -math.inf

    @cached_property
    def _paddings(self) -> tuple[Paddings, Paddings]:
        return Paddings(self.dataset.users), Paddings(self.dataset.catalogue.ids)
