import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.synthetic import synthetic
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.engines.torch.matrix_ops import TorchMatrixOps
from rbmrec_cli.training.trainer import Trainer, train


def whole(statistics, like):
    """A batch's statistics, from either engine, as arrays of the weights' shapes."""
    sums = {name: np.zeros_like(array) for name, array in like.items()}
    if hasattr(statistics, "sums"):
        for name, part in statistics.sums.items():
            rows = statistics.rows.get(name, torch.arange(len(part)))
            is_real = rows < len(sums[name])
            sums[name][rows[is_real]] = part[is_real]
            assert not part[~is_real].any()
        return sums
    ends, columns = statistics.ends[:, : len(like["c"])], statistics.columns
    np.add.at(sums["w"], columns, statistics.factors[:, :, None] * ends[statistics.sources, None])
    np.add.at(sums["b"], (columns, statistics.levels), statistics.factors[:, -1])
    return sums | {"c": (ends[0::2] - ends[1::2]).sum(0)}


@pytest.mark.parametrize("engine", ["numba", "torch"])
@pytest.mark.parametrize(
    ("member", "momentum"), [("users", 0.0), ("users", 0.8), ("items", 0.0), ("choice", 0.0)]
)
def test_the_lazy_update_equals_the_dense_one(club, engine, member, momentum):
    """Batches of three rows leave most columns untouched for many steps."""
    settings = {"momentum": momentum, "sampled_items": 10}
    config = Config.of(members=[member], hidden=10, batch_size=3, **settings)
    learner = Trainer(club, config, Backend(engine)).learners[member]
    lazy, rule, start = learner.engine, learner.problem.rule, learner.progress.weights
    by_column = rule.learning_rates[:, None] * rule.lr_scale
    steps = {"w": by_column[:, :-1, None], "b": by_column[:, -1:], "c": rule.hidden_learning_rate}
    decay = {"w": rule.decay[:-1, None], "b": rule.decay[-1], "c": 0}
    dense, velocity = dict(start), dict.fromkeys(start, 0)
    rows = np.flatnonzero(learner.problem.cases.rows.lengths)[:36]
    for length in (1.0, 0.5):
        for batch in lazy.batches(np.split(rows, 12), 1, length):
            lazy.update(found := lazy.chain(batch, 1))
            for name, statistic in whole(found, start).items():
                change = length * steps[name] * (statistic - decay[name] * dense[name])
                velocity[name] = rule.momentum * velocity[name] + change
                dense[name] = dense[name] + velocity[name]
    for name, ours in lazy.weights().items():
        np.testing.assert_allclose(ours, dense[name], atol=1e-5)
        assert abs(ours - start[name]).max() > 1e-4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_learns_as_well_as_the_kernels_and_scores_the_same(device):
    """At the batch size of a GPU, which is twice the CPU's."""
    club = dataset_of("club", *synthetic(800, 800, 20_000), ratios=(80, 10, 10))
    config = Config.of(hidden=32, epochs=10)
    sizes = [Trainer(club, config, Backend(it)).settings.batch_size for it in ("numba", "torch")]
    assert sizes[1] >= 2 * sizes[0] - 1
    ours, theirs = train(club, config), train(club, config, Backend("torch", device))
    assert theirs.metrics["rmse"] == pytest.approx(ours.metrics["rmse"], abs=0.015)
    assert theirs.metrics["ndcg@10"] == pytest.approx(ours.metrics["ndcg@10"], rel=0.12)
    evaluator = Evaluator.of(club, Part.TEST)
    here, there = (
        evaluator.evaluate(theirs.model.scorer(club, Part.TEST, ops)).metrics
        for ops in (MatrixOps(), TorchMatrixOps(device))
    )
    assert there == pytest.approx(here, abs=1e-3)


@pytest.mark.parametrize("preset", ["default", "dense"])
def test_every_tensor_is_made_on_the_chosen_device(club, preset):
    """A tensor made without `device=` lands on "meta", where it has no values."""

    class Devices(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            seen.update([result.device.type] if isinstance(result, torch.Tensor) else [])
            return result

    seen = set()
    with torch.device("meta"), Devices():
        train(club, Config.of(preset, hidden=8, epochs=1, stack=[2]), Backend("torch"))
        assert seen == {"cpu"}
        torch.zeros(1)
    assert seen == {"cpu", "meta"}
