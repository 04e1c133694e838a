"""A model file: the RBMs, and all that it takes to use and judge them without the dataset."""

import json
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rbmrec_cli.data.build import refreshed
from rbmrec_cli.data.dataset import Dataset, Part
from rbmrec_cli.evaluation.evaluator import Predictions
from rbmrec_cli.model.bias import Bias
from rbmrec_cli.model.blend import Blend
from rbmrec_cli.model.matrix_ops import MatrixOps
from rbmrec_cli.model.members import kind_of
from rbmrec_cli.model.members.base import Member
from rbmrec_cli.model.model import Model, ModelScorer
from rbmrec_cli.model.problem import Tensors
from rbmrec_cli.model.rbm import Rbm
from rbmrec_cli.model.reranker import Network, Reranker
from rbmrec_cli.model.terms import RATING_TERMS, TERMS
from rbmrec_cli.model.terms.base import Term
from rbmrec_cli.model.units import Units
from rbmrec_cli.store.datasets import dataset_from, dataset_header, dataset_tensors
from rbmrec_cli.store.tensor_file import TensorFile, write_file

_UNITS = ("edges", "values", "phi", "log_prior")
_NETWORKS = ("network", "repeat_network")
_PREDICTIONS = ("ratings", "likes", "items")
_OF_AN_UPDATE = (
    "parent", "added", "replaced", "skipped", "dropped", "before", "before_with_repeats",
    "seconds", "finished",
)  # fmt: skip
# The fields of a blend, by the names that files and JSON give them.
_BLEND_FIELDS = {
    "weights": "rating_weights",
    "leans": "popularity_slopes",
    "usual": "mean_popularity",
    "like_power": "like_power",
    "slope": "rating_slope",
    "pivot": "rating_pivot",
    "half_life": "half_life",
    "memory": "memory",
    "ranking": "ranking",
    "repeat_ranking": "repeat_ranking",
    "rating_term_weights": "rating_term_weights",
    "short_history_novelty": "short_history_novelty",
}


@dataclass(frozen=True, eq=False)
class StoredModel:
    name: str
    summary: dict[str, Any]  # config, given, metrics, best_epoch, seconds, finished, default
    curves: dict[str, Any]  # epochs, stack_losses; and the updates that made its parent
    dataset: Dataset
    scorer: ModelScorer  # bound to every rating, held out or not: for serving, never for judging
    predictions: Predictions  # on validation, before the model learnt from it

    @property
    def model(self) -> Model:
        return self.scorer.model

    @property
    def config(self) -> dict[str, Any]:
        return self.summary["config"]

    @property
    def updates(self) -> list[dict[str, Any]]:
        """Each update from the trained ancestor to this model. It needs none of their files."""
        if not self.summary.get("parent"):
            return []
        own = {name: self.summary[name] for name in _OF_AN_UPDATE}
        return [*self.curves["updates"], {"model": self.name, **own}]

    @property
    def learnt(self) -> Part:
        """The last part that the serving weights have learnt. `scorer_before` may have others."""
        if self.config["refit"] or self.model.tested:
            return Part.TEST
        return Part.VALID if self.config["final_epochs"] else Part.TRAIN

    def split_dataset(self) -> Dataset:
        """Its data, to train on afresh. What updates have added is in no split until now."""
        return refreshed(self.dataset) if self.updates else self.dataset

    def scorer_before(self, part: Part) -> ModelScorer:
        """Return the model bound to what comes before `part`, to score that part."""
        return self.model.scorer(self.dataset, part, self.scorer.ops)


def write_model(path: Path, stored: StoredModel) -> None:
    model, scorer, units = stored.model, stored.scorer, stored.model.units
    rbms = {name: (member.weights, member.constants) for name, member in model.members.items()}
    for side, layers in model.stacks.items():
        for number, rbm in enumerate(layers, 2):
            constants = {"gain": rbm.gain, "centre": rbm.centre}
            rbms[f"{side}.{number}"] = rbm.weights._asdict(), constants
    terms: dict[str, Term] = {**model.terms, **model.rating_terms}
    header = {
        "dataset": dataset_header(stored.dataset),
        "summary": stored.summary,
        "rbms": {name: constants for name, (_, constants) in rbms.items()},
        "terms": {name: term.constants for name, term in terms.items()},
        "blend": blend_json(model),
        "tested": model.tested and blend_json(model.tested),
        "units": units and units.kind,
        "shrink": model.shrink,
        "mean": scorer.bias and scorer.bias.mean,
    }
    tensors = {
        **dataset_tensors(stored.dataset),
        **{f"units.{name}": units and getattr(units, name) for name in _UNITS},
        **{f"valid.{name}": getattr(stored.predictions, name) for name in _PREDICTIONS},
        "serving.popularity": scorer.popularity,
        "serving.item_bias": scorer.bias and scorer.bias.items,
        "curves": np.frombuffer(json.dumps(stored.curves).encode(), np.uint8),
    }
    for name, (weights, _) in rbms.items():
        tensors |= prefixed(f"rbm.{name}", weights)
    parts: dict[str, Member | Term] = {**model.members, **terms}
    for name, part in parts.items():
        tensors |= prefixed(f"bound.{name}", part.bound)
    tensors |= _reranker_tensors("reranker", model.reranker)
    tensors |= prefixed("bound.reranker", model.reranker.bound if model.reranker else {})
    tensors |= prefixed("cart", model.cart._asdict() if model.cart else {})
    if model.tested:
        tensors |= _reranker_tensors("tested.reranker", model.tested.reranker)
        for name, member in model.tested.members.items():
            tensors |= prefixed(f"tested.rbm.{name}", member.weights)
    write_file(path, "model", header, {k: v for k, v in tensors.items() if v is not None})


def read_model(file: TensorFile, *, lazy: bool = False) -> StoredModel:
    """Read a model of any format. With `lazy`, large tensors are read as rows are needed."""
    header, tensors = file.header, file.tensors(lazy=lazy)
    if "terms" not in header:
        header, tensors = _from_format_1(header, tensors)
    dataset = dataset_from(header["dataset"], tensors)
    members: dict[str, Member] = {}
    stacks: dict[str, list[Rbm]] = {}
    for name, constants in header["rbms"].items():
        weights = under(f"rbm.{name}", tensors)
        if "." in name:
            stacks.setdefault(name.partition(".")[0], []).append(Rbm.of(weights, constants))
        else:
            members[name] = kind_of(name)(weights, constants, under(f"bound.{name}", tensors))
    kept = {name: (it, under(f"bound.{name}", tensors)) for name, it in header["terms"].items()}
    terms = {name: kind(*kept[name]) for name, kind in TERMS.items() if name in kept}
    rating_terms = {name: kind(*kept[name]) for name, kind in RATING_TERMS.items() if name in kept}
    units = bias = None
    shrink = tuple(header["shrink"])
    if header["units"]:
        # Copies, since the kernels would be compiled anew for read-only arrays.
        units = Units(header["units"], *(np.array(tensors[f"units.{name}"]) for name in _UNITS))
        bias = Bias(header["mean"], np.asarray(tensors["serving.item_bias"]), shrink)
    blend = _blend(header["blend"])
    model = Model(members, terms, blend, dataset.scale, units, shrink, stacks, rating_terms)
    if cart := under("cart", tensors):
        model = replace(model, cart=Network(**cart))
    model = _with_reranker_and_tested(model, header, tensors)
    popularity = np.asarray(tensors["serving.popularity"])
    return StoredModel(
        file.path.stem,
        header["summary"],
        json.loads(np.asarray(tensors["curves"]).tobytes()),
        dataset,
        ModelScorer(model, popularity, bias, dataset.repeats, MatrixOps()),
        Predictions(*(tensors.get(f"valid.{name}") for name in _PREDICTIONS)),
    )


def blend_json(model: Model) -> dict[str, Any]:
    """Return a model's blend as its file and the commands' JSON have it."""
    return {name: getattr(model.blend, field) for name, field in _BLEND_FIELDS.items()}


def _blend(stored: dict[str, Any]) -> Blend:
    return Blend(**{field: stored[name] for name, field in _BLEND_FIELDS.items()})


def _reranker_tensors(prefix: str, reranker: Reranker | None) -> Tensors:
    tensors: Tensors = {}
    for name in _NETWORKS:
        if reranker and (network := getattr(reranker, name)):
            tensors |= prefixed(f"{prefix}.{name}", network._asdict())
    return tensors


def _with_reranker_and_tested(model: Model, header: dict[str, Any], tensors: Tensors) -> Model:
    def reranker(prefix: str) -> Reranker | None:
        found = [under(f"{prefix}.{name}", tensors) for name in _NETWORKS]
        plain, repeats = (Network(**arrays) if arrays else None for arrays in found)
        return Reranker(plain, repeats, under(f"bound.{prefix}", tensors)) if any(found) else None

    tested = None
    if header.get("tested"):
        members = {
            name: type(member)(under(f"tested.rbm.{name}", tensors), member.constants)
            for name, member in model.members.items()
        }
        blend = _blend(header["tested"])
        tested = replace(model, members=members, blend=blend, reranker=reranker("tested.reranker"))
    return replace(model, reranker=reranker("reranker"), tested=tested)


def _from_format_1(header: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    """Convert format 1, whose one ranker was the choice RBM, to the present format."""
    header, tensors = deepcopy(header), dict(tensors)
    blend, rbms = header["blend"], header["rbms"]
    blend["repeat_ranking"], blend["ranking"], header["terms"] = None, {"popularity": 1.0}, {}
    blend["short_history_novelty"], blend["rating_term_weights"] = 0.0, {}
    if "choice" in rbms:
        popularity = 1 - blend["trust"] + blend["crowd"]
        blend["ranking"] = {"choice": blend["trust"], "popularity": popularity}
    if "items" in rbms:
        rbms["items"]["fold_in_decay"] = header["fold_in_decay"]
        tensors["bound.items.hidden"] = tensors.pop("serving.item_hidden")
    return header, tensors


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {f"{prefix}.{name}": array for name, array in tensors.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """The inverse of `prefixed`."""
    named = ((name.rpartition("."), array) for name, array in tensors.items())
    return {own: array for (start, _, own), array in named if start == prefix}
