"""Where a run's work is done: on which device, and by how many processes."""

from dataclasses import dataclass
from typing import Any, TypeVar

from rbmrec_cli.data.ratings import Array
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.rbm.machine import Weights
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.training.problem import Cases, Engine, Rule

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    """One process. `distributed.Processes` overrides what it takes to be several."""

    device: str | None = None  # a PyTorch device, or None for the Numba kernels
    rank: int = 0

    def engine(self, cases: Cases, rule: Rule, weights: Weights, speeds: Weights | None) -> Engine:
        if self.device:
            from rbmrec_cli.training.torch_engine import TorchEngine

            return TorchEngine(cases, rule, weights, speeds, self.device)
        from rbmrec_cli.training.cpu.engine import CpuEngine

        return CpuEngine(cases, rule, weights, speeds)

    def products(self) -> Products:
        if self.device:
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
