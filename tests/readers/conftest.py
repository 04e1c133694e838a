import math
from typing import NamedTuple

import pytest

from rbmrec_cli.data.build import ReadReport
from rbmrec_cli.readers.columns import Columns
from rbmrec_cli.readers.log import read_log
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.sources import Bundle


class Read(NamedTuple):
    rows: list[tuple[str, str, float | None]]
    times: list[float] | None
    notes: str
    dropped: dict[str, int]


@pytest.fixture
def write(tmp_path):
    """Saves text or bytes exactly as given, and returns the path."""

    def write(content, name="input.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(write):
    """Reads text or bytes as a ratings file, with the options of `Reading`."""

    def read(content, columns=None, **options):
        notes = []
        log, reading = ReadReport(notes.append), Reading(Columns.parse(columns), **options)
        found = read_log(Bundle.at(write(content)).table(), reading, log)
        rows = [
            (found.user_ids[user], found.item_ids[item], None if math.isnan(value) else value)
            for user, item, value in zip(
                found.users, found.items, found.values.tolist(), strict=True
            )
        ]
        times = None if found.times is None else found.times.tolist()
        return Read(rows, times, "\n".join(notes), dict(log.dropped))

    return read
