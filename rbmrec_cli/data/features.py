"""Item features: what a model may know of an item besides who chose it."""

import math
import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import numpy as np

from rbmrec_cli.data.attributes import Value
from rbmrec_cli.data.csr import CsrMatrix, offsets

DEFAULT_FEATURES = ("genres", "year", "tags", "title")
_YEARS_PER_BIN = 5
_CODE = re.compile(r"(id|code)$")  # a column whose numbers are names, and have no size
_WORD = re.compile(r"\w[\w']+")
_YEAR_AT_END = re.compile(r"\(\d{4}[^()]*\)\W*$")
_STOP_WORDS = {"an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"}


def features_of(column: str, value: Value) -> list[str]:
    """Return the names of the features in one item's value of a column, such as "genres=drama"."""
    if value is None:
        return []
    if isinstance(value, list):
        return [f"{column}={word.casefold()}" for word in value]
    if isinstance(value, bool):
        return [f"{column}={value}".casefold()]
    if column == "year":
        return [f"year={int(value)}", f"years={int(value) - int(value) % _YEARS_PER_BIN}"]
    if not isinstance(value, str):
        return [f"{column}={value:.15g}", *([] if _CODE.search(column) else _bins(column, value))]
    if column == "title":
        words = _WORD.findall(_YEAR_AT_END.sub("", value).casefold())
        return [f"title={word}" for word in words if word not in _STOP_WORDS]
    return features_of(
        column, [word for part in re.split("[|;,]", value) if (word := part.strip())]
    )


def _bins(column: str, number: float) -> list[str]:
    """Two bins that overlap by half, each from some size to twice that.

    Numbers within 40% of each other share one. The bins do not depend on the other items, so an
    item that comes later falls into those that a model knows.
    """
    if not number:
        return []
    step = math.floor(2 * math.log2(abs(number)))
    starts = (math.copysign(2 ** (it / 2), number) for it in (step - 1, step))
    return [f"{column}={start:.3g}..{2 * start:.3g}" for start in starts]


def learnable(items: Sequence[Collection[str]], n_rated: int) -> list[str]:
    """The features that two or more of `items` share, one of them among the first `n_rated`."""
    seen: set[str] = set()
    shared: set[str] = set()
    for at, names in enumerate(items):
        shared.update(seen.intersection(names))
        if at < n_rated:
            seen.update(names)
    return sorted(shared)


def feature_matrix(items: Iterable[Collection[str]], names: Sequence[str]) -> CsrMatrix:
    """items × `names`, of ones. Other features are left out."""
    index = {name: at for at, name in enumerate(names)}
    rows = [sorted({index[name] for name in own if name in index}) for own in items]
    columns = np.fromiter(chain.from_iterable(rows), np.int32)
    indptr = offsets(np.array([len(row) for row in rows], np.int64))
    return CsrMatrix(indptr, columns, np.ones(len(columns), np.float32), len(names))
