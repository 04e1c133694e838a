"""Bringing the events that servers have received into an update."""

from dataclasses import replace
from typing import TYPE_CHECKING

from rbmrec_cli.data.alignment import DAY, event_times, export_times
from rbmrec_cli.data.catalogue import Descriptions
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.growth import revision_for
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.received import EventRules
from rbmrec_cli.data.revision import Revision, revised
from rbmrec_cli.readers.options import event_weights
from rbmrec_cli.store.log import Log

if TYPE_CHECKING:
    from rbmrec_cli.jobs.new_rows import NewRows


def rules_of(dataset: Dataset) -> EventRules:
    """Return how `dataset` reads events."""
    weights = dataset.origin.get("reading", {}).get("weights")
    return EventRules(dataset, event_weights(weights) if weights else None)


def with_events(log: Log, dataset: Dataset, export: "NewRows") -> Revision:
    """Return what an export, and then the received events that `dataset` lacks, change in it.

    An action that is in both counts once, and forgotten users' earlier rows are left out.
    """
    rules, report = rules_of(dataset), export.report
    with log.events() as store:
        if export.is_catalogue_only:
            if count := store.count(dataset.received):
                report.note(f"Received events that go on waiting, for `rbmrec update`: {count:,}.")
            return replace(export.revision(dataset), received=dataset.received)
        rows = store.erasures().from_export(export.events, report)
        waiting, last = store.after(dataset.received)
        events, learnt = rules.rows(waiting, report), Interactions.none()
        is_dated = dataset.has_dates and rows.has_dates and not export.in_order and len(rows) > 0
        dated = [events, rows] if is_dated else [events] if dataset.has_dates else []
        if starts := [float(it.times.min()) for it in dated if it.times is not None]:
            learnt = rules.rows(store.up_to(dataset.received, min(starts) - DAY), ReadReport())
    if is_dated and len(learnt):
        rows = replace(rows, times=export_times(dataset, learnt, rows))
    revision = replace(export, events=rows).revision(dataset)
    if waiting:
        report.note(f"Events that servers have received: {len(waiting):,}.")
    if len(events):
        grown = revised(dataset, [revision])[0]
        if grown.has_dates:
            events = replace(events, times=event_times(grown, learnt, events))
        in_order = not grown.has_dates
        more = revision_for(grown, events, Descriptions(), report, in_order=in_order, is_file=False)
        revision = revision.then(more)
    return replace(revision, received=last)
