"""Item features: what a model may know of an item besides who chose it."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain

import numpy as np

from rbmrec_cli.data.csr import CsrMatrix, offsets

DEFAULT_FEATURES = ("genres", "year", "tags", "title")
_YEARS_PER_BIN = 5
_WORD = re.compile(r"\w[\w']+")
_YEAR_AT_END = re.compile(r"\(\d{4}[^()]*\)\W*$")
_STOP_WORDS = {"an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to", "with"}


def features_of(column: str, cell: str) -> list[str]:
    """The names of the features in one cell, such as "genres=drama". Bars separate its values."""
    if column == "year":
        year = int(cell or 0)
        return [f"year={year}", f"years={year - year % _YEARS_PER_BIN}"] if year else []
    if column == "title":
        words = _WORD.findall(_YEAR_AT_END.sub("", cell).casefold())
        return [f"title={word}" for word in words if word not in _STOP_WORDS]
    return [f"{column}={value}" for value in cell.casefold().split("|") if value]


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
