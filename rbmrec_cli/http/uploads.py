"""One person's export, sent as a request's body, as a history that a list can be asked for."""

import io
import math
from functools import partial
from typing import Any

import numpy as np

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.http.schemas import MAX_UPLOAD_BYTES
from rbmrec_cli.readers.personal import read_personal
from rbmrec_cli.readers.sources import Bundle, Source
from rbmrec_cli.recommend.histories import AddedHistory
from rbmrec_cli.recommend.results import rounded

MAX_LINES = 10_000  # of each file
_MAX_FILES = 1000  # of an archive


def matched(dataset: Dataset, content: bytes) -> dict[str, Any]:
    """Return the items of an export, oldest first, as `recommend --from` reads them."""
    catalogue, scale = dataset.catalogue, dataset.scale
    found = read_personal(_bundle(content), catalogue, scale)
    items, values, times = AddedHistory(found.items, found.values, found.times).last_rated()
    order = np.argsort(np.nan_to_num(times), kind="stable")
    history = [
        {"item": catalogue.ids[item], "rating": None if math.isnan(rating) else rating}
        for item, rating in zip(items[order].tolist(), rounded(values[order]), strict=True)
    ]
    return {"history": history, "unmatched": found.unmatched, "notes": found.notes}


def _bundle(content: bytes) -> Bundle:
    """Only text, or a zip of CSV files: the readers would unpack other formats to gigabytes."""
    upload = Source("the file", partial(io.BytesIO, content))
    members = {path: it for path, it in upload.members().items() if path.lower().endswith(".csv")}
    if len(members) > _MAX_FILES:
        raise RbmrecError(f"The zip has more than the limit of {_MAX_FILES:,} files.")
    files, room = {}, MAX_UPLOAD_BYTES
    for path, source in (members or {"": upload}).items():
        with source.open() as file:
            text = file.read(room + 1)
        if (room := room - len(text)) < 0 or len(text.splitlines()) > MAX_LINES:
            raise RbmrecError(
                f"The file is over the limit of {MAX_LINES:,} lines, or of {MAX_UPLOAD_BYTES:,} "
                "bytes unpacked. Read it with `rbmrec recommend --from FILE`."
            )
        if b"\0" in text or text.decode(errors="replace").encode() != text:
            raise RbmrecError("The file is not UTF-8 text, or a zip of that. Save it as CSV UTF-8.")
        files[path] = Source(source.name, partial(io.BytesIO, text))
    return Bundle(upload.name, files, alone=not members)
