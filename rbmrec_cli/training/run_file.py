"""The checkpoint file of an unfinished run, as of its last whole epoch."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from rbmrec_cli.store.model_file import prefixed, under
from rbmrec_cli.store.tensor_file import TensorFile, write_file
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.learner import Progress
from rbmrec_cli.training.trainer import Checkpoint, Epoch

_WEIGHTS = ("weights", "velocity", "average", "kept")


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    data: str
    fingerprint: str
    config: Config
    force: bool = False  # whether it may replace a model of its name
    default: bool = True  # whether its model may be the default
    given: list[str] = field(default_factory=list)  # the settings that the user chose
    seconds: float = 0.0
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    state: str | None = None  # of the log that it learns


def write_run(path: Path, run: Run) -> None:
    members: dict[str, Any] = {}
    tensors: dict[str, Any] = {}
    for member, progress in run.checkpoint.members.items():
        members[member] = own = dict(vars(progress))
        written: dict[int, str] = {}  # the same weights often play several parts
        for part in filter(own.get, _WEIGHTS):
            own[part] = written.setdefault(id(own[part]), f"{member}.{part}")
            tensors |= prefixed(own[part], getattr(progress, part))
    epochs = [asdict(epoch) for epoch in run.checkpoint.epochs]
    checkpoint = {"epochs": epochs, "members": members}
    header = vars(run) | {"config": run.config.as_json(), "checkpoint": checkpoint}
    write_file(path, "run", header, tensors)


def read_run(file: TensorFile) -> Run:
    header, tensors = file.header, file.tensors()

    def progress(own: dict[str, Any]) -> Progress:
        parts: dict[str, Any] = {part: own[part] and under(own[part], tensors) for part in _WEIGHTS}
        return Progress(**own | parts)

    checkpoint = Checkpoint(
        tuple(Epoch(**epoch) for epoch in header["checkpoint"]["epochs"]),
        {name: progress(own) for name, own in header["checkpoint"]["members"].items()},
    )
    config = Config.from_json(header["config"])
    return replace(Run(**header), name=file.path.stem, config=config, checkpoint=checkpoint)
