"""rbmrec's rankers and counting terms, apart or beside another ranker, with new weights."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from benchmarks.bench import Bench
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import Evaluator
from rbmrec_cli.model.model import ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.terms import TERMS
from rbmrec_cli.model.terms.base import RankingTerm
from rbmrec_cli.training.fit_blend import default_ranking
from rbmrec_cli.training.fit_ranking import fit_ranking

Scorers = dict[Part, ModelScorer]  # for validation and for the test


def with_every_term(bench: Bench, data: str) -> Scorers:
    """The default model. A term that was idle beside its RBMs may be of use without them."""
    run, dataset, scorers = bench.train(data), bench.dataset(data), {}
    made = {name: kind.of(Observed.of(dataset, Part.VALID)) for name, kind in TERMS.items()}
    for part in (Part.VALID, Part.TEST):
        scorer, inputs = bench.scorer(run, part), Observed.of(dataset, part)
        terms = {name: it.bind(inputs, scorer.ops) for name, it in made.items() if it}
        scorers[part] = replace(scorer, model=replace(scorer.model, terms=terms))
    return scorers


def refitted(
    scorers: Scorers,
    valid: Evaluator,
    rankers: Sequence[str],
    terms: Sequence[str],
    other: Mapping[Part, RankingTerm] | None = None,
) -> Scorers:
    """With only those of the model's parts, and any `other` term."""
    model = scorers[Part.VALID].model
    ranking = default_ranking(rankers, terms, model.scale)
    if other:
        ranking[other[Part.VALID].name] = 1.0
        scorers = {part: _with_term(own, other[part]) for part, own in scorers.items()}
    first = replace(model.blend, ranking=ranking, repeat_ranking=None)
    blend = fit_ranking(scorers[Part.VALID].with_blend(first), valid)
    return {part: own.with_blend(blend) for part, own in scorers.items()}


def _with_term(scorer: ModelScorer, term: RankingTerm) -> ModelScorer:
    terms = scorer.model.terms | {term.name: term}
    return replace(scorer, model=replace(scorer.model, terms=terms))
