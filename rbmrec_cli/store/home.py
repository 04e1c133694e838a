"""Everything that rbmrec keeps."""

from rbmrec_cli.files import Places
from rbmrec_cli.store.datasets import Datasets
from rbmrec_cli.store.models import Models


class Home:
    def __init__(self, places: Places | None = None) -> None:
        places = places or Places.default()
        self.downloads = places.downloads
        self.datasets = Datasets(places.data / "datasets")
        self.models = Models(places.data / "models")
