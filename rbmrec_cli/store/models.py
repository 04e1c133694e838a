"""The registry of models."""

from dataclasses import dataclass

from rbmrec_cli.store.folder import Folder


@dataclass(frozen=True)
class Models(Folder):
    kind = "model"
    when_missing = "See `rbmrec models`, or make one with `rbmrec train`."

    def trained_on(self, data: str, fingerprint: str) -> list[str]:
        """The names of the models of one preparation of a dataset."""
        return [
            file.path.stem
            for file in self.files()
            if (file.header["dataset"]["data"], file.header["dataset"]["fingerprint"])
            == (data, fingerprint)
        ]
