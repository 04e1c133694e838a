"""Where a run's work is done: on which device, and by how many processes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeVar

from rbmrec_cli.data.csr import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.problem import Adagrad, Cases, NextCases, Rule, Sgd, Tensors

S = TypeVar("S")
T = TypeVar("T")


class Engine(Protocol):
    """One RBM's weights on one device, and the two halves of a CD-k step."""

    def batches(self, batches: Sequence[Array], key: int, lr_factor: float = 1.0) -> Iterator[Any]:
        """Yield an epoch's batches of rows, in the form that `chain` takes.

        `key` seeds the epoch's chains, and `lr_factor` multiplies its learning rates.
        """

    def chain(self, batch: Any, k: int) -> Any:
        """Statistics of the data less those after k Gibbs steps, with `.error`: Σ |v0 − vk|."""

    def update(self, statistics: Any) -> None: ...

    def weights(self) -> Tensors:
        """A copy, in NumPy."""

    def velocity(self) -> Tensors | None:
        """A copy of what else it takes to go on: the momentum, and any persistent chains."""


@dataclass(frozen=True)
class Backend:
    """One process. `distributed.Processes` overrides what it takes to be several."""

    engine: Literal["numba", "torch"] = "numba"
    device: str = "cpu"  # Numba has no other
    rank: int = 0

    @classmethod
    def on(cls, device: str) -> "Backend":
        """With the engine that is fastest there."""
        return cls("numba" if device == "cpu" else "torch", device)

    def start(self, cases: Cases, rule: Rule, weights: Tensors, velocity: Tensors | None) -> Engine:
        """The engine for these cases. Only that one is imported: each takes a while."""
        if isinstance(cases, NextCases):
            assert isinstance(rule, Adagrad)
            return self._next_engine(cases, rule, weights)
        assert isinstance(rule, Sgd)
        if self.engine == "torch":
            from rbmrec_cli.training.engines.torch.engine import TorchEngine

            return TorchEngine(cases, rule, weights, velocity, self.device)
        from rbmrec_cli.training.engines.numba.engine import CpuEngine

        return CpuEngine(cases, rule, weights, velocity)

    def _next_engine(self, cases: NextCases, rule: Adagrad, weights: Tensors) -> Engine:
        if self.engine == "torch":
            from rbmrec_cli.training.engines.torch.next_engine import TorchNextEngine

            return TorchNextEngine(cases, rule, weights, self.device)
        from rbmrec_cli.training.engines.numba.next_engine import CpuNextEngine

        return CpuNextEngine(cases, rule, weights)

    def ops(self) -> MatrixOps:
        if self.engine == "torch":
            from rbmrec_cli.training.engines.torch.matrix_ops import TorchMatrixOps

            return TorchMatrixOps(self.device)
        from rbmrec_cli.training.engines.numba.matrix_ops import NumbaMatrixOps

        return NumbaMatrixOps()

    def each(self, names: Iterable[str], task: Callable[[str], T]) -> dict[str, T]:
        """Do a task for each member, several at once."""
        if self.engine == "torch":
            if self.device == "cpu":  # where PyTorch has threads of its own
                return {name: task(name) for name in names}
            with ThreadPoolExecutor() as pool:
                tasks = {name: pool.submit(task, name) for name in names}
            return {name: it.result() for name, it in tasks.items()}
        from rbmrec_cli.training.engines.numba.side_by_side import side_by_side

        return side_by_side(list(names), task)

    def both(self, first: Callable[[], S], second: Callable[[], T]) -> tuple[S, T]:
        """Do two stages of a run, at once on the CPU. Nothing may disturb a GPU as it records."""
        if self.engine == "torch":
            return first(), second()
        tasks: dict[str, Callable[[], Any]] = {"first": first, "second": second}
        done = self.each(tasks, lambda name: tasks[name]())
        return done["first"], done["second"]

    def epoch(
        self, engine: Any, batches: Sequence[Array], key: int, lr_factor: float, k: int
    ) -> float:
        """Take a CD-k step for each batch of rows, and return the total reconstruction error."""
        if self.engine == "torch":  # on a GPU, by replaying the same two calls as a CUDA graph
            return engine.epoch(engine.batches(batches, key, lr_factor), k)
        error = 0
        for batch in engine.batches(batches, key, lr_factor):
            engine.update(statistics := engine.chain(batch, k))
            error += statistics.error.sum()
        return float(error)

    def averaged(self, old: Tensors, new: Tensors, share: float) -> Tensors:
        """Return the weights that lie a `share` of the way from `old` to `new`."""
        if share >= 1:
            return new
        if self.engine == "torch":
            from rbmrec_cli.training.engines.torch.device import averaged

            return averaged(old, new, share, self.device)
        moved = {name: new[name] - old[name] for name in new}
        for name, step in moved.items():
            step *= share
            step += old[name]
        return moved

    def agreed(self, value: T) -> T:
        """The leader's value, so that every process takes the same decision."""
        return value

    def check_same(self, value: object) -> None:
        if self.agreed(value) != value:
            raise RbmrecError(
                "The processes differ in their data, their settings or the run to resume. "
                "Prepare the data in the same way on every machine, and pass the same flags."
            )
