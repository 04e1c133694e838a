"""A blend as model files and the commands' JSON have it. These names never change."""

from typing import Any

from rbmrec_cli.model.blend import POPULARITY, Blend
from rbmrec_cli.model.model import Model

_FIELDS = {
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


def blend_json(model: Model) -> dict[str, Any]:
    """`trust` is the rankers' weight, and `crowd` that of popularity beyond what they leave."""
    ranking = model.blend.ranking
    trust = sum(ranking[name] for name in model.rankers) if model.rankers else 1.0
    crowd = ranking[POPULARITY] - (1 - trust) if model.rankers else 0.0
    stored = {name: getattr(model.blend, field) for name, field in _FIELDS.items()}
    return stored | {"trust": round(trust, 4), "crowd": round(crowd, 4)}


def blend_from(stored: dict[str, Any]) -> Blend:
    return Blend(**{field: stored[name] for name, field in _FIELDS.items()})
