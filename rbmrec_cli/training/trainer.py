"""The one trainer. Its members advance in step, and each keeps its own best epoch."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.ratings import Ratings
from rbmrec_cli.rbm.machine import Rbm, Weights
from rbmrec_cli.rbm.model import Model
from rbmrec_cli.rbm.units import Units
from rbmrec_cli.scoring.bias import DEFAULT_SHRINK, Bias
from rbmrec_cli.scoring.evaluator import Evaluator, Metrics, Predictions
from rbmrec_cli.training import defaults
from rbmrec_cli.training.backend import Backend
from rbmrec_cli.training.blending import default_blend, fit_blend
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.learner import Learner, Progress
from rbmrec_cli.training.recipes import recipe
from rbmrec_cli.training.stacking import train_stack
from rbmrec_cli.training.validation import Validation

STORED_TOP = 50  # places kept of each validation list
_GAIN = 2e-4  # the share by which a validation loss must fall to count as still falling
_FOLD_IN = 0.5  # the share of the decay that suits one column fitted alone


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
    trainer = Trainer(dataset, config, backend or Backend())
    for _ in trainer.epochs():
        pass
    return trainer.finish()


class Trainer:
    def __init__(
        self, dataset: Dataset, config: Config, backend: Backend, resume: Checkpoint | None = None
    ) -> None:
        self.dataset, self.backend = dataset, backend
        self.checkpoint = resume or Checkpoint()
        train, self.units, bias = dataset.part(Part.TRAIN), None, None
        if dataset.scale and config.members != ("choice",) and train.rated().size:
            kind, tilt = config.units, not config.textbook
            self.units = Units.fit(
                train.rated().values, dataset.scale, kind, config.features, tilt=tilt
            )
            bias = Bias.fit(train, Bias.fit(train, valid=dataset.part(Part.VALID)).shrink)
        self.config, self.notes = defaults.resolve(config, train, self.units)
        self.bias, self.shrink = bias, bias.shrink if bias else DEFAULT_SHRINK
        self.blend = default_blend(self.config.members or (), dataset.scale, train)
        self.learners = self._learners(train, bias, self.checkpoint.members)
        self.evaluator = Evaluator.of(dataset, Part.VALID, self.config.valid_users)
        items = self.learners["items"].recipe.visibles() if "items" in self.learners else None
        self.validation = Validation(self.evaluator, train, bias, items, backend.products())

    def epochs(self) -> Iterator[Checkpoint]:
        learners = self.learners
        while active := [name for name in learners if not learners[name].progress.done]:
            number, started = len(self.checkpoint.epochs) + 1, time.perf_counter()
            for name in active:
                learners[name].learn(self._k(number))
            seconds = time.perf_counter() - started

            model = self._model({name: it.progress.average for name, it in learners.items()})
            scores = self.validation.scores(model, fit_blend=not self.config.textbook)
            scores = self.backend.agreed(scores)
            for name in active:
                learners[name].progress = self._judged(
                    learners[name].progress, scores.losses.get(name)
                )

            members = {name: learner.progress for name, learner in learners.items()}
            losses = {name: progress.loss for name, progress in members.items()}
            own = {name: abs(loss) for name, loss in scores.losses.items() if name in members}
            epoch = Epoch(
                number, self._k(number), losses, active, own, scores.rmse, scores.ndcg, seconds
            )
            self.checkpoint = Checkpoint((*self.checkpoint.epochs, epoch), members)
            yield self.checkpoint

    def finish(self) -> Trained:
        """Fit the blend, score it, and then learn from the ratings that were held out to do so."""
        config, members = self.config, self.checkpoint.members
        best_epoch = {name: progress.kept_epoch for name, progress in members.items()}
        model = self._model({name: progress.kept for name, progress in members.items()})
        if len(self.evaluator.users) and not config.textbook:
            blend = fit_blend(
                self.validation.scorer(model), self.evaluator, dated=self.dataset.dated
            )
            model = replace(model, blend=blend)
        predictions = self.evaluator.predict(self.validation.scorer(model), STORED_TOP)
        del self.learners, self.validation  # the run is over, and their memory is needed

        inputs = self.dataset.ratings if config.refit else self.dataset.before(Part.TEST)
        if config.final_epochs and inputs.size > self.dataset.split_sizes()["train"]:
            model = replace(model, members=self._final_pass(model, inputs, best_epoch))
        model, stack_losses = train_stack(model, inputs, config, self.backend)
        return Trained(
            model, predictions, self.evaluator.score(predictions).metrics, best_epoch, stack_losses
        )

    def _learners(
        self, inputs: Ratings, bias: Bias | None, progress: Mapping[str, Progress]
    ) -> dict[str, Learner]:
        config = self.config
        recipes = {
            name: recipe(name, config, inputs, self.units, bias) for name in config.members or ()
        }
        return {
            n: Learner(n, it, config, self.backend, progress.get(n)) for n, it in recipes.items()
        }

    def _k(self, epoch: int) -> int:
        """Each k of a schedule has an equal share of the epochs."""
        assert self.config.max_epochs
        schedule = self.config.k_schedule or (self.config.k,)
        return schedule[(epoch - 1) * len(schedule) // self.config.max_epochs]

    def _judged(self, progress: Progress, loss: float | None) -> Progress:
        """Keep the epoch if it is the best so far, and stop the member if it has stalled."""
        config, best = self.config, progress.best
        better = loss is None or best is None or loss < best
        gaining = loss is None or best is None or loss < best - _GAIN * abs(best)
        if better or config.keep == "last":
            progress = replace(progress, kept=progress.average, kept_epoch=progress.epoch)
        stalled = 0 if gaining or self._k(progress.epoch) != config.k else progress.stalled + 1
        done = progress.epoch == config.max_epochs or (
            not config.epochs and stalled >= (config.patience or 1)
        )
        if done:  # the rest is no longer worth its memory
            progress = replace(
                progress, weights=progress.kept, velocity=None, average=progress.kept
            )
        return replace(progress, best=loss if better else best, stalled=stalled, done=done)

    def _model(self, weights: Mapping[str, Weights]) -> Model:
        members = {name: self.learners[name].recipe.rbm(own) for name, own in weights.items()}
        decay = max(1, _FOLD_IN * self.config.weight_decay)
        return Model(members, self.blend, self.dataset.scale, self.units, self.shrink, decay)

    def _final_pass(self, model: Model, inputs: Ratings, epochs: dict[str, int]) -> dict[str, Rbm]:
        config, members = self.config, {}
        bias = Bias.fit(inputs, self.shrink) if self.units else None
        for name, rbm in model.members.items():
            own = recipe(name, config, inputs, self.units, bias)
            learner = Learner(
                name, own, config, self.backend, Progress.at(rbm.weights, epochs[name])
            )
            for _ in range(config.final_epochs or 0):
                learner.learn(config.k)
            members[name] = own.rbm(learner.progress.average)
        return members
