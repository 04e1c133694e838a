"""New items: those that only a titles file has."""

from collections.abc import Collection, Sequence

import numpy as np

from rbmrec_cli.data.interactions import ReadReport, natural
from rbmrec_cli.data.texts import UNKNOWN, Texts

MAX_NEW_ITEMS = 20_000  # by default, or as many as are rated: each costs a model time and memory


def only_in_titles(
    described: Collection[str],
    named: Sequence[str],
    n_rated: int,
    limit: int | None,
    report: ReadReport,
) -> list[str]:
    """The `described` ids that no row has `named`, in natural order; or none, beyond `limit`."""
    if not (ids := list(described)):
        return []
    found, is_new = Texts.of(ids).find(named), np.ones(len(ids), bool)
    is_new[found[found != UNKNOWN]] = False
    if (count := int(is_new.sum())) > (max(MAX_NEW_ITEMS, n_rated) if limit is None else limit):
        report.note(
            f"Left out the {count:,} items that only the titles have: each would cost a model time "
            f"and memory. `prepare --max-new-items {count}` keeps them, as new items."
        )
        return []
    return sorted((ids[at] for at in np.flatnonzero(is_new)), key=natural)
