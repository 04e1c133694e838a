"""rbmrec's RBMs and its counts, apart or beside another ranker, with the blend fitted again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from benchmarks.bench import Bench
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.reranker import Reranker
from rbmrec_cli.model.terms import TERMS
from rbmrec_cli.model.terms.base import RankingTerm
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.backtest import Window, backtest
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.fit_blend import default_ranking
from rbmrec_cli.training.fit_ranking import fit_ranking
from rbmrec_cli.training.fit_reranker import examples, fit_reranker

Stage = Window | Part | None  # what a scorer has learnt all before. None is the end of the data
Scorers = dict[Stage, ModelScorer]
_PARTS = (Part.VALID, Part.TEST, None)


def observed_at(dataset: Dataset, stage: Stage) -> Observed:
    return stage.observed if isinstance(stage, Window) else Observed.of(dataset, stage)


@lru_cache(maxsize=1)
def with_every_term(bench: Bench, data: str) -> Scorers:
    """The default model. A term that was idle beside its RBMs may be of use without them."""
    run, dataset = bench.train(data), bench.dataset(data)
    scorers: Scorers = {stage: bench.scorer(run, stage) for stage in _PARTS}
    config, epochs = Config.from_json(run.report["config"]), run.report["best_epoch"]
    windows = backtest(scorers[Part.VALID].model, dataset, config, epochs, Backend())
    scorers = {window: window.scorer for window in windows} | scorers
    made = {name: kind.of(Observed.of(dataset, Part.VALID)) for name, kind in TERMS.items()}
    for stage, scorer in scorers.items():
        observed = observed_at(dataset, stage)
        terms = {name: it.bind(observed, scorer.ops) for name, it in made.items() if it}
        scorers[stage] = _with(scorer, terms=terms, reranker=None)
    return scorers


@lru_cache(maxsize=2)
def part(bench: Bench, data: str, *, rbm: bool) -> Scorers:
    """The RBMs with no term and no re-ranker, or the terms and the re-ranker with no RBM."""
    dataset, scorers = bench.dataset(data), with_every_term(bench, data)
    if rbm:
        return refitted(scorers, dataset, [])
    scorers = {stage: _with(own, members={}) for stage, own in scorers.items()}
    return reranked(refitted(scorers, dataset, [*scorers[None].model.terms]), dataset)


def refitted(
    scorers: Scorers,
    dataset: Dataset,
    terms: Sequence[str],
    others: Sequence[Mapping[Stage, RankingTerm]] = (),
) -> Scorers:
    """With only those of the model's `terms`, or with `others` in the place of its rankers."""
    model = scorers[Part.VALID].model
    ranking = default_ranking([] if others else [*model.rankers], terms, model.scale)
    for other in others:
        ranking[name := other[None].name] = 1.0
        scorers = {
            stage: _with(
                own, members=own.model.raters, terms=own.model.terms | {name: other[stage]}
            )
            for stage, own in scorers.items()
        }
    first = replace(model.blend, ranking=ranking, repeat_ranking=None)
    valid = Evaluator.of(dataset, Part.VALID, Config.valid_users)
    blend = fit_ranking(scorers[Part.VALID].with_blend(first), valid)
    return {stage: own.with_blend(blend) for stage, own in scorers.items()}


def reranked(scorers: Scorers, dataset: Dataset) -> Scorers:
    """With a re-ranker at each stage, fitted on all that was held out before, as `train` does."""
    found, held_out = {}, []
    for stage, scorer in scorers.items():
        fitted = stage in (Part.TEST, None) and fit_reranker(held_out, 0)
        reranker = (fitted or Reranker()).bind(observed_at(dataset, stage))
        found[stage] = own = _with(scorer, reranker=reranker)
        if isinstance(stage, Window):
            held_out.append(examples(own, stage.evaluator))
        elif stage is not None:
            held_out.append(examples(own, Evaluator.of(dataset, stage, Config.valid_users)))
    return found


def _with(scorer: ModelScorer, **changes: object) -> ModelScorer:
    return replace(scorer, model=replace(scorer.model, **changes))
