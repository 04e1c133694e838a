"""Which row of an export is the same action as a received event."""

import numpy as np
import pytest

from rbmrec_cli.data.alignment import DAY, counterparts

NOON, HOUR = 20_000 * DAY + DAY / 2, 3600


def paired(ours, theirs):
    """Each side is a list of a key and seconds after noon."""
    sides = [np.array(it, float).reshape(-1, 2).T for it in (ours, theirs)]
    columns = [it for keys, times in sides for it in (keys.astype(np.int64), NOON + times)]
    return counterparts(*columns).tolist()


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        ([(1, 2.4)], [(1, 0)], [0]),
        ([(1, 2.4)], [(2, 0)], [-1]),
        ([(1, 0)], [], [-1]),
        ([], [(1, 0)], []),
        ([(1, HOUR)], [(1, 0)], [-1]),  # one gap of an hour shows no time zone
        ([(1, 90), (1, 3)], [(1, 0)], [-1, 0]),  # the nearer one takes it, and no other does
        ([(1, 3), (1, 3)], [(1, 0), (1, 0)], [0, 0]),
        ([(1, 1), (1, 2), (1, 3)], [(1, 0), (1, -60), (1, -120)], [0, 1, 2]),
        ([(1, 11 * HOUR), (2, 13 * HOUR)], [(1, -DAY / 2), (2, -DAY / 2)], [0, -1]),  # days alone
        ([(1, -DAY / 2)], [(1, 5 * HOUR)], [0]),
    ],
)
def test_counterparts(ours, theirs, expected):
    assert paired(ours, theirs) == expected


@pytest.mark.parametrize("zone", [-8, 1, 5.75])
def test_an_export_in_local_time(zone):
    events = [(key, 1000 * key + 2.5) for key in range(5)]
    export = [(key, 1000 * key + zone * HOUR) for key in range(4)] + [(4, 4000 + 3.1 * HOUR)]
    assert paired(events, export) == [0, 1, 2, 3, -1]


def test_one_order_that_is_placed_again_is_no_time_zone():
    assert paired([(key, 0) for key in range(5)], [(key, HOUR) for key in range(5)]) == [-1] * 5
