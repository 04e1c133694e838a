"""What a caller may give as data: paths and DataFrames, one or several."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from rbmrec_cli.errors import UsageError
from rbmrec_cli.readers.dataset_files import DatasetFiles
from rbmrec_cli.readers.formats import Frame, Tabular
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.sources import STDIN, Bundle

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | DataFrame"
Sources: TypeAlias = "Source | Sequence[Source] | None"


def listed(inputs: Sources) -> list[Path | Frame]:
    """Check the types of the inputs, and open nothing."""
    several = inputs if isinstance(inputs, list | tuple) else [] if inputs is None else [inputs]
    return [_one(given) for given in several]


def tables(inputs: Sequence[Path | Frame]) -> list[Tabular]:
    return [it if isinstance(it, Frame) else Bundle.at(it).table() for it in inputs]


def dataset_files(
    sources: Sequence[Path | Frame],
    titles: Sequence[Path | Frame],
    test: Sequence[Path | Frame] = (),
    fold: str | None = None,
) -> DatasetFiles:
    if [*sources, *titles, *test].count(Path(STDIN)) > 1:
        raise UsageError("Only one file can come from standard input. Name the others.")
    bundles = [it if isinstance(it, Frame) else Bundle.at(it) for it in sources]
    return DatasetFiles(bundles, tables(test), fold, tables(titles))


def inherited_reading(kept: Mapping[str, Any], given: Mapping[str, Any]) -> Reading:
    """How to read a dataset's later files.

    Args:
        kept: The dataset's reading flags, with what its files have settled since.
        given: The flags of this command, which win. None stands for one that is not given.
    """
    given = {name: value for name, value in given.items() if value is not None}
    reading = Reading.of(**{**kept, **given})
    for name in {"columns", "title_columns"} - given.keys():
        reading = replace(reading, **{name: replace(getattr(reading, name), inherited=True)})
    return reading


def _one(given: Source) -> Path | Frame:
    if isinstance(given, str | os.PathLike):
        if not os.fspath(given):
            raise UsageError("A file's name is empty. Name a file.")
        return Path(given)
    if not (hasattr(given, "iloc") and hasattr(given, "columns")):
        raise UsageError(
            f"Cannot read a {type(given).__name__}. Give a path or a pandas DataFrame."
        )
    return Frame(given)
