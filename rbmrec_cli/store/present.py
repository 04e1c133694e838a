"""What a dataset now says may be listed holds for its older models too."""

from dataclasses import replace

import numpy as np

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import Note, RbmrecError, ignore
from rbmrec_cli.store.home import Home
from rbmrec_cli.store.model_file import StoredModel


def present_version(home: Home, data: str) -> tuple[str | None, str] | None:
    """Return what changes whenever a stored dataset's columns, rule or dislikes do."""
    if not (states := home.log(data).states()):
        return None
    return home.datasets.open(data).header["origin"].get("listing"), states[-1]


def as_at_present(home: Home, model: StoredModel, note: Note = ignore) -> Dataset:
    """Return a model's dataset, with the columns, the rule and the dislikes that the log has now.

    A model keeps its own if it is ahead of the log, as a trial is, or is a file of other data.
    """
    own = model.dataset
    try:
        if not (version := present_version(home, own.name)):
            return own
        if version[0] == own.origin.get("listing") and version[1] in (own.state, *own.states):
            return own
        log = home.log(own.name)
        if not ({own.state, *own.states} & {*log.states()} or model.name in home.models):
            return own
        present = log.load()
    except (RbmrecError, OSError) as error:  # a model is enough by itself
        note(f"{model.name} goes by its own catalogue, since the dataset cannot be read. {error}")
        return own
    origin = own.origin | {name: present.origin.get(name) for name in ("listing", "listable")}
    catalogue = _described_as(own.catalogue, present.catalogue)
    return replace(own, catalogue=catalogue, origin=origin, dislikes=present.dislikes)


def _described_as(own: Catalogue, present: Catalogue) -> Catalogue:
    """`own`, with the values that `present` has. Its titles and features stay."""
    if not present.columns:
        return own
    rows = (
        np.arange(len(own))
        if present.ids.starts_with(own.ids)
        else present.ids.find(own.ids.tolist())
    )
    now, items = present.details(), own.details()
    for at, row in enumerate(rows.tolist()):
        if row != UNKNOWN:
            items[at] = now[row]._replace(title=items[at].title or now[row].title)
    return replace(
        Catalogue.of(own.ids.tolist(), *zip(*items, strict=True)),
        features=own.features,
        feature_names=own.feature_names,
        columns={name: column.take(rows) for name, column in present.columns.items()},
    )
