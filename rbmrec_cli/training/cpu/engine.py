"""One RBM on the CPU: its arrays, and the calls into the kernels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.ratings import Array, offsets
from rbmrec_cli.rbm.machine import Weights
from rbmrec_cli.rbm.problem import ChoiceCases, RatingCases, Sgd, Tensors
from rbmrec_cli.training.cpu import choice_chain, rating_chain
from rbmrec_cli.training.cpu.jit import padded_copy, shares, zeros
from rbmrec_cli.training.cpu.update import advance


class Statistics(NamedTuple):
    """A batch's CD-k statistics, kept as factors: no gradient of full size is ever formed."""

    ends: Array  # (2B, H) p(h | v) − centre at the start, then the end, of each row's chain
    columns: Array  # (entries,) the visible units at both ends ...
    sources: Array  # ... the row of `ends` that each goes with ...
    levels: Array
    factors: Array  # (entries, G) ... and ψ(v0) or −ψ(vk)
    error: Array  # (1,) Σ |v0 − vk|

    @classmethod
    def joined(cls, parts: Sequence["Statistics"]) -> "Statistics":
        shifts = offsets(np.array([len(part.ends) for part in parts])).tolist()
        parts = [p._replace(sources=p.sources + n) for p, n in zip(parts, shifts, strict=False)]
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class CpuEngine:
    def __init__(
        self, cases: RatingCases | ChoiceCases, rule: Sgd, first: Tensors, moving: Tensors | None
    ) -> None:
        self.cases, self.rule, weights = cases, rule, Weights(**first)
        self._hidden = len(weights.c)
        self._weights = Weights(padded_copy(weights.w), weights.b.copy(), weights.c.copy())
        still = weights.map(lambda array: np.broadcast_to(np.float32(0), array.shape))
        velocity = Weights(**moving) if moving else still
        w_velocity = padded_copy(velocity.w if rule.momentum else velocity.w[:0])
        self._velocity = Weights(w_velocity, velocity.b.copy(), velocity.c.copy())
        self._now = 0
        self._clock = np.zeros(cases.rows.n_columns, np.int32)
        self._key, self._length = np.uint64(0), 1.0
        self.chain(np.empty(0, np.int64), 1)  # so that no epoch is charged for compiling

    def batches(self, batches: Sequence[Array], key: int, length: float = 1.0) -> Iterator[Array]:
        self._key, self._length = np.uint64(key), length
        yield from batches
        self._catch_up(np.arange(len(self._clock), dtype=np.uint32))

    def chain(self, rows: Array, k: int) -> Statistics:
        matrix = self.cases.rows
        at, starts = matrix.positions(rows), offsets(matrix.lengths[rows])
        columns = matrix.indices.take(at).view(np.uint32)
        if isinstance(self.cases, RatingCases):
            return self._rating_chain(self.cases, rows, starts, columns, k)
        return self._choice_chain(self.cases, rows, starts, at, columns, k)

    def update(self, statistics: Statistics) -> None:
        self._advance(statistics, learn=True)
        self._now += 1
        c, velocity, ends = self._weights.c, self._velocity.c, statistics.ends[:, : self._hidden]
        velocity *= self.rule.momentum
        velocity += self._length * self.rule.hidden_step * (ends[0::2] - ends[1::2]).sum(0)
        c += velocity

    def weights(self) -> Tensors:
        return self._unpadded(self._weights)

    def velocity(self) -> Tensors | None:
        return self._unpadded(self._velocity) if self.rule.momentum else None

    def _unpadded(self, live: Weights) -> Tensors:
        return {"w": live.w[:, :, : self._hidden].copy(), "b": live.b.copy(), "c": live.c.copy()}

    def _rating_chain(
        self, cases: RatingCases, rows: Array, starts: Array, columns: Array, k: int
    ) -> Statistics:
        self._catch_up(columns)
        (w, b, c), units, room = self._weights, cases.units, (2, len(columns))
        sources, levels = np.empty(room, np.uint32), np.empty(room, np.uint8)
        factors = np.empty((*room, w.shape[1]), np.float32)
        ends, errors = zeros(2 * len(rows), self._hidden), np.empty(len(rows))
        rating_chain.run_chains(
            shares(starts), rows, starts, columns, cases.rows.indptr[rows], cases.priors,
            cases.levels, sources, levels, factors, ends, errors, cases.points, cases.gains,
            _flat(w), b, c, units.phi, units.psi, units.log_prior, np.float32(cases.centre), k,
            self._key,
        )  # fmt: skip
        error = errors.sum(keepdims=True)
        return Statistics(
            ends, np.tile(columns, 2), sources.ravel(), levels.ravel(), _flat(factors), error
        )

    def _choice_chain(
        self, cases: ChoiceCases, rows: Array, starts: Array, at: Array, columns: Array, k: int
    ) -> Statistics:
        dice = np.random.default_rng([int(self._key), *rows[:1]]).random(len(self._clock), "f4")
        active = np.flatnonzero(dice < cases.inclusion).astype(np.uint32)
        self._catch_up(np.concatenate([active, columns]))
        (w, b, c), values, lengths = self._weights, cases.rows.values[at], np.diff(starts)
        room = len(rows), len(active) + lengths.max(initial=0) + 1
        on, masses = np.empty(room, np.uint32), np.empty(room, np.float32)
        counts, errors = np.empty(len(rows), np.int64), np.empty(len(rows))
        ends = zeros(2 * len(rows), self._hidden)
        choice_chain.run_chains(
            shares(np.arange(len(rows) + 1)), rows, starts, columns, values, active,
            cases.inclusion, counts, on, masses, ends, errors, cases.gains, _flat(w), b.ravel(),
            c, np.float32(cases.centre), cases.shift_rounds, k, self._key,
        )  # fmt: skip
        lit = np.repeat(np.arange(len(rows)) * room[1] - offsets(counts)[:-1], counts)
        lit += np.arange(len(lit))
        return Statistics(
            ends,
            np.concatenate([columns, on.take(lit)]),
            np.concatenate([_sources(lengths), _sources(counts) + 1]),
            np.zeros(len(columns) + len(lit), np.uint8),
            np.concatenate([values, -masses.take(lit)])[:, None],
            errors.sum(keepdims=True),
        )

    def _catch_up(self, columns: Array) -> None:
        self._advance(_NO_STATISTICS._replace(columns=columns), learn=False)

    def _advance(self, batch: Statistics, *, learn: bool) -> None:
        weights, velocity, rule = self._weights, self._velocity, self.rule
        advance(
            self._now, learn, batch.columns, batch.sources, batch.levels,
            batch.factors, batch.ends, _flat(weights.w), _flat(velocity.w), weights.b, velocity.b,
            self._clock, rule.steps, self._length * rule.lr_scale, rule.decay, float(rule.momentum),
        )  # fmt: skip


def _flat(array: Array) -> Array:
    return array.reshape(-1, array.shape[2])


def _sources(lengths: Array) -> Array:
    return np.repeat(np.arange(0, 2 * len(lengths), 2, dtype=np.uint32), lengths)


_NO_STATISTICS = Statistics(
    zeros(0, 0), np.empty(0, "u4"), np.empty(0, "u4"), np.empty(0, "u1"), zeros(0, 0), np.zeros(1)
)
