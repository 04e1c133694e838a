"""Reading an update's files, and checking them against the dataset."""

import codecs
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from rbmrec_cli.data.catalogue import Descriptions
from rbmrec_cli.data.dataset import Dataset
from rbmrec_cli.data.growth import revision_for
from rbmrec_cli.data.id_checks import check_ids
from rbmrec_cli.data.interactions import Interactions, ReadReport
from rbmrec_cli.data.revision import Revision
from rbmrec_cli.data.texts import UNKNOWN
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.options import UpdateOptions
from rbmrec_cli.jobs.sources import dataset_files, inherited_reading, listed
from rbmrec_cli.readers.dates import is_future
from rbmrec_cli.readers.table import NoRowsError


@dataclass(frozen=True, eq=False)
class NewRows:
    events: Interactions
    described: Descriptions
    in_order: bool
    report: ReadReport
    listable: str | None = None
    is_catalogue_only: bool = False  # then received events go on waiting, and nothing is learnt

    @classmethod
    def read(cls, dataset: Dataset, options: UpdateOptions) -> "NewRows":
        """Read the sources and titles of `options`, by default as `dataset`'s own were read."""
        reading = inherited_reading(dataset.origin.get("reading", {}), options.reading_flags())
        if dataset.scale is None and reading.unrated is None:
            reading = replace(reading, implicit=True)
        if dataset.has_dates and (held := dataset.ratings.times) is not None:
            reading = replace(reading, past_only=not is_future(np.max(held)))
        sources, titles = listed(options.source), listed(options.titles)
        report, files = ReadReport(options.note), dataset_files(sources, titles)
        try:
            events = (
                files.interactions(reading, report, later=True) if sources else Interactions.none()
            )
        except NoRowsError as error:
            if not error.has_header:  # a failed export, and not a day without orders
                raise
            events = Interactions.none()
        held_types = dataset.catalogue.types
        described = files.details(reading, report, dataset.feature_columns, held=held_types)
        if not titles:
            described = _untitled_only(dataset, described)
        if not options.force:
            if reading.encoding:
                names = [it.title for it in described.details.values()]
                _check_encoding([*events.user_ids, *events.item_ids, *names], reading.encoding)
            check_ids(dataset, events)
        alone = not sources and bool(titles or options.listable)
        return cls(events, described, reading.in_order, report, options.listable, alone)

    def revision(self, dataset: Dataset) -> Revision:
        return revision_for(
            dataset,
            self.events,
            self.described,
            self.report,
            in_order=self.in_order,
            listable=self.listable,
        )


def _untitled_only(dataset: Dataset, described: Descriptions) -> Descriptions:
    """A log's own descriptions never replace a title that the catalogue has."""
    catalogue, details = dataset.catalogue, described.details
    found = zip(details.items(), catalogue.ids.find(list(details)).tolist(), strict=True)
    kept = {item: own for (item, own), at in found if at == UNKNOWN or not catalogue.titles[at]}
    return replace(described, details=kept)


def _check_encoding(texts: Iterable[str], encoding: str) -> None:
    """Refuse UTF-8 that was read in a legacy encoding, which accepts any bytes."""
    if codecs.lookup(encoding).name.startswith("utf"):
        return
    accented = [text for text in texts if not text.isascii()]
    try:
        meant = [text.encode(encoding).decode() for text in accented]
    except UnicodeError:
        return
    if meant:
        raise RbmrecError(
            f"These rows are in UTF-8, and as {encoding} they would make {accented[0]!r} of "
            f"{meant[0]!r}. Pass --encoding utf-8."
        )
