"""Links from item to item: how often one came soon after the other."""

from itertools import pairwise

import numpy as np

from rbmrec_cli.data.csr import Array, CsrMatrix, offsets, stable_order

# Tuned on the validation parts of Amazon Beauty, MovieLens 1M and Online Retail.
_LENGTH_POWER = -0.25  # of the history that a link was seen in
_SOURCE_POWER, _TARGET_POWER, _COUNT_OFFSET = -0.6, -0.3, 5
_KEPT = 200  # links from each item
_WINDOW = 50  # the newest entries of a history, whose links are followed ...
_FAINTEST = 1e-3  # ... if they weigh this much

_BLOCK_ENTRIES = 1 << 16  # whose links are counted at once


def count_links(
    events: CsrMatrix, reach: int = 15, gap_decay: float = 0.8, backwards: float = 0.5
) -> CsrMatrix:
    """items × items: the strongest links from each item, from histories in order of time.

    b counts for a when it comes up to `reach` places later, times `gap_decay` for each place
    between them, and times `backwards` when it comes earlier instead.
    """
    counts, items, ages = events.column_counts, events.indices, events.ages
    lengths = np.repeat(events.lengths, events.lengths)
    strengths = events.strengths
    sources = strengths * lengths**_LENGTH_POWER * (counts[items] + _COUNT_OFFSET) ** _SOURCE_POWER
    targets = strengths * (counts[items] + _COUNT_OFFSET) ** _TARGET_POWER
    gaps = np.r_[-reach:0, 1 : reach + 1]
    by_gap = gap_decay ** (abs(gaps) - 1) * np.where(gaps < 0, backwards, 1)

    by_item, starts, blocks = stable_order(items), offsets(counts), []
    cuts = np.searchsorted(starts, np.arange(_BLOCK_ENTRIES, events.size, _BLOCK_ENTRIES))
    for first, last in pairwise(np.unique([0, *cuts, events.n_columns]).tolist()):
        own = by_item[starts[first] : starts[last]]
        inside = (gaps <= ages[own, None]) & (gaps > (ages[own] - lengths[own])[:, None])
        rows, places = inside.nonzero()
        source, target = own[rows], own[rows] + gaps[places]
        weights = sources[source] * targets[target] * by_gap[places]
        weights[items[source] == items[target]] = 0
        shape = last - first, events.n_columns
        blocks.append(
            _strongest(CsrMatrix.summed(items[source] - first, items[target], weights, shape))
        )
    return CsrMatrix.stacked(blocks)


def follow_links(
    links: CsrMatrix, histories: CsrMatrix, amounts: Array, decay: float, floor: float
) -> CsrMatrix:
    """users × items: Σ amount · (decay^age + floor) · link, over each history's newest entries.

    The entries of a basket share the weight of its places evenly.
    """
    newest, size = histories.basket_ages
    recency = decay**newest * (1 - decay**size) / (size * (1 - decay)) + floor
    recent = np.flatnonzero((newest < _WINDOW) & (recency > _FAINTEST))
    followed = links.take(histories.indices[recent])
    users, factors = (
        np.repeat(it[recent], followed.lengths) for it in (histories.rows, amounts * recency)
    )
    shape = histories.n_rows, histories.n_columns
    return CsrMatrix.summed(users, followed.indices, factors * followed.values, shape)


def _strongest(links: CsrMatrix) -> CsrMatrix:
    """The links of each row that are stronger than its first one beyond `_KEPT`."""
    rows, bits = links.rows, links.values.view(np.int32)  # positive floats sort as their bits do
    rising = np.sort(rows.astype(np.int64) << 32 | bits).astype(np.int32)
    long = np.flatnonzero(links.lengths > _KEPT)
    bounds = np.zeros(links.n_rows, np.int32)
    bounds[long] = rising[links.indptr[long + 1] - _KEPT - 1]
    return links.where(bits > bounds[rows])
