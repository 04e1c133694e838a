"""Whether the ids of an update are the dataset's, or only look like growth."""

import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.texts import UNKNOWN, Texts
from rbmrec_cli.errors import RbmrecError

_ENOUGH_IDS = 20  # to expect a known one among them
_NEARLY_ALL = 0.95
_MANY_UNKNOWN = 0.3  # where users and items are both numbered from 1, and so pass for each other
_PADDING = re.compile(r"(?<![0-9])0+(?=[0-9])")


def check_ids(dataset: Dataset, events: Interactions) -> None:
    """Refuse swapped columns, ids that are spelt another way, and ids that are nearly all new."""
    if cause := next(_doubts(dataset, events.compacted()), None):
        raise RbmrecError(f"{cause} If the rows are right as they are, pass --force.")


def _doubts(dataset: Dataset, events: Interactions) -> Iterator[str]:
    users, items = dataset.users, dataset.catalogue.ids
    sides = [
        (kind, ids, held, [ids[at] for at in np.flatnonzero(held.find(ids) == UNKNOWN)])
        for kind, ids, held in (("user", events.user_ids, users), ("item", events.item_ids, items))
    ]
    nothing_fits = all(len(unknown) == len(ids) for _, ids, _, unknown in sides)
    much_is_unknown = any(
        len(unknown) >= max(_ENOUGH_IDS / 2, _MANY_UNKNOWN * len(ids))
        for _, ids, _, unknown in sides
    )
    if len(events) and (nothing_fits or much_is_unknown):
        shares = _known(items, events.user_ids), _known(users, events.item_ids)
        if min(shares) >= (0.5 if nothing_fits else _NEARLY_ALL):
            yield (
                "The users of these rows are the dataset's items, and their items are its users. "
                "Name the columns with --columns."
            )
    for kind, ids, held, unknown in sides:
        paddings = Paddings(held)
        respelt = [(it, old) for it in unknown if (old := paddings.other_spelling(it))]
        if respelt and 2 * len(respelt) >= len(unknown):
            new, old = respelt[0]
            yield (
                f"{len(respelt):,} {kind} ids differ from the dataset's only in their leading "
                f"zeros, as {new!r} does from {old!r}. Write them as the dataset has them."
            )
        if len(ids) >= _ENOUGH_IDS and len(unknown) > _NEARLY_ALL * len(ids):
            yield (
                f"The dataset knows only {len(ids) - len(unknown):,} of these {len(ids):,} "
                f"{kind}s: its ids are like {held[0]!r}, and these like {unknown[0]!r}. "
                "Check the columns, and how the ids are written."
            )


def _known(held: Texts, ids: list[str]) -> float:
    return float(np.mean(held.find(ids) != UNKNOWN))


class Paddings:
    """Finds the one of some `held` ids that an unknown id equals but for leading zeros."""

    def __init__(self, held: Texts) -> None:
        self._held = held

    def other_spelling(self, unknown: str) -> str | None:
        bare = _PADDING.sub("", unknown)
        return self._padded.get(bare, None if self._held.find([bare])[0] == UNKNOWN else bare)

    @cached_property
    def _padded(self) -> dict[str, str]:
        ids = self._held.tolist()
        return {_PADDING.sub("", it): it for it in ids if "0" in it and _PADDING.search(it)}
