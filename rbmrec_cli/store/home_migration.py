"""Homes of release 2.0, where updates live in models alone and the latest model is the default."""

from contextlib import suppress
from typing import Any

from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.revision import Revision, difference, revised
from rbmrec_cli.errors import DamagedFileError
from rbmrec_cli.store.datasets import Datasets
from rbmrec_cli.store.models import ModelInfo, Models


def by_clock(infos: list[ModelInfo]) -> list[ModelInfo]:
    """Those of `infos`, which come latest first, that were made the default."""
    return [it for it in infos if it.summary["default"]]


def recovered(
    name: str, infos: list[ModelInfo], datasets: Datasets, models: Models
) -> tuple[list[tuple[Revision, dict[str, Any]]], list[str]]:
    """The updates along the default's lineage with their reports, and the models of other lineages.

    A model that was removed leaves its update joined to the next.
    """
    updates: list[tuple[Revision, dict[str, Any]]] = []
    reached = set()
    if (lineage := _lineage(by_clock(infos))) and name in datasets:
        with suppress(DamagedFileError):
            dataset = datasets.load(name)
            reached.add(dataset.state)
            for info in lineage:
                with suppress(DamagedFileError):
                    model = models.load(info.model)
                    is_news = info.updated or model.dataset.state != dataset.state
                    if is_news and (revision := _continuation(dataset, model.dataset)):
                        report = model.updates[-1] if model.updates else _report(info, revision)
                        updates.append((revision, report))
                        dataset = revised(dataset, [revision])[0]
                        reached.update(model.dataset.states)
    return updates, [it.model for it in infos if it.states and it.state not in reached]


def _lineage(defaults: list[ModelInfo]) -> list[ModelInfo]:
    """The default's updated ancestors and descendants, oldest first.

    A default that was trained again on the prepared data has every updated model for a descendant.
    The longest line of those is taken.
    """
    changed = [it for it in defaults if it.updated or it.states]
    ahead = [it for it in changed if not defaults[0].states or defaults[0].state in it.states]
    states = max((it.states for it in ahead), key=len, default=[])
    line = [it for it in reversed(changed) if it.state in states or not states]
    return sorted(line, key=lambda it: states.index(it.state) if states else 0)


def _continuation(dataset: Dataset, grown: Dataset) -> Revision | None:
    """What `grown` has beyond `dataset`, unless it grew from other data."""

    def kind(it: Dataset) -> tuple[bool, ...]:
        absent = it.ratings.times is None, it.ratings.weights is None, it.scale is None
        return it.repeats, it.has_dates, *absent

    ids = (grown.users, dataset.users), (grown.catalogue.ids, dataset.catalogue.ids)
    if kind(grown) != kind(dataset) or not all(ours.starts_with(first) for ours, first in ids):
        return None
    revision = difference(dataset, grown)
    return revision if revision.replaced == len(revision.removed) else None  # 2.0 removed nothing


def _report(info: ModelInfo, revision: Revision) -> dict[str, Any]:
    """For a model that was trained on the data of an updated one which is gone."""
    added = {"ratings": int(revision.is_new.sum())}
    return {"model": info.model, "added": added, "finished": info.summary["finished"]}
