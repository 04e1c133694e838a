"""One person's file, matched to a catalogue, with an account of what did not match."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.data.matching import Match
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.exports import ExportReader, Row
from rbmrec_cli.readers.mentions import Finder
from rbmrec_cli.readers.sources import Bundle

_UNMATCHED_SHOWN, _GUESSES_SHOWN = 5, 2
_YEAR = re.compile(r"\((\d{4})\)$", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Personal:
    items: Array  # int32 item indices, in the file's order
    values: Array  # float32, on the model's scale; NaN is "seen, not rated"
    times: Array  # Unix seconds, or NaN
    unmatched: list[str]
    notes: list[str]  # a few lines
    details: list[str]  # a line for each guess, and for each row that was left out
    abridged: bool  # whether `details` has any that `notes` lacks


def read_personal(
    path: Path, catalogue: Catalogue, scale: Scale | None, encoding: str = "utf-8"
) -> Personal:
    """What someone has seen: each row that matches an item."""
    notes: list[str] = []
    bundle = Bundle.at(path)
    rows = ExportReader(catalogue, scale, encoding, ReadReport(notes.append)).rows(bundle)
    if not rows:
        raise RbmrecError(f"{bundle.name} lists only wishes. Give it to --only, to rank them.")
    found = _matched(rows, catalogue, notes)
    if not len(found.items):
        raise RbmrecError(
            f"Nothing in {bundle.name} is in the model's catalogue"
            f"{_examples(found.unmatched, catalogue)} Check the file and --model."
        )
    return found


def read_mentions(bundle: Bundle, catalogue: Catalogue, encoding: str, *, wished: bool) -> Personal:
    """The items that a file names, whatever their ratings. There may be none."""
    notes: list[str] = []
    reader = ExportReader(
        catalogue, None, encoding, ReadReport(notes.append), rated=False, wished=wished
    )
    return _matched(reader.rows(bundle), catalogue, notes)


def _matched(rows: list[Row], catalogue: Catalogue, notes: list[str]) -> Personal:
    finder = Finder(catalogue)
    entries: list[tuple[int, float, float]] = []
    unmatched, guesses, ambiguous, missing = [], [], [], []
    for mention, value, time, typed in rows:
        match = finder.find(mention, typos=typed)
        if isinstance(match, Match):
            entries.append((match.item_index, value, time))
            guesses += [match.note] if match.note else []
            continue
        unmatched.append(str(mention))
        if match:
            ambiguous.append(f'"{mention}" could be any of these:{finder.titles.listing(match)}')
        else:
            missing.append(f'No item is called "{mention}".')
    matched = f"Matched {len(entries):,} of {len(rows):,} rows"
    others = f", but not the others{_examples(unmatched, catalogue)}" if unmatched else "."
    notes.append(matched + others)
    if guesses:
        notes.append(f"Guesses: {len(guesses):,}. {' '.join(guesses[:_GUESSES_SHOWN])}")
    if ambiguous:
        notes.append(
            f"Left out the rows that fit several items: {len(ambiguous):,}. {ambiguous[0]}"
        )
    items, values, times = np.reshape(entries, (-1, 3)).T
    abridged = (
        len(unmatched) > _UNMATCHED_SHOWN or len(guesses) > _GUESSES_SHOWN or len(ambiguous) > 1
    )
    details = [*guesses, *ambiguous, *missing]
    arrays = items.astype(np.int32), values.astype(np.float32), times
    return Personal(*arrays, unmatched, notes, details, abridged)


def _examples(unmatched: list[str], catalogue: Catalogue) -> str:
    """The end of a sentence about rows that did not match."""
    names = "; ".join(unmatched[:_UNMATCHED_SHOWN]) + "; …" * (len(unmatched) > _UNMATCHED_SHOWN)
    last = catalogue.years.max(initial=0)
    newer = last and any(int(year) > last for year in _YEAR.findall("\n".join(unmatched)))
    return f": {names}." + (
        f" The catalogue ends in {last}, so nothing newer can match." if newer else ""
    )
