from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from rbmrec_cli.data.dataset import Part
from rbmrec_cli.scoring.evaluator import Evaluator
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.scoring.torch_products import TorchProducts
from rbmrec_cli.training import torch_engine
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.trainer import Trainer, train


@pytest.mark.parametrize("momentum", [0.0, 0.8])
@pytest.mark.parametrize("member", ["users", "items", "choice"])
def test_the_lazy_update_equals_the_dense_one(club, member, momentum):
    """Batches of three rows leave most columns untouched for many steps."""
    settings = {"momentum": momentum, "sampled_items": 10}
    config = Config.of(members=[member], hidden=10, batch_size=3, **settings)
    learner = Trainer(club, config, Backend()).learners[member]
    lazy, problem, start = learner.engine, learner.problem, learner.progress.weights
    dense = Backend("torch").start(problem.cases, problem.rule, start, None)
    rows = np.flatnonzero(problem.cases.rows.lengths)[:60]
    for batch in lazy.batches(np.split(rows, 20), key=1):
        found = lazy.chain(batch, 1)
        lazy.update(found)
        w, b, ends = np.zeros_like(start["w"]), np.zeros_like(start["b"]), found.ends[:, :10]
        np.add.at(w, found.columns, found.factors[:, :, None] * ends[found.sources, None])
        np.add.at(b, (found.columns, found.levels), found.factors[:, -1])
        c = (ends[0::2] - ends[1::2]).sum(0)
        dense.update(torch_engine.Statistics(*map(torch.tensor, (w, b, c, 0))))
    for name, ours in lazy.weights().items():
        assert ours == pytest.approx(dense.weights()[name], abs=1e-5)
        assert abs(ours - start[name]).max() > 1e-4


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_pytorch_learns_as_well_as_the_kernels_and_scores_the_same(club, device):
    config = Config.of(hidden=32, epochs=12)
    ours, theirs = train(club, config), train(club, config, Backend("torch", device))
    assert theirs.metrics["rmse"] == pytest.approx(ours.metrics["rmse"], abs=0.015)
    assert theirs.metrics["ndcg@10"] == pytest.approx(ours.metrics["ndcg@10"], rel=0.12)
    evaluator = Evaluator.of(club, Part.TEST)
    here, there = (
        evaluator.evaluate(theirs.model.scorer(club, Part.TEST, products)).metrics
        for products in (Products(), TorchProducts(device))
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


def test_nothing_waits_for_the_device_or_is_sent_to_it_per_batch(club):
    waits = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "lift_fresh"}

    class Count(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            calls[function.overloadpacket.__name__] += 1
            return function(*args, **kwargs or {})

    counts = []
    for batch_size in (200, 20):
        trainer, calls = (
            Trainer(club, Config.of(hidden=8, batch_size=batch_size), Backend("torch")),
            Counter(),
        )
        with Count():
            for learner in trainer.learners.values():
                learner.learn(2)
        counts.append(calls)
    assert counts[1]["sigmoid"] > 5 * counts[0]["sigmoid"]
    assert {n: counts[0][n] for n in waits} == {n: counts[1][n] for n in waits}
    assert counts[0]["_local_scalar_dense"] == 3  # each member's loss, once an epoch
