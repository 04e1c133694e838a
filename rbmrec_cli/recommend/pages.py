"""Pages of a list that neither overlap nor skip.

A longer list is chosen from a longer shortlist, so it need not begin as a shorter one does. A page
is therefore cut from an order that is built in stages, each of which only adds to the one before.
"""

from collections.abc import Callable, Iterator

import numpy as np

from rbmrec_cli.data.csr import Array
from rbmrec_cli.model.lists import NOTHING, Lists


def page(best: Callable[[int], Lists], first: int, step: int, start: int, stop: int) -> Lists:
    """Return the places from `start` up to `stop` of each row's order.

    Args:
        best: Gives the lists of some length.
        first: The length of the first stage.
        step: Later stages end at this length, at twice that, and so on.
        start: The first place, from 0.
        stop: The place after the last.
    """
    lists = best(first)
    for length in _stages(first, step, stop):
        if not lists.filled[:, -1].any() or lists.items.shape[1] < first:  # all have run out
            break
        lists, first = _continued(lists, best(length)), length
    ratings = None if lists.ratings is None else lists.ratings[:, start:stop]
    return Lists(lists.items[:, start:stop], lists.scores[:, start:stop], ratings)


def _stages(length: int, step: int, stop: int) -> Iterator[int]:
    while length < stop:
        if step > length:
            yield (length := step)
        step *= 2


def _continued(head: Lists, longer: Lists) -> Lists:
    """`head`, and then the other items of `longer`, up to its length."""
    items, scores = np.hstack([head.items, longer.items]), np.hstack([head.scores, longer.scores])
    is_repeat = np.isin(_keys(longer), _keys(head))
    items[:, head.items.shape[1] :][is_repeat] = NOTHING
    scores[items == NOTHING] = -np.inf
    order = (items == NOTHING).argsort(axis=1, kind="stable")[:, : longer.items.shape[1]]
    return Lists(np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1))


def _keys(lists: Lists) -> Array:
    return (np.arange(len(lists.items))[:, None] << 32) + lists.items
