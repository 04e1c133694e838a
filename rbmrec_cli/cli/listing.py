"""What `recommend` and `similar` tell while their lists stream out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rbmrec_cli.cli import terminal


def counting(
    blocks: Iterable[Sequence[Any]], lists: int, owners: str, top: int, *, bar: bool
) -> Iterator[Sequence[Any]]:
    """The same blocks of ranked results. At the end, says so if some list fell short."""
    places: Counter[int] = Counter()
    with terminal.progress("Listing", shown=bar) as update:
        for block in blocks:
            places.update(found.rank for found in block)
            yield block
            update(places[1], lists)
    if lists == 1 and not places[top]:
        terminal.note(f"Fewer than {top:,} items qualify: only {len(places):,}.")
    elif short := lists - places[top]:
        terminal.note(f"Fewer than {top:,} items qualify for {short:,} of {lists:,} {owners}.")
