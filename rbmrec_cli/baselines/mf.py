"""Matrix factorisation: a vector per user and per item, learned by Adam on squared error."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rbmrec_cli.baselines.factors import Factors, Standard
from rbmrec_cli.data.csr import Array, CsrMatrix

_MEAN_AT = 3.0  # ratings stay clear of zero, so that one factor can carry both biases
_STEP = 0.01
_BATCHES = 25  # per epoch: each one steps every vector, so their number is what costs
_PULL = 12.0  # towards the average vector, in ratings' worth


@dataclass(frozen=True, eq=False)
class Mf(Factors):
    typical: Array  # (factors,) the average user

    def embed(self, histories: CsrMatrix) -> Array:
        """The vector that training seeks for each history, solved exactly: anyone can have one."""
        count = len(self.typical)
        grams, moments = (
            np.empty((histories.n_rows, count, count)),
            np.empty((histories.n_rows, count)),
        )
        for row, span in enumerate(histories.spans()):
            items = self.items[histories.indices[span]]
            grams[row], moments[row] = items.T @ items, histories.values[span] @ items
        targets = (moments + _PULL * self.typical)[..., None]
        return np.linalg.solve(grams + _PULL * np.eye(count), targets)[..., 0]


def learn(inputs: CsrMatrix, factors: int, seed: int, device: str) -> Iterator[Mf]:
    """The scorer after each epoch, without end."""
    standard, generator = Standard.of(inputs, _MEAN_AT), torch.Generator().manual_seed(seed)
    rated, centre = standard.encode(inputs), (_MEAN_AT / factors) ** 0.5
    rows, columns, values = (
        torch.tensor(np.asarray(array), device=device)
        for array in (rated.rows, rated.indices, rated.values)
    )
    users, items = (
        torch.normal(centre, 0.1, (count, factors), generator=generator).to(device).requires_grad_()
        for count in (rated.n_rows, rated.n_columns)
    )
    optimiser = torch.optim.Adam([users, items], _STEP)
    while True:
        for batch in torch.randperm(rated.size, generator=generator).to(device).chunk(_BATCHES):
            picked = users.index_select(0, rows[batch]) * items.index_select(0, columns[batch])
            error = (picked.sum(1) - values[batch]).square().mean()
            spread = sum((side - side.mean(0)).square().sum() for side in (users, items))
            optimiser.zero_grad()
            (error + _PULL * spread / rated.size).backward()
            optimiser.step()
        yield Mf(standard, items.numpy(force=True).copy(), users.mean(0).numpy(force=True))
