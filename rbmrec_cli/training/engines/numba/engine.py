"""One RBM on the CPU: its arrays, and the calls into the kernels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.model.problem import NOT_STARTED, ChoiceCases, RatingCases, Sgd, Tensors
from rbmrec_cli.model.rbm import Weights
from rbmrec_cli.training.engines.numba import choice_chain, rating_chain
from rbmrec_cli.training.engines.numba.jit import arrays_of, flat, padded_copy, shares, whole, zeros
from rbmrec_cli.training.engines.numba.linear import TILE
from rbmrec_cli.training.engines.numba.side_by_side import between_batches
from rbmrec_cli.training.engines.numba.simd import f32, u32
from rbmrec_cli.training.engines.numba.update import catch_up, descend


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
        moving = moving or {}
        velocity = Weights(moving["w"], moving["b"], moving["c"]) if "w" in moving else still
        shape = cases.rows.n_rows * rule.persistent, self._hidden
        self._chains = np.full(shape, moving.get("chains", NOT_STARTED), np.uint8)
        w_velocity = padded_copy(velocity.w if rule.momentum else velocity.w[:0])
        self._velocity = Weights(w_velocity, velocity.b.copy(), velocity.c.copy())
        self._now = 0
        self._clock = np.zeros(cases.rows.n_columns, np.int32)
        self._indptr, self._columns = arrays_of(cases.rows)
        self._values = np.require(cases.rows.values[:, None], f32, ["C", "W"])
        self._places = np.zeros(cases.rows.n_columns, u32)
        self._key, self._length = np.uint64(0), 1.0
        self._own: Statistics | None = None  # the last that this engine's chains gave
        self._descend(self.chain(np.empty(0, np.int64), 1))  # so that no epoch is spent compiling

    def batches(self, batches: Sequence[Array], key: int, length: float = 1.0) -> Iterator[Array]:
        self._key, self._length = np.uint64(key), length
        for rows in batches:
            between_batches()
            yield rows
        self._catch_up(np.arange(len(self._clock), dtype=np.uint32))

    def chain(self, rows: Array, k: int) -> Statistics:
        catch_up(self._now, rows, self._indptr, self._columns, *self._state())
        ends, resumed = zeros(2 * len(rows), self._hidden), np.zeros(len(rows), np.int64)
        last, centre = ends[1::2, : self._hidden], f32(self.cases.centre)
        if self.rule.persistent:
            last[:], resumed[:] = self._chains[rows] - centre, self._chains[rows, 0] != NOT_STARTED
        if isinstance(self.cases, RatingCases):
            self._own = self._rating_chain(self.cases, rows, ends, resumed, k)
        else:
            self._own = self._choice_chain(self.cases, rows, ends, resumed, k)
        if self.rule.persistent:
            rng = np.random.default_rng([int(self._key), *rows[:1], 1])
            self._chains[rows] = rng.random(last.shape, f32) < last + centre
        return self._own

    def update(self, statistics: Statistics) -> None:
        if statistics is not self._own:  # but has the columns of other processes too
            self._catch_up(statistics.columns)
        self._descend(statistics)
        self._now += 1
        c, velocity, ends = self._weights.c, self._velocity.c, statistics.ends[:, : self._hidden]
        velocity *= self.rule.momentum
        velocity += self._length * self.rule.hidden_learning_rate * (ends[0::2] - ends[1::2]).sum(0)
        c += velocity

    def weights(self) -> Tensors:
        return self._unpadded(self._weights)

    def velocity(self) -> Tensors | None:
        kept = self._unpadded(self._velocity) if self.rule.momentum else {}
        return (kept | {"chains": self._chains.copy()} if self.rule.persistent else kept) or None

    def _unpadded(self, live: Weights) -> Tensors:
        return {"w": live.w[:, :, : self._hidden].copy(), "b": live.b.copy(), "c": live.c.copy()}

    def _rating_chain(
        self, cases: RatingCases, rows: Array, ends: Array, resumed: Array, k: int
    ) -> Statistics:
        (w, b, c), units, lengths = self._weights, cases.units, cases.rows.lengths[rows]
        starts, count = offsets(lengths), 2 * lengths.sum()
        columns, sources, levels = np.empty(count, u32), np.empty(count, u32), np.empty(count, "u1")
        factors, errors = np.empty((count, w.shape[1]), f32), np.empty(len(rows))
        rating_chain.run_chains(
            shares(starts), rows, starts, whole(int(lengths.max(initial=0))), self._indptr,
            self._columns, cases.priors, cases.levels, columns, sources, levels, factors, ends,
            resumed, errors, cases.points, cases.gains, flat(w), b, c, units.phi, units.psi,
            units.log_prior, f32(cases.centre), k, self._key,
        )  # fmt: skip
        return Statistics(ends, columns, sources, levels, factors, errors.sum(keepdims=True))

    def _choice_chain(
        self, cases: ChoiceCases, rows: Array, ends: Array, resumed: Array, k: int
    ) -> Statistics:
        (w, b, c), starts = self._weights, offsets(cases.rows.lengths[rows])
        dice = np.random.default_rng([int(self._key), *rows[:1]]).random(len(b), f32)
        active = np.flatnonzero(dice < cases.inclusion).astype(u32)
        self._catch_up(active)
        self._places[active] = np.arange(len(active))
        sampled = padded_copy(np.array([b[active, 0], 1 / cases.inclusion[active]]), TILE)

        bounds = shares(np.arange(len(rows) + 1))
        room = bounds * (len(active) + 1) + 2 * starts[bounds]  # for all that could turn on
        columns, sources = np.empty(room[-1], u32), np.empty(room[-1], u32)
        factors, cursors = np.empty((room[-1], 1), f32), room[:-1].copy()
        errors = np.empty(len(rows))
        choice_chain.run_chains(
            bounds, rows, self._indptr, self._columns, self._values, active, self._places, sampled,
            cases.inclusion, cursors, columns, sources, factors, ends, resumed, errors, cases.gains,
            flat(w), b, c, f32(cases.centre), cases.shift_rounds, k, self._key,
        )  # fmt: skip
        columns, sources, factors = (
            np.concatenate([array[start:stop] for start, stop in zip(room, cursors, strict=False)])
            for array in (columns, sources, factors)
        )
        levels = np.zeros(len(columns), np.uint8)
        return Statistics(ends, columns, sources, levels, factors, errors.sum(keepdims=True))

    def _descend(self, statistics: Statistics) -> None:
        ends, columns, sources, levels, factors, _ = statistics
        descend(columns, sources, levels, factors, ends, *self._state())

    def _catch_up(self, columns: Array) -> None:
        one_row = np.zeros(1, np.int64), np.array([0, len(columns)])
        catch_up(self._now, *one_row, columns, *self._state())

    def _state(self) -> tuple[Any, ...]:
        """What both kernels of the update end with."""
        weights, velocity, rule = self._weights, self._velocity, self.rule
        return (
            flat(weights.w), flat(velocity.w), weights.b, velocity.b, self._clock,
            rule.learning_rates,
            self._length * rule.lr_scale, rule.decay, f32(rule.momentum),
        )  # fmt: skip
