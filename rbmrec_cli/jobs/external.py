"""Another tool's output as `Predictions`. What it leaves out counts against it."""

from dataclasses import dataclass

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.evaluation.evaluator import Predictions
from rbmrec_cli.jobs.holdout import Holdout
from rbmrec_cli.jobs.sources import Sources, listed, tables
from rbmrec_cli.model.lists import NOTHING
from rbmrec_cli.readers.formats import Tabular
from rbmrec_cli.readers.pairs import read_lists, read_predictions
from rbmrec_cli.readers.sources import check_encoding

Counts = dict[str, int]
_NOTES = {
    "missing_pairs": "Held-out ratings with no prediction, each given the worst on the scale",
    "missing_users": "Users with something to find and no list, each scored 0",
    "short_lists": "Lists shorter than --top, whose empty places are misses",
    "training_items": "Listed items that their user has in the training data, counted as misses",
    "unknown_items": "Listed items that are not among the candidates, counted as misses",
    "repeated_items": "Items that come again on the same list, counted once",
}


@dataclass(frozen=True, eq=False)
class External:
    name: str
    predictions: Predictions
    counts: dict[str, Counts]  # what was amiss with the "predictions" and with the "lists"

    @classmethod
    def read(cls, part: Holdout, predictions: Sources, lists: Sources, encoding: str) -> "External":
        check_encoding(encoding)
        names, counts, ratings, items, report = [], {}, None, None, ReadReport(part.note)
        if predictions is not None:
            names.append((source := _source(predictions, "--predictions")).name)
            ratings, counts["predictions"] = _ratings(
                read_predictions(source, encoding, report), part
            )
        if lists is not None:
            names.append((source := _source(lists, "--lists")).name)
            items, counts["lists"] = _lists(read_lists(source, encoding, report), part)
        for own in counts.values():
            for fault in filter(own.get, own):
                part.note(f"{_NOTES[fault]}: {own[fault]:,}.")
        return cls(" and ".join(dict.fromkeys(names)), Predictions(ratings, None, items), counts)


def _source(given: Sources, flag: str) -> Tabular:
    if len(sources := listed(given)) != 1:
        raise UsageError(f"{flag} takes one path or DataFrame.")
    return tables(sources)[0]


def _ratings(found: Interactions, part: Holdout) -> tuple[Array, Counts]:
    """A prediction for each held-out rating."""
    scale, truth = part.evaluator.scale, part.evaluator.rated
    if scale is None:
        raise RbmrecError(
            f"{part.dataset.name} is implicit data, with no ratings to predict. Use --lists."
        )
    rows, items = _pairs(found, part)
    usable = (rows != UNKNOWN) & (items != UNKNOWN) & ~np.isnan(found.values)
    keys, values = (rows * truth.n_columns + items)[usable], found.values[usable]
    keys, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    if (differs := values != values[first][copies]).any():
        at = np.flatnonzero(usable)[differs.argmax()]
        user, item = found.user_ids[found.users[at]], found.item_ids[found.items[at]]
        raise RbmrecError(
            f"--predictions has different ratings for user {user!r} and item {item!r}. Keep one."
        )
    given = np.isin(truth.keys, keys)
    if not given.any():
        raise _no_match("--predictions", "pair", part)
    predicted = np.where(truth.values > (scale.low + scale.high) / 2, scale.low, scale.high)
    predicted[given] = values[first][np.searchsorted(keys, truth.keys[given])]
    return predicted.clip(scale.low, scale.high), {"missing_pairs": int((~given).sum())}


def _lists(found: Interactions, part: Holdout) -> tuple[Array, Counts]:
    """(users, top), in which an item that cannot be a hit keeps its place as NOTHING."""
    evaluator, n_items = part.evaluator, len(part.dataset.catalogue)
    rows, items = _pairs(found, part)
    places, width = found.values.astype(np.int64), min(max(part.tops), n_items)
    scored = np.flatnonzero(np.isin(rows, evaluator.ranked) & (places < width))
    scored = scored[np.argsort(places[scored], kind="stable")]
    rows, items, places = rows[scored], items[scored], places[scored]
    if not (items != UNKNOWN).any():
        raise _no_match("--lists", "user with a known item", part)

    keys, known = rows * n_items + items, items != UNKNOWN
    in_history = known & np.isin(keys, evaluator.candidates.skipped(evaluator.users).keys)
    unknown = ~in_history & ~(known & evaluator.candidates.allowed(n_items)[items])
    eligible = np.flatnonzero(~in_history & ~unknown)
    kept = eligible[np.unique(keys[eligible], return_index=True)[1]]
    lists = np.full((len(evaluator.users), width), NOTHING, np.int32)
    lists[rows[kept], places[kept]] = items[kept]
    lengths = np.bincount(rows, minlength=len(lists))[evaluator.ranked]
    counts = {
        "missing_users": (lengths == 0).sum(),
        "short_lists": ((lengths > 0) & (lengths < width)).sum(),
        "training_items": in_history.sum(),
        "unknown_items": unknown.sum(),
        "repeated_items": len(eligible) - len(kept),
    }
    return lists, {fault: int(count) for fault, count in counts.items()}


def _pairs(found: Interactions, part: Holdout) -> tuple[Array, Array]:
    """Each pair's row in the evaluator and its item's index, either of which may be UNKNOWN."""
    dataset = part.dataset
    held_out = np.flatnonzero(dataset.part(part.part).lengths)
    rows = np.full(len(dataset.users) + 1, UNKNOWN)  # an UNKNOWN user picks the last
    rows[held_out] = np.arange(len(held_out))
    users, items = (
        dataset.users.find(found.user_ids),
        dataset.catalogue.ids.find(found.item_ids),
    )
    return rows[users][found.users], items[found.items]


def _no_match(flag: str, what: str, part: Holdout) -> RbmrecError:
    return RbmrecError(
        f"{flag} has no {what} of the {part.part.name.lower()} part of {part.dataset.name}. "
        "Check --data and --split, and that the ids are those that `export split` writes."
    )
