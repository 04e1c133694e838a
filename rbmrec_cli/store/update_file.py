"""The file of one update: a `Revision`, as large as what it changed."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from rbmrec_cli.data.attributes import Attribute, ColumnType
from rbmrec_cli.data.catalogue import Descriptions, Details
from rbmrec_cli.data.csr import Array
from rbmrec_cli.data.interactions import Interactions
from rbmrec_cli.data.revision import Revision
from rbmrec_cli.store.tensor_file import TensorFile, write_file

_FACTS = ("state", "repeats", "reading", "listable", "received")
_COLUMNS = ("users", "items", "values", "times", "weights", "quantities")


def write_revision(path: Path, revision: Revision) -> None:
    sides = {"added": revision.added, "removed": revision.removed}
    texts: dict[str, object] = {side: [it.user_ids, it.item_ids] for side, it in sides.items()}
    texts |= {**vars(revision.described), "dislikes": revision.dislikes}
    tensors = {
        "texts": np.frombuffer(json.dumps(texts).encode(), np.uint8),
        "is_new": revision.is_new.view(np.uint8),
        "events": revision.event_keys,
    }
    for side, rows in sides.items():
        columns = {f"{side}.{name}": getattr(rows, name) for name in _COLUMNS}
        tensors |= {name: column for name, column in columns.items() if column is not None}
    header = {name: getattr(revision, name) for name in _FACTS}
    write_file(path, "update", header, tensors)


def read_revision(path: Path) -> Revision:
    file = TensorFile(path, "update")
    tensors: Mapping[str, Array] = file.tensors()
    texts = json.loads(tensors["texts"].tobytes())

    def rows(side: str) -> Interactions:
        columns = {name: tensors[key] for name in _COLUMNS if (key := f"{side}.{name}") in tensors}
        return Interactions(*texts[side], **columns)  # type: ignore[arg-type]

    return Revision(
        added=rows("added"),
        is_new=tensors["is_new"].view(bool),
        removed=rows("removed"),
        event_keys=tensors["events"],
        described=Descriptions(
            {item: Details(*fields) for item, fields in texts["details"].items()},
            {n: Attribute(ColumnType(*it), own) for n, (it, own) in texts["attributes"].items()},
        ),
        dislikes=texts["dislikes"],
        **file.header,
    )
