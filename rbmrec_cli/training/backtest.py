"""Earlier held-out windows, for a re-ranker that one validation part gives too few examples.

The model has learnt those windows, so it cannot be judged on them. A quick copy of it learns the
log up to the first, and then goes through them in turn: it is judged on each, and then learns it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model, ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.reranker import Reranker
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.continuing import continued, learner, newest

# Tuned on the earlier cuts of MovieTweetings, Amazon Music and Online Retail.
_WINDOWS, _SHARE = 4, 0.055  # each is this share of the training part
_EPOCH_SHARE = 0.4  # of the model's own epochs, before the first window
_SAMPLED_ITEMS = 128  # by the next RBM, which learns ...
_FIRST_SHARE, _LATER_SHARE = 0.5, 0.3  # ... this much of a long log, at first and for each window


class Window(NamedTuple):
    observed: Observed  # all that came before it
    scorer: ModelScorer  # which has learnt just that
    evaluator: Evaluator


def backtest(
    model: Model, dataset: Dataset, config: Config, epochs: Mapping[str, int], backend: Backend
) -> Iterator[Window]:
    """Yield the last windows of the training part. A short run, or another split, has none.

    Args:
        model: Gives the kinds of members, the terms and the blend, but no weights.
        dataset: Only its training part is read.
        config: The settings that the model was trained with.
        epochs: How many epochs each of its members had.
        backend: Where to train.
    """
    times, ops = dataset.ratings.times, backend.ops()
    if times is None or dataset.split_method != "time" or config.epochs or config.effort < 1:
        return
    is_held_out, shares = dataset.parts > Part.TRAIN, 1 - _SHARE * np.arange(_WINDOWS, 0, -1)
    starts = np.unique(np.quantile(times[~is_held_out], shares, method="lower"))
    sampled = min(config.next_sampled_items, _SAMPLED_ITEMS)
    config = replace(config, next_sampled_items=sampled, final_epochs=1)
    epochs = {name: max(1, round(_EPOCH_SHARE * epochs[name])) for name in model.members}
    model, learnt_up_to = replace(model, reranker=Reranker(), tested=None), None

    def afresh(name: str) -> Member:
        kind = type(model.members[name])
        problem = newest(kind.problem(observed, config), observed, _FIRST_SHARE)
        own = learner(name, problem, config.seed, backend)
        for _ in range(epochs[name]):
            own.learn(config.k)
        return kind(own.progress.average, own.problem.constants)

    for start, end in pairwise([*starts, np.inf]):
        parts = np.where(is_held_out | (times > end), Part.TEST, times > start).astype(np.uint8)
        window = replace(dataset, parts=parts)
        observed = model.observed(window, Part.VALID)
        if Part.VALID not in parts or any(it.obstacle(observed) for it in model.members.values()):
            continue
        if learnt_up_to is None:
            model = replace(model, members=backend.each(model.members, afresh))
            model = model.with_new_items(observed, ops)
        else:
            unlearnt = times[parts == Part.TRAIN] > learnt_up_to
            observed = replace(observed, unlearnt=unlearnt)
            model = continued(model, observed, config, config.seed, backend, epochs, _LATER_SHARE)
            epochs = {name: epoch + 1 for name, epoch in epochs.items()}
        learnt_up_to = start
        evaluator = Evaluator.of(window, Part.VALID, config.valid_users)
        yield Window(observed, model.bind(observed, ops), evaluator)
