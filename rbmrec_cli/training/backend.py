"""Where a run's work is done: on which device, and by how many processes."""

from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.rbm.machine import Weights
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.training.problem import Cases, Engine, Rule

T = TypeVar("T")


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

    def start(self, cases: Cases, rule: Rule, weights: Weights, velocity: Weights | None) -> Engine:
        if self.engine == "torch":
            from rbmrec_cli.training.torch_engine import TorchEngine

            return TorchEngine(cases, rule, weights, velocity, self.device)
        from rbmrec_cli.training.cpu.engine import CpuEngine

        return CpuEngine(cases, rule, weights, velocity)

    def products(self) -> Products:
        if self.engine == "torch":
            from rbmrec_cli.scoring.torch_products import TorchProducts

            return TorchProducts(self.device)
        from rbmrec_cli.training.cpu.products import NumbaProducts

        return NumbaProducts()

    def share(self, batch: Array) -> Array:
        """This process's rows of a batch."""
        return batch

    def pooled(self, statistics: Any) -> Any:
        """The statistics of the whole batch, from those of this process's share."""
        return statistics

    def agreed(self, value: T) -> T:
        """The leader's value, so that every process takes the same decision."""
        return value

    def check_same(self, value: object) -> None:
        if self.agreed(value) != value:
            raise RbmrecError(
                "The processes differ in their data, their settings or the run to resume. "
                "Prepare the data in the same way on every machine, and pass the same flags."
            )
