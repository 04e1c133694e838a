"""A model file: the RBMs, and all that it takes to use and judge them without the dataset."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.data.ratings import Array
from rbmrec_cli.rbm.blend import Blend
from rbmrec_cli.rbm.machine import Gain, Rbm, Weights
from rbmrec_cli.rbm.model import Model, ModelScorer
from rbmrec_cli.rbm.units import Units
from rbmrec_cli.scoring.bias import Bias
from rbmrec_cli.scoring.evaluator import Predictions
from rbmrec_cli.scoring.products import Products
from rbmrec_cli.store.datasets import dataset_from, dataset_header, dataset_tensors
from rbmrec_cli.store.tensor_file import TensorFile, write_file

_UNITS = ("edges", "values", "phi", "log_prior")
_PREDICTIONS = ("ratings", "likes", "items")


@dataclass(frozen=True, eq=False)
class Stored:
    name: str
    summary: dict[str, Any]  # config, given, metrics, best_epoch, seconds, finished, default
    curves: dict[str, Any]  # epochs, stack_losses
    dataset: Dataset
    scorer: ModelScorer  # bound to every rating, held out or not: for serving, never for judging
    predictions: Predictions  # on validation, before the model learnt from it

    @property
    def model(self) -> Model:
        return self.scorer.model

    @property
    def config(self) -> dict[str, Any]:
        return self.summary["config"]

    def scorer_before(self, part: Part) -> ModelScorer:
        """The model as `part` is scored by: nothing from that part on is among its inputs."""
        return self.model.bind(self.dataset.before(part), self.scorer.products)


def write_model(path: Path, stored: Stored) -> None:
    model, scorer, units = stored.model, stored.scorer, stored.model.units
    rbms = dict(model.members)
    for side, layers in model.stacks.items():
        rbms |= {f"{side}.{number}": rbm for number, rbm in enumerate(layers, 2)}
    structure = {
        "rbms": {name: {"gain": rbm.gain, "centre": rbm.centre} for name, rbm in rbms.items()},
        "blend": asdict(model.blend),
        "units": units and units.kind,
        "shrink": model.shrink,
        "fold_in_decay": model.fold_in_decay,
        "mean": scorer.bias and scorer.bias.mean,
    }
    tensors = {
        **dataset_tensors(stored.dataset),
        **{k: v for n, rbm in rbms.items() for k, v in named(f"rbm.{n}", rbm.weights).items()},
        **{f"units.{name}": units and getattr(units, name) for name in _UNITS},
        **{f"valid.{name}": getattr(stored.predictions, name) for name in _PREDICTIONS},
        "serving.popularity": scorer.popularity,
        "serving.item_bias": scorer.bias and scorer.bias.items,
        "serving.item_hidden": scorer.item_hidden,
        "curves": np.frombuffer(json.dumps(stored.curves).encode(), np.uint8),
    }
    header = {"dataset": dataset_header(stored.dataset), "summary": stored.summary, **structure}
    write_file(path, "model", header, {k: v for k, v in tensors.items() if v is not None})


def read_model(file: TensorFile, *, lazy: bool = False) -> Stored:
    """With `lazy`, large tensors are only good for serving: see `CheckedRows`."""
    header, tensors = file.header, file.tensors(lazy=lazy)
    dataset = dataset_from(header["dataset"], tensors)
    members: dict[str, Rbm] = {}
    stacks: dict[str, list[Rbm]] = {}
    for name, own in header["rbms"].items():
        rbm = Rbm(weights_from(f"rbm.{name}", tensors), Gain(*own["gain"]), own["centre"])
        if "." in name:
            stacks.setdefault(name.partition(".")[0], []).append(rbm)
        else:
            members[name] = rbm
    units = bias = None
    shrink = tuple(header["shrink"])
    if header["units"]:
        units = Units(header["units"], *(np.asarray(tensors[f"units.{name}"]) for name in _UNITS))
        bias = Bias(header["mean"], np.asarray(tensors["serving.item_bias"]), shrink)
    blend, decay = Blend(**header["blend"]), header["fold_in_decay"]
    model = Model(members, blend, dataset.scale, units, shrink, decay, stacks)
    popularity = np.asarray(tensors["serving.popularity"])
    return Stored(
        file.path.stem,
        header["summary"],
        json.loads(np.asarray(tensors["curves"]).tobytes()),
        dataset,
        ModelScorer(model, popularity, bias, tensors.get("serving.item_hidden"), Products()),
        Predictions(*(tensors.get(f"valid.{name}") for name in _PREDICTIONS)),
    )


def named(prefix: str, weights: Weights) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in weights._asdict().items()}


def weights_from(prefix: str, tensors: Mapping[str, Array]) -> Weights:
    return Weights(*(tensors[f"{prefix}.{name}"] for name in Weights._fields))
