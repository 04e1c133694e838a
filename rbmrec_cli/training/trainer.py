"""The one trainer. Its members advance in step, and each keeps its own best epoch."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Evaluator, Metrics, Predictions
from rbmrec_cli.model.bias import Bias
from rbmrec_cli.model.members import KINDS
from rbmrec_cli.model.members.base import Member, Ranker, Rater
from rbmrec_cli.model.model import Model, ModelScorer
from rbmrec_cli.model.observed import Observed
from rbmrec_cli.model.problem import Tensors
from rbmrec_cli.model.reranker import Reranker
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.model.terms import RATING_TERMS, TERMS
from rbmrec_cli.model.units import Units
from rbmrec_cli.training import defaults, soundness
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.backtest import backtest
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.continuing import continued, learner
from rbmrec_cli.training.fit_blend import default_blend, fit_blend, fit_novelty
from rbmrec_cli.training.fit_cart import fit_cart
from rbmrec_cli.training.fit_reranker import ByRepeats, examples, fit_reranker, is_thin
from rbmrec_cli.training.learner import Learner, Progress
from rbmrec_cli.training.stacking import train_stack
from rbmrec_cli.training.validation import Validation

STORED_TOP = 50  # places kept of each validation list
_GAIN = 2e-4  # the share by which a validation loss must fall to count as still falling
_NOISE_USERS = 10  # over the users of validation: the share of a ranker's nDCG that is noise


@dataclass(frozen=True)
class Epoch:
    number: int
    k: int
    losses: dict[str, float | None]  # a member that has stopped keeps its last one
    trained: list[str]
    valid_scores: dict[str, float]  # by which each member is judged: its RMSE, or its nDCG
    valid_rmse: float | None
    valid_ndcg: float | None
    seconds: float  # training alone


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A run after a whole number of epochs. Nothing in it is ever changed."""

    epochs: tuple[Epoch, ...] = ()
    members: dict[str, Progress] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    predictions: Predictions  # on validation, before any final pass over it
    metrics: Metrics
    best_epoch: dict[str, int]
    stack_losses: dict[str, list[list[float | None]]]  # by side, layer and epoch


def train(dataset: Dataset, config: Config, backend: Backend | None = None) -> Trained:
    """Train a model on `dataset` to the end, with no checkpoints."""
    trainer = Trainer(dataset, config, backend or Backend())
    for _ in trainer.epochs():
        pass
    return trainer.finish()


class Trainer:
    def __init__(
        self, dataset: Dataset, config: Config, backend: Backend, resume: Checkpoint | None = None
    ) -> None:
        self.dataset, self.backend, self.ops = dataset, backend, backend.ops()
        self.checkpoint = resume or Checkpoint()
        self.observed = observed = _training_part(dataset, config)
        self.units, self.bias = observed.units, observed.bias
        # Whether the serving weights get final epochs of their own, on the test part.
        self._twice = observed.sequential and not config.refit and Part.TEST in dataset.parts
        self.settings, self.notes = defaults.resolve(
            config, observed, gpu=backend.engine == "torch", final_passes=1 + self._twice
        )
        if not self.checkpoint.epochs:
            self.notes += defaults.unread(config, self.settings)
        self.config = replace(config, **vars(self.settings))
        self.learners = backend.each(self.settings.members, self._learner)
        self.evaluator = Evaluator.of(dataset, Part.VALID, config.valid_users)
        self._bound: dict[str, Member] = {}
        self._empty = _empty_model(self.settings, observed).bind(observed, self.ops)
        self.validation = Validation(self.evaluator, self._empty, backend)

    def epochs(self) -> Iterator[Checkpoint]:
        """Train and validate one epoch at a time, and yield a checkpoint after each."""
        learners = self.learners
        while active := [name for name in learners if not learners[name].progress.done]:
            number, started = len(self.checkpoint.epochs) + 1, time.perf_counter()
            self.backend.each(active, self._learn)
            seconds = time.perf_counter() - started

            scorer = self._scorer({name: it.progress.average for name, it in learners.items()})
            scores = self.validation.scores(scorer, fit_blend=not self.config.textbook)
            scores = self.backend.agreed(scores)
            for name in active:
                learners[name].progress = self._judged(name, scores.losses.get(name))

            members = {name: it.progress for name, it in learners.items()}
            losses = {name: progress.loss for name, progress in members.items()}
            own = {name: abs(loss) for name, loss in scores.losses.items()}
            epoch = Epoch(
                number, self._k(number), losses, active, own, scores.rmse, scores.ndcg, seconds
            )
            self.checkpoint = Checkpoint((*self.checkpoint.epochs, epoch), members)
            yield self.checkpoint

    def finish(self) -> Trained:
        """Fit the blend, score it, and then learn from the ratings that were held out to do so."""
        config, progress = self.config, self.checkpoint.members
        best_epoch = {name: it.kept_epoch for name, it in progress.items()}
        scorer = self._scorer({name: it.kept for name, it in progress.items()})
        scorer = replace(scorer, model=scorer.model.with_new_items(self.observed, self.ops))
        if len(self.evaluator.users) and not config.textbook:
            scorer = scorer.with_blend(fit_blend(scorer, self.evaluator, self.observed))
        if not config.textbook:
            scorer = scorer.with_blend(fit_novelty(scorer))
        model = scorer.model.without_unused_terms()
        predictions = self.evaluator.predict(scorer, STORED_TOP)
        metrics, observed = self.evaluator.score(predictions).metrics, self.observed
        held_out: list[ByRepeats] = []
        if config.final_epochs and observed.sequential and model.rankers and not config.textbook:
            bound = replace(model, reranker=Reranker().bind(observed))
            held_out.append(examples(replace(scorer, model=bound), self.evaluator))
            del bound
        if not config.textbook:
            model = replace(model, cart=fit_cart(scorer, observed, self.dataset, config.seed))
        # The run is over, and their memory is needed.
        del self.learners, self.validation, self.observed, self._bound, self._empty, scorer

        observed = replace(observed)  # without what it has cached
        model, observed = self._final(model, observed, held_out, best_epoch)
        model, stack_losses = train_stack(model, observed, config, self.backend)
        return Trained(model, predictions, metrics, best_epoch, stack_losses)

    def _final(
        self, model: Model, observed: Observed, held_out: list[ByRepeats], epochs: dict[str, int]
    ) -> tuple[Model, Observed]:
        """Fit the re-ranker and, meanwhile, run the final epochs, which do not read it.

        `held_out` has the examples of validation, or none if there is to be no re-ranker.
        """
        config, dataset, backend = self.config, self.dataset, self.backend
        thin, of_test = bool(held_out) and is_thin(held_out[0]), []

        def reranker() -> Reranker | None:
            windows = backtest(model, dataset, config, epochs, backend) if thin else ()
            held_out.extend(examples(it.scorer, it.evaluator) for it in windows)
            return fit_reranker(held_out, config.seed, backend)

        def passes() -> tuple[Model | None, Model, Observed]:
            last = Part.TEST if config.refit else Part.VALID
            tested, known = self._learnt(model, observed, Part.VALID, last, epochs)
            if not config.final_epochs or not self._twice or config.textbook:
                return None, tested, known
            if thin:
                scorer = replace(tested, reranker=Reranker()).bind(known, self.ops)
                of_test.append(
                    examples(scorer, Evaluator.of(dataset, Part.TEST, config.valid_users))
                )
            later = {name: epoch + config.final_epochs for name, epoch in epochs.items()}
            return tested, *self._learnt(tested, known, Part.TEST, Part.TEST, later)

        def reranked(own: Model, by: Reranker | None) -> Model:
            """Its blend is another if a member has left it, as unsound."""
            return replace(own, reranker=by) if own.blend is model.blend else own

        first, learnt = backend.both(reranker, passes)
        tested, served, known = learnt
        second = fit_reranker(held_out + of_test, config.seed, backend) if of_test else first
        return replace(reranked(served, second), tested=tested and reranked(tested, first)), known

    def _learnt(
        self, model: Model, observed: Observed, first: Part, last: Part, epochs: Mapping[str, int]
    ) -> tuple[Model, Observed]:
        """Run the final epochs, which add the parts from `first` to `last`, and check the weights.

        Returns the model, and the data that it has now learnt.
        """
        config, parts, earlier = self.config, self.dataset.parts, {}
        unlearnt = parts[parts <= last] >= first
        if config.final_epochs and unlearnt.any():
            observed = model.observed(self.dataset, None if last == Part.TEST else Part.TEST)
            observed, earlier = replace(observed, unlearnt=unlearnt), model.members
            model = continued(model, observed, self.settings, config.seed, self.backend, epochs)
        if not config.textbook:
            model, notes = soundness.checked(model, earlier, observed, self.ops)
            self.notes += [note for note in notes if note not in self.notes]
        return model, observed

    def _learner(self, name: str) -> Learner:
        progress = self.checkpoint.members.get(name)
        problem = KINDS[name].problem(self.observed, self.settings)
        return learner(name, problem, self.config.seed, self.backend, progress)

    def _learn(self, name: str) -> None:
        self.learners[name].learn(self._k(len(self.checkpoint.epochs) + 1))

    def _k(self, epoch: int) -> int:
        """Each k of a schedule has an equal share of the epochs."""
        schedule = self.config.k_schedule or (self.config.k,)
        return schedule[(epoch - 1) * len(schedule) // self.settings.max_epochs]

    def _judged(self, name: str, loss: float | None) -> Progress:
        """Keep the epoch if it is as good as the best so far, and stop a member that has stalled.

        The newest data has few users, so there a ranker's small gains and losses are only noise.
        """
        config, progress, noise = self.config, self.learners[name].progress, 0.0
        if self.observed.split_method == "time" and not issubclass(KINDS[name], Rater):
            noise = _NOISE_USERS / max(_NOISE_USERS, len(self.evaluator.users))
        best, change = progress.best, -math.inf
        if loss is not None and best is not None:
            change = (loss - best) / (abs(best) + 1e-12)
        better, gaining = change < 0, change < -max(_GAIN, noise)
        if change < noise or config.keep == "last":
            progress = replace(progress, kept=progress.average, kept_epoch=progress.epoch)
        stalled = 0 if gaining or self._k(progress.epoch) != config.k else progress.stalled + 1
        done = progress.epoch == config.max_epochs or (
            not config.epochs and stalled >= self.settings.patience
        )
        if done:  # the rest is no longer worth its memory
            progress = replace(
                progress, weights=progress.kept, velocity=None, average=progress.kept
            )
        return replace(progress, best=loss if better else best, stalled=stalled, done=done)

    def _scorer(self, weights: Mapping[str, Tensors]) -> ModelScorer:
        """Bound to the training part, with each member's own share of validation done."""

        def bound(name: str) -> Member:
            member = self._bound.get(name)
            if member is None or member.weights is not weights[name]:  # else it has stopped
                member = KINDS[name](weights[name], self.learners[name].problem.constants)
                member = member.bind(self.observed, self.ops)
            self.validation.loss(member)
            return member

        self._bound = self.backend.each(weights, bound)
        return replace(self._empty, model=replace(self._empty.model, members=self._bound))


def _training_part(dataset: Dataset, config: Config) -> Observed:
    """The training part, with the units and the bias baseline of the raters if there are any."""
    observed = Observed.of(dataset, Part.VALID)
    if not any(issubclass(KINDS[name], Rater) for name in defaults.members(config, observed)):
        return observed
    assert dataset.scale
    train, tilt = observed.pairs, not config.textbook
    units = Units.fit(train.rated().values, dataset.scale, config.units, config.features, tilt=tilt)
    return replace(
        observed, units=units, shrink=Bias.fit(train, valid=dataset.part(Part.VALID)).shrink
    )


def _empty_model(settings: Settings, observed: Observed) -> Model:
    """All of a model but its members."""
    kinds = [KINDS[name] for name in settings.members]
    wanted = {term for kind in kinds if issubclass(kind, Ranker) for term in kind.terms}
    terms = {n: term for n, kind in TERMS.items() if n in wanted and (term := kind.of(observed))}
    blend = default_blend(settings, list(terms), observed)
    rating_terms = {
        n: it for n, kind in RATING_TERMS.items() if observed.units and (it := kind.of(observed))
    }
    return Model(
        {}, terms, blend, observed.scale, observed.units, observed.shrink, {}, rating_terms
    )
