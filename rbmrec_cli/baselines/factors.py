"""The two baselines that PyTorch learns. In both, a rating is a dot product of two vectors."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from rbmrec_cli.data.csr import Array, CsrMatrix
from rbmrec_cli.model.lists import Lists
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.rbm import Gain
from rbmrec_cli.model.scorer import UNRATED, Candidates, PredictedRatings, Scorer, Users

_MEAN_AT = 3.0  # ratings stay clear of zero, so that one factor can carry both biases
_MF_LR = 0.01
_MF_BATCHES = 25  # per epoch: each one steps every vector, so their number is what costs
_MF_RIDGE = 12.0  # towards the average vector, in ratings' worth
HIDDEN = 200
_AUTOENCODER_LR = 0.001
_GAIN = Gain(10, 110, -0.8)
_AUTOENCODER_BATCH = 64
_DECAY, _BIAS_DECAY = 100.0, 5.0  # on the squared weights, against a whole epoch's squared errors


@dataclass(frozen=True)
class Standard:
    """Ratings in units of their spread, so that one learning rate suits every scale."""

    zero: float
    unit: float

    @classmethod
    def of(cls, ratings: CsrMatrix, mean_at: float = 0.0) -> "Standard":
        values = ratings.rated().values.astype(float)
        unit = float(values.std()) or 1.0
        return cls(float(values.mean()) - mean_at * unit, unit)

    def encode(self, ratings: CsrMatrix) -> CsrMatrix:
        rated = ratings.rated()
        return rated.with_values((rated.values - self.zero) / self.unit)


@dataclass(frozen=True, eq=False)
class Factors(Scorer, ABC):
    standard: Standard
    items: Array  # (items, factors)

    @abstractmethod
    def embed(self, histories: CsrMatrix) -> Array:
        """Return each history's vector, as (users, factors), from standardised ratings."""

    def predict(self, users: Users, pairs: CsrMatrix) -> PredictedRatings:
        dots = MatrixOps().pair_dots(pairs, self._vectors(users)[:, None], self.items[:, None], 1)
        return PredictedRatings(self.standard.zero + dots[:, 0])

    def rank(self, users: Users, top: int, candidates: Candidates = UNRATED) -> Lists:
        scores = self._vectors(users) @ self.items.T + np.float32(self.standard.zero)
        return candidates.best(scores, users, top)

    def _vectors(self, users: Users) -> Array:
        vectors = self.embed(self.standard.encode(users.histories))
        return (self.standard.unit * vectors).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Mf(Factors):
    """Matrix factorisation, learned by Adam on the squared error."""

    typical: Array  # (factors,) the average user

    def embed(self, histories: CsrMatrix) -> Array:
        """Solve for the vector that training seeks, so that a new user has one too."""
        count = len(self.typical)
        grams, moments = (
            np.empty((histories.n_rows, count, count)),
            np.empty((histories.n_rows, count)),
        )
        for row, span in enumerate(histories.spans()):
            items = self.items[histories.indices[span]]
            grams[row], moments[row] = items.T @ items, histories.values[span] @ items
        targets = (moments + _MF_RIDGE * self.typical)[..., None]
        return np.linalg.solve(grams + _MF_RIDGE * np.eye(count), targets)[..., 0]


def learn_mf(inputs: CsrMatrix, factors: int, seed: int, device: str) -> Iterator[Mf]:
    """Yield the matrix factorisation of `inputs` after each epoch, without end."""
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
    optimiser = torch.optim.Adam([users, items], _MF_LR)
    while True:
        for batch in torch.randperm(rated.size, generator=generator).to(device).chunk(_MF_BATCHES):
            picked = users.index_select(0, rows[batch]) * items.index_select(0, columns[batch])
            error = (picked.sum(1) - values[batch]).square().mean()
            spread = sum((side - side.mean(0)).square().sum() for side in (users, items))
            optimiser.zero_grad()
            (error + _MF_RIDGE * spread / rated.size).backward()
            optimiser.step()
        yield Mf(standard, items.numpy(force=True).copy(), users.mean(0).numpy(force=True))


@dataclass(frozen=True, eq=False)
class Autoencoder(Factors):
    """AutoRec over users (Sedhain and others 2015), with a loss on the rated cells.

    `items` is the decoder. Its last column, the bias, meets a hidden unit that is always on.
    """

    encoder: Array  # (items, hidden)
    hidden_bias: Array

    def embed(self, histories: CsrMatrix) -> Array:
        sums = MatrixOps().row_sums(histories, _inputs(histories)[:, None], self.encoder[:, None])
        return np.column_stack([np.tanh(sums + self.hidden_bias), np.ones(histories.n_rows)])


def _inputs(rows: CsrMatrix) -> Array:
    """The ratings, scaled so that long and short rows drive the hidden units alike."""
    return rows.values * np.repeat(_GAIN.of(rows.lengths), rows.lengths)


def learn_autoencoder(inputs: CsrMatrix, seed: int, device: str) -> Iterator[Autoencoder]:
    """Yield the autoencoder of `inputs` after each epoch, without end."""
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
    optimiser = torch.optim.Adam(groups, _AUTOENCODER_LR, fused=True)
    while True:
        for rows in torch.randperm(rated.n_rows, generator=generator).split(_AUTOENCODER_BATCH):
            batch = rated.take(rows.numpy())
            cells = tuple(torch.tensor(at, device=device) for at in (batch.rows, batch.indices))
            values = torch.tensor(batch.values, device=device)
            visible = torch.zeros(batch.n_rows, batch.n_columns, device=device)
            visible[cells] = torch.tensor(_inputs(batch), device=device)
            outputs = torch.tanh(visible @ encoder + hidden_bias) @ decoder.T + item_bias
            optimiser.zero_grad()
            ((outputs[cells] - values).square().sum() / _AUTOENCODER_BATCH).backward()
            optimiser.step()
        learned = torch.column_stack([decoder, item_bias]), encoder, hidden_bias
        yield Autoencoder(standard, *(tensor.numpy(force=True).copy() for tensor in learned))
