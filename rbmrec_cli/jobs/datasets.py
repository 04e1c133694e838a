"""Listing and removing prepared datasets."""

from contextlib import suppress
from typing import Any

from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.jobs.models import list_runs
from rbmrec_cli.store.home import Home

_LISTED = ("users", "items", "ratings", "mean_rating", "splits", "dated", "fingerprint")


def list_datasets(home: Home, note: Note = ignore) -> list[dict[str, Any]]:
    default = _default(home)
    return [
        {
            "data": file.path.stem,
            **{name: file.header[name] for name in _LISTED},
            "bytes": file.size,
            "default": file.path.stem == default,
        }
        for file in home.datasets.files(note)
    ]


def remove(home: Home, name: str, note: Note = ignore) -> int:
    """Return the bytes freed. If it was the default, the newest of the others takes its place."""
    datasets = home.datasets
    with datasets.lock(name):
        freed = datasets.remove(name) + datasets.sweep()
        if _default(home) == name and (others := [file.path for file in datasets.files()]):
            newest = max(others, key=lambda path: path.stat().st_mtime).stem
            datasets.make_default(newest)
            note(f"The default dataset is now {newest}.")
    if runs := list_runs(home, name):
        note(f"To resume {', '.join(runs)}, first prepare {name} again as it was.")
    return freed


def _default(home: Home) -> str | None:
    with suppress(RbmrecError):
        return home.datasets.default()
    return None
