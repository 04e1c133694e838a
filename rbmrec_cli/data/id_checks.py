"""Whether the ids of an update are the dataset's, or only look like growth."""

import re
from collections.abc import Iterator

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
        respelt = _with_other_padding(held, unknown)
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


def _with_other_padding(held: Texts, unknown: list[str]) -> list[tuple[str, str]]:
    """The `unknown` ids that a held one equals but for leading zeros, each with that one."""
    if not unknown:
        return []
    padded = {_PADDING.sub("", it): it for it in held.tolist() if "0" in it and _PADDING.search(it)}
    plain = [_PADDING.sub("", it) for it in unknown]
    found = zip(unknown, plain, held.find(plain).tolist(), strict=True)
    return [
        (name, padded.get(bare, bare))
        for name, bare, at in found
        if at != UNKNOWN or bare in padded
    ]
