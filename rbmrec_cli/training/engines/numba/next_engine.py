"""The next RBM on the CPU: its arrays, and the calls into the kernels."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.csr import Array, offsets
from rbmrec_cli.data.ordering import hashed
from rbmrec_cli.model.periods import DECAYS, OFFSET
from rbmrec_cli.model.problem import Adagrad, NextCases, Tensors
from rbmrec_cli.training.engines.numba import next_chain, next_rows
from rbmrec_cli.training.engines.numba.jit import padded_copy, shares, whole, zeros
from rbmrec_cli.training.engines.numba.linear import TILE
from rbmrec_cli.training.engines.numba.side_by_side import between_batches
from rbmrec_cli.training.engines.numba.simd import f32

_TABLES = ("own", "u", "t")
_GROUPS, _LEAST_GROUP = 8, 128  # a batch's cases are shared among the threads in groups


class Batch(NamedTuple):
    starts: Array  # (users + 1,) into `entries`
    entries: Array
    candidates: Array
    seed: int  # picks the items whose own weights are dropped


class Statistics(NamedTuple):
    """For each tensor, the rows that a batch touches and their statistics."""

    tensors: dict[str, tuple[Array, Array]]
    error: Array  # (1,) Σ (1 − q) of the true items

    @classmethod
    def joined(cls, parts: Sequence["Statistics"]) -> "Statistics":
        def summed(name: str) -> tuple[Array, Array]:
            rows, values = map(np.concatenate, zip(*(p.tensors[name] for p in parts), strict=True))
            distinct, places = np.unique(rows, return_inverse=True)
            sums = np.zeros((len(distinct), *values.shape[1:]), np.float32)
            np.add.at(sums, places, values)
            return distinct, sums

        error = np.sum([part.error for part in parts], 0)
        return cls({name: summed(name) for name in parts[0].tensors}, error)


class CpuNextEngine:
    def __init__(self, cases: NextCases, rule: Adagrad, weights: Tensors) -> None:
        self.cases, self.rule, self._hidden = cases, rule, len(cases.decays)
        self._weights = {
            name: padded_copy(array, TILE) if name in _TABLES else np.array(array)
            for name, array in weights.items()
        }
        features = cases.item_features
        self._x = (
            np.array(features.indptr),
            features.indices.astype("u4"),
            np.array(features.values[:, None]),
        )
        counts = cases.period_counts
        self._counts = np.array(counts.indptr), np.array(counts.indices), np.array(counts.values)
        self._slots = np.zeros(cases.rows.n_columns, np.int64)
        self._feature_places = np.zeros(features.n_columns, np.int64)
        self._key, self._memory, self._table = np.uint64(0), zeros(0), zeros(0)
        self._compile()

    def batches(self, batches: Sequence[Array], key: int, length: float = 1.0) -> Iterator[Batch]:
        cases, rows, rng = self.cases, self.cases.rows, np.random.default_rng(key)
        self._key, order = np.uint64(key), cases.shuffled(rng)
        for users, candidates in zip(batches, cases.candidates(len(batches), rng), strict=True):
            between_batches()
            entries = order[rows.positions(users)]
            yield Batch(offsets(rows.lengths[users]), entries, candidates, int(rng.integers(2**62)))

    def chain(self, batch: Batch, k: int) -> Statistics:
        cases, weights, (starts, entries, candidates, seed) = self.cases, self._weights, batch
        items = cases.rows.indices[entries]
        touched, slots, count = self._slotted(candidates, items)
        dice = hashed(touched, seed=seed).view(np.uint64) / 2.0**64
        is_new = (dice < cases.own_dropout) & (cases.item_features.lengths[touched] > 0)
        kept, b = (~is_new).astype(f32), weights["b"][touched]
        w, of_rows, of_u = zeros(3, len(touched), self._hidden, multiple=TILE)
        scales, length = np.empty(len(touched), f32), f32(cases.length)
        next_rows.compose(touched, kept, weights["own"], weights["t"], *self._x, length, w, scales)

        bias_logits = np.full((1, count), next_chain.RULED_OUT, f32)
        bias_logits[0, : len(candidates)] = b[: len(candidates)] - np.log(
            cases.inclusion[candidates]
        )
        places = np.flatnonzero(cases.importance[entries])  # the others are history alone
        learnt, own_slots = entries[places], slots[places]
        logs, own_logs = self._logs(candidates, count), cases.own_logs[learnt]
        own_biases = b[own_slots] + np.einsum("nm,m->n", own_logs, weights["alpha"])
        units = padded_copy(np.array([weights["c"], weights["g"], cases.decays]), TILE)
        groups = _GROUPS if len(places) > _GROUPS * _LEAST_GROUP else 2
        of_w, arrays = self._arrays(len(entries), groups * count, w.shape[1])
        (inputs, past, norms, drives, targets), misses = arrays, np.empty(len(places), f32)
        sums, by_group = zeros(2 * (len(starts) - 1), w.shape[1]), zeros(groups, count)
        of_logs = np.zeros((groups, len(DECAYS)), f32)
        users = shares(starts), starts
        firsts = places if cases.repeats else starts[:-1].repeat(np.diff(starts))[places]
        next_chain.condition(
            *users, entries, items, slots, cases.rows.values[entries], w, weights["u"], units,
            f32(cases.dropout), f32(cases.input_dropout), self._key, inputs, past, norms, drives,
        )  # fmt: skip
        changes = drives if len(places) == len(entries) else drives[places]
        next_chain.run_chains(
            slots, firsts, places, own_slots, cases.importance[learnt], w, own_biases,
            padded_copy(w[:count].T), bias_logits, logs, weights["alpha"], cases.periods[learnt],
            f32(cases.damping), k, changes, targets, misses, of_logs, of_w, by_group,
        )  # fmt: skip
        if changes is not drives:
            drives[:], drives[places] = 0, changes
        next_chain.flow_back(*users, units, past, norms, drives, inputs, sums)
        next_rows.collect(
            count, own_slots, targets, slots, inputs, of_w, w, scales, length, of_rows, of_u
        )

        of_b = np.bincount(own_slots, misses, len(touched)).astype(f32)
        of_b[:count] += by_group.sum(0)
        if len(candidates) < count:  # without the padding
            real = np.r_[: len(candidates), count : len(touched)]
            touched, is_new = touched[real], is_new[real]
            of_rows, of_u, of_b = of_rows[real], of_u[real], of_b[real]
        of_alpha = np.einsum("n,nm->m", misses, own_logs) + of_logs.sum(0)
        every = np.arange(self._hidden)
        tensors = {
            "own": (touched[~is_new], of_rows[~is_new]) if is_new.any() else (touched, of_rows),
            "u": (touched, of_u),
            "t": self._of_features(touched, of_rows),
            "b": (touched, of_b),
            "c": (every, sums[0::2, : self._hidden].sum(0)),
            "g": (every, sums[1::2, : self._hidden].sum(0)),
            "alpha": (np.arange(len(DECAYS)), of_alpha),
        }
        return Statistics(tensors, misses.sum(keepdims=True, dtype=float))

    def update(self, statistics: Statistics) -> None:
        retention, epsilon = f32(self.rule.retention), f32(self.rule.epsilon)
        for name, lr in self.rule.learning_rates.items():
            rows, values = statistics.tensors[name]
            table, squares = self._weights[name], self._weights[f"{name}_squares"]
            if name in _TABLES:
                rule = f32(lr), retention, epsilon
                next_rows.adagrad(table, squares, rows, values, self._hidden, *rule)
            else:
                squares[rows] = retention * squares[rows] + values**2
                table[rows] += lr * values / np.sqrt(squares[rows] + epsilon)

    def weights(self) -> Tensors:
        return {
            name: (array[:, : self._hidden] if name in _TABLES else array).copy()
            for name, array in self._weights.items()
        }

    def velocity(self) -> None:
        return None

    def _compile(self) -> None:
        """A step that moves nothing, so that no epoch is charged for compiling."""
        none = np.empty(0, np.int64)
        found = self.chain(Batch(offsets(none), none, none, 0), 1)
        rows, values = found.tensors["u"]
        table, squares = self._weights["u"], self._weights["u_squares"]
        next_rows.adagrad(table, squares, rows, values, self._hidden, f32(0), f32(1), f32(1))

    def _slotted(self, candidates: Array, items: Array) -> tuple[Array, Array, int]:
        """The candidates, padded to whole tiles, and then the other items; where each of `items`
        stands among them; and where the padding ends."""
        slots, count = self._slots, whole(len(candidates), TILE)
        slots[items] = -1
        slots[candidates] = np.arange(len(candidates))
        others = np.sort(items[slots[items] < 0])
        others = others[np.diff(others, prepend=-1) > 0]  # several times quicker than np.unique
        slots[others] = count + np.arange(len(others))
        return np.concatenate([np.resize(candidates, count), others]), slots[items], count

    def _logs(self, candidates: Array, count: int) -> Array:
        """(P · M, C): the candidates' log recent counts before each period."""
        shape = self.cases.period_counts.n_columns * len(DECAYS), count
        if self._table.shape != shape:
            self._table = zeros(*shape)
        next_rows.running_counts(candidates, *self._counts, DECAYS, f32(OFFSET), self._table)
        return np.log(self._table, out=self._table)

    def _arrays(self, cases: int, rows: int, width: int) -> tuple[Array, Array]:
        """Room for (rows, H) and (5, B, H), which is reused: fresh pages would cost as much."""
        sizes = rows * width, 5 * cases * width
        if len(self._memory) < sum(sizes):
            self._memory = zeros(sum(sizes) * 5 // 4)
        first, rest = self._memory[: sizes[0]], self._memory[sizes[0] : sum(sizes)]
        return first.reshape(rows, width), rest.reshape(5, cases, width)

    def _of_features(self, touched: Array, of_rows: Array) -> tuple[Array, Array]:
        x = self.cases.item_features
        if not x.size:
            return touched[:0], of_rows[:0]
        places, features = self._feature_places, x.indices[x.positions(touched)]
        places[features] = every = np.arange(len(features))
        features = features[places[features] == every].astype(np.int64)  # each once
        places[features] = every[: len(features)]
        sums = np.empty((len(features), of_rows.shape[1]), f32)
        next_rows.share_among_features(touched, of_rows, *self._x, places, sums)
        return features, sums
