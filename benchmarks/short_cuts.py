"""What the choice RBM loses by sampling its long tail, forced on sets small enough to do without.

It draws as many items as each preset would at ML-32M's shape: as a multiple of the mean history,
and as a share of the catalogue.
"""

from functools import partial
from itertools import product
from types import SimpleNamespace

from benchmarks import sets
from benchmarks.bench import NDCG, Bench, Rows
from benchmarks.markdown import beside, count, grid, score
from benchmarks.results import Results, Row
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.training import defaults
from rbmrec_cli.training.config import Config

_SETS = {"reference": "Reference split", "lastfm-whole": "Last.fm, every artist"}
_PRESETS = ("default", "fast")
_CUTS = {"all": "Every item", "multiple": "The same multiple", "share": "The same share"}


def rows(bench: Bench) -> Rows:
    for data, preset, cut in product(_SETS, _PRESETS, _CUTS):
        yield f"{data}/{preset}/{cut}", partial(_measure, bench, data, preset, cut)


def _measure(bench: Bench, data: str, preset: str, cut: str) -> Row:
    train, large = bench.dataset(data).part(Part.TRAIN), sets.GENERATED["32m"]
    shape = SimpleNamespace(n_rows=large.users, n_columns=large.items, size=large.entries)
    there = defaults._sampled_items(shape, Config.of(preset=preset).effort)
    drawn = {
        "all": train.n_columns,
        "multiple": there * train.mean_length * large.users / large.entries,
        "share": there * train.n_columns / large.items,
    }[cut]
    drawn = min(train.n_columns, max(1, round(drawn)))
    run = bench.train(data, "--preset", preset, "--members", "choice", "--sampled-items", drawn)
    sizes = {"multiple": drawn / train.mean_length, "share": drawn / train.n_columns}
    return {NDCG: bench.test(run)[NDCG], "drawn": drawn} | sizes


def tables(got: Results) -> dict[str, str]:
    def cell(run: str, cut: str) -> str:
        return beside(score(got(f"{run}/{cut}", NDCG)), count(got(f"{run}/{cut}", "drawn")))

    runs = {f"{data}/{it}": f"{_SETS[data]}, {it}" for data, it in product(_SETS, _PRESETS)}
    return {"short-cuts": grid("nDCG@10 (items drawn)", runs, _CUTS, cell)}
