"""What the PyTorch engines cost, counted on CPU tensors, and how they behave on a real card."""

import gc
import weakref
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.units import Units
from rbmrec_cli.training import continuing, defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.engines.torch.device import OnDevice
from rbmrec_cli.training.engines.torch.matrix_ops import TorchMatrixOps

USERS, ENTRIES = 400, 8000
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
every_member = pytest.mark.parametrize("member", list(KINDS))


class Meter(TorchDispatchMode):
    """Operations, the numbers computed, the peak of new tensors' bytes, and the host's waits."""

    def __init__(self):
        super().__init__()
        self.numbers, self.bytes, self.peak, self.waits = 0, 0, 0, Counter()
        self.operations = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result, name = function(*args, **kwargs or {}), function.overloadpacket.__name__
        self.operations += not function.is_view
        if self._waits(function, name, args, kwargs or {}):
            self.waits[name] += 1
        if name.startswith("_embedding_bag"):
            self.numbers += len(args[1]) * args[0].shape[1]
        elif name in ("index_copy_", "index_put_", "index_fill_"):
            self.numbers += max(it.numel() for it in tensors(args[1:]))
        elif not function.is_view:
            self.numbers += sum(it.numel() for it in tensors(result))
        if not function.is_view and not function._schema.is_mutable:
            for storage in (it.untyped_storage() for it in tensors(result)):
                self._allocate(storage.nbytes())
                weakref.finalize(storage, self._allocate, -storage.nbytes())
        return result

    def _allocate(self, count):
        self.bytes += count
        self.peak = max(self.peak, self.bytes)

    @staticmethod
    def _waits(function, name, args, kwargs):
        """For a value, for a size that depends on values, or for a copy to the device."""
        if name in ("index", "index_put", "index_put_"):
            return any(it.dtype == torch.bool for it in tensors(args[1]))
        tags = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        return name == "lift_fresh" or (tags & {*function.tags} and "output_size" not in kwargs)


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def learner(member, items=1000, device="cpu"):
    """The same entries in a catalogue of `items`, each with three features of its own."""
    events = CsrMatrix.from_coo(*synthetic(USERS, 1000, ENTRIES), (USERS, items))
    owners, scale = np.arange(3 * items) // 3, Scale.of(events.values)
    tags = np.arange(3 * items) % items
    features = CsrMatrix.from_coo(owners, tags, np.ones(len(tags)), (items, items))
    units = Units.fit(events.values, scale, "ordinal", 1, tilt=True)
    inputs = Observed(events, features, scale, units, ordered=True)
    rows = np.count_nonzero(events.column_counts) if KINDS[member].rows == "items" else USERS
    size = -(-int(rows) // 4)
    config = Config.of(members=[member], hidden=32, batch_size=size, sampled_items=200)
    settings, _ = defaults.resolve(config, inputs)
    return continuing.learner(
        member, KINDS[member].problem(inputs, settings), 0, Backend("torch", device)
    )


def epoch(own, length=1.0):
    rows = np.flatnonzero(own.problem.cases.rows.lengths)
    return own.engine.batches(np.array_split(rows, 4), 1, length)


def loaded_dice(self, *shape):
    return torch.full(shape, 0.4)


def learn(own, batches, k=1):
    for batch in batches:
        own.engine.step(batch, k)


def test_the_meter_sees_what_it_is_for():
    x = torch.arange(1000.0)
    with Meter() as meter:
        assert len((x + 1 + 1 + 1)[:5]) == 5
    assert (meter.numbers, meter.peak, meter.bytes, meter.waits) == (3000, 8000, 0, {})
    assert meter.operations == 3
    for wait in (x[0].item, x.nonzero, x.unique, lambda: x[x > 1], lambda: torch.tensor([1])):
        with Meter() as meter:
            wait()
        assert meter.waits


@every_member
def test_ten_times_the_catalogue_takes_under_twice_the_products_and_memory(member):
    costs = []
    for items in (1000, 10_000):
        own = learner(member, items)
        with FlopCounterMode(display=False) as ops, Meter() as meter:
            learn(own, epoch(own))
        costs.append([ops.get_total_flops(), meter.peak])
    assert (np.array(costs[1]) < 2 * np.array(costs[0])).all()


@pytest.mark.parametrize(
    ("members", "most"), [(["users", "items", "choice"], 6500), (["next"], 30_000)]
)
def test_the_operations_of_an_epoch_on_a_million_ratings(members, most):
    """A fifth of what sparse steps take at the CPU's batch size, on the shape of MovieLens 1M."""
    shape = 6040, 3700
    events = CsrMatrix.from_coo(*synthetic(*shape, 850_000), shape)
    units = Units.fit(events.values, scale := Scale.of(events.values), "ordinal", 1, tilt=True)
    observed, total = Observed(events, None, scale, units, ordered=True), 0
    config = Config.of(members=members, hidden=4, sampled_items=8)
    settings, _ = defaults.resolve(config, observed, gpu=True)
    for member in members:
        own = continuing.learner(
            member, KINDS[member].problem(observed, settings), 0, Backend("torch")
        )
        rows, size = np.flatnonzero(own.problem.cases.rows.lengths), own.problem.batch_size
        with Meter() as layout:
            batch = next(own.engine.batches([rows[:size]], 1))
        with Meter() as step:
            own.engine.step(batch, 1)
        total += layout.operations + -(-len(rows) // size) * step.operations
    assert total < most


@every_member
def test_a_step_is_one_graph_for_every_batch_and_epoch(member, monkeypatch):
    """Traced whole and never again, it moves the weights as it does when it is run as written."""
    monkeypatch.setattr(OnDevice, "uniform", loaded_dice)  # tracing takes no generator
    traced, plain = learner(member), learner(member)
    torch.compiler.reset()
    step = torch.compile(traced.engine.step, fullgraph=True, dynamic=False, backend="eager")
    with torch._dynamo.config.patch(error_on_recompile=True, trace_autograd_ops=True):
        for length in (1.0, 0.5):
            for batch in epoch(traced, length):
                step(batch, 1)
            learn(plain, epoch(plain, length))
    for name, weights in plain.engine.weights().items():
        np.testing.assert_allclose(traced.engine.weights()[name], weights, atol=1e-6)


@pytest.mark.gpu
@every_member
def test_a_replayed_graph_learns_exactly_what_the_steps_do(member):
    replayed, plain = learner(member, device="cuda"), learner(member, device="cuda")
    for length, k in [(1.0, 1), (0.5, 1), (0.5, 2)]:
        replayed.engine.epoch(epoch(replayed, length), k)
        learn(plain, epoch(plain, length), k)
    assert len(replayed.engine._graphs) == 2
    for name, weights in plain.engine.weights().items():
        assert np.array_equal(replayed.engine.weights()[name], weights)


@every_member
def test_an_epoch_that_is_laid_out_in_parts_learns_the_same(member, monkeypatch):
    monkeypatch.setattr(OnDevice, "uniform", loaded_dice)
    (whole := learner(member)).learn(1)
    monkeypatch.setattr("rbmrec_cli.training.engines.torch.steps._PLANNED_ENTRIES", 100)
    (parted := learner(member)).learn(1)
    for name, weights in whole.progress.weights.items():
        np.testing.assert_allclose(parted.progress.weights[name], weights, atol=1e-3, rtol=1e-3)


@every_member
def test_no_batch_waits_for_the_device_or_sends_to_it(member):
    own = learner(member)
    learn(own, [next(batches := epoch(own))])  # with the first comes the plan of them all
    with Meter() as meter:
        learn(own, batches, k=2)
    assert meter.numbers > ENTRIES
    assert not meter.waits


@pytest.mark.gpu
@every_member
def test_cuda_itself_reports_no_wait(member):
    own = learner(member, device="cuda")
    learn(own, [next(batches := epoch(own))])
    torch.cuda.set_sync_debug_mode("error")
    try:
        learn(own, batches, k=2)
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("device", DEVICES)
@every_member
def test_a_seed_gives_the_same_weights(member, device):
    torch.set_num_threads(2)  # on which atomic additions would differ
    runs = learner(member, device=device), learner(member, device=device)
    start = runs[0].progress.weights
    for run in runs:
        run.learn(1)
    for name, weights in runs[0].progress.weights.items():
        assert np.array_equal(weights, runs[1].progress.weights[name])
        assert not np.array_equal(weights, start[name])


@pytest.mark.gpu
@every_member
def test_a_card_learns_as_cpu_tensors_do(member):
    here, there = learner(member), learner(member, device="cuda")
    for _ in range(5):
        here.learn(1)
        there.learn(1)
    assert there.progress.loss == pytest.approx(here.progress.loss, rel=0.05)


@every_member
def test_no_tensor_is_made_on_the_default_device(member):
    """One that is made without `device=` lands on "meta", and has no values to learn from."""
    with torch.device("meta"):
        (own := learner(member)).learn(1)
    (usual := learner(member)).learn(1)
    assert own.progress.loss == usual.progress.loss


@every_member
def test_an_engine_is_freed_without_the_cycle_collector(member):
    gc.disable()
    try:
        with Meter() as meter:
            own = learner(member)
            learn(own, [next(epoch(own))])
            held, engine = meter.bytes, weakref.ref(own.engine)
            del own
        assert held
        assert (engine(), meter.bytes) == (None, 0)
    finally:
        gc.enable()


@every_member
@pytest.mark.parametrize("rows", [1, 40])
def test_the_shares_of_a_batch_add_up_to_it(member, rows, monkeypatch):
    """As under torchrun, where a share may be empty. The dice are fixed, to compare sums."""
    own = learner(member)
    batch = np.argsort(-own.problem.cases.rows.lengths)[:rows]
    monkeypatch.setattr(OnDevice, "uniform", loaded_dice)
    whole, *parts = (
        own.engine.chain(next(own.engine.batches([batch], 1, 1.0, share)), 1)
        for share in (slice(0, None), slice(0, None, 2), slice(1, None, 2))
    )
    for part in parts:
        torch.testing.assert_close(part.rows, whole.rows)
        assert all(it.is_contiguous() for it in part.sums.values())  # as `all_reduce` needs
    added = {name: parts[0].sums[name] + parts[1].sums[name] for name in whole.sums}
    torch.testing.assert_close(added, whole.sums, atol=1e-3, rtol=1e-3)
    assert whole.sums["c"].any()


def test_scoring_gathers_a_bounded_number_of_rows_at_once(monkeypatch):
    monkeypatch.setattr("rbmrec_cli.training.engines.torch.matrix_ops._CELLS", 1 << 14)
    table, items = np.ones((200, 1, 64), np.float32), np.arange(20_000) % 200
    pairs = CsrMatrix.from_coo(np.arange(20_000) // 200, items, items, (100, 200))
    with Meter() as meter:
        assert (TorchMatrixOps("cpu").pair_dots(pairs, table[:100], table, 1) == 64).all()
    assert meter.peak < table[items].nbytes / 4


def test_scoring_sends_a_table_once_and_lets_it_go_with_the_model():
    ops, table = TorchMatrixOps("cpu"), np.ones((5000, 1, 16), np.float32)
    one = CsrMatrix.from_coo(np.array([0]), np.array([7]), np.ones(1), (1, len(table)))
    with Meter() as meter:
        ops.row_sums(one, one.values[:, None], table)
        for _ in range(3):
            ops.pair_dots(one, table[:1], table[:, 0][:, None], 1)
            ops.best(table[0], table[:, 0], np.zeros(len(table), "f4"), [one], 3)
        assert meter.numbers < 1.5 * table.size
        assert meter.bytes == table.nbytes
        del table
        assert meter.bytes == 0
