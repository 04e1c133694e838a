"""AutoRec over users (Sedhain and others 2015): one hidden layer, and a loss on rated cells."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rbmrec_cli.baselines.factors import Factors, Standard
from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.rbm import Gain

HIDDEN = 200
_STEP = 0.001
_GAIN = Gain(10, 110, -0.8)
_BATCH = 64
_DECAY, _BIAS_DECAY = 100.0, 5.0  # on the squared weights, against a whole epoch's squared errors


@dataclass(frozen=True, eq=False)
class Autoencoder(Factors):
    """`items` is the decoder. Its last column, the bias, meets a hidden unit that is always on."""

    encoder: Array  # (items, hidden)
    hidden_bias: Array

    def embed(self, histories: CsrMatrix) -> Array:
        sums = MatrixOps().row_sums(histories, _inputs(histories)[:, None], self.encoder[:, None])
        return np.column_stack([np.tanh(sums + self.hidden_bias), np.ones(histories.n_rows)])


def _inputs(rows: CsrMatrix) -> Array:
    """The ratings, scaled so that long and short rows drive the hidden units alike."""
    return rows.values * np.repeat(_GAIN.of(rows.lengths), rows.lengths)


def learn(inputs: CsrMatrix, seed: int, device: str) -> Iterator[Autoencoder]:
    """The scorer after each epoch, without end."""
    standard, generator = Standard.of(inputs), torch.Generator().manual_seed(seed)
    rated = standard.encode(inputs)
    weights = [
        torch.normal(0, 0.01, (rated.n_columns, HIDDEN), generator=generator) for _ in range(2)
    ]
    biases = [torch.zeros(HIDDEN), torch.zeros(rated.n_columns)]
    parameters = [tensor.to(device).requires_grad_() for tensor in (*weights, *biases)]
    encoder, decoder, hidden_bias, item_bias = parameters
    groups = [
        {"params": [encoder, decoder], "weight_decay": 2 * _DECAY / rated.n_rows},
        {"params": [hidden_bias, item_bias], "weight_decay": 2 * _BIAS_DECAY / rated.n_rows},
    ]
    optimiser = torch.optim.Adam(groups, _STEP, fused=True)
    while True:
        for rows in torch.randperm(rated.n_rows, generator=generator).split(_BATCH):
            batch = rated.take(rows.numpy())
            cells = tuple(torch.tensor(at, device=device) for at in (batch.rows, batch.indices))
            values = torch.tensor(batch.values, device=device)
            visible = torch.zeros(batch.n_rows, batch.n_columns, device=device)
            visible[cells] = torch.tensor(_inputs(batch), device=device)
            outputs = torch.tanh(visible @ encoder + hidden_bias) @ decoder.T + item_bias
            optimiser.zero_grad()
            ((outputs[cells] - values).square().sum() / _BATCH).backward()
            optimiser.step()
        learned = torch.column_stack([decoder, item_bias]), encoder, hidden_bias
        yield Autoencoder(standard, *(tensor.numpy(force=True).copy() for tensor in learned))
