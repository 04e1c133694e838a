"""The project's goals, and whether the measurements meet them."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from benchmarks.bench import NDCG
from benchmarks.markdown import amount, score, table
from benchmarks.results import Results
from benchmarks.scale import SHORT_CUTS

_HOLDS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge, ">": operator.gt}
_times, _gb, _seconds = (partial(amount, unit=unit) for unit in ("×", " GB", " s"))


class Bound(NamedTuple):
    sign: str
    limit: float
    whose: str = ""  # the peer whose measurement the limit is


class Goal(NamedTuple):
    what: str
    value: float
    show: Callable[[float], str]
    must: Bound
    aim: Bound | None = None

    def verdict(self) -> str:
        if math.isnan(self.value) or math.isnan(self.must.limit):
            return "not measured"
        if not self._reaches(self.must):
            return "**not met**"
        if self.aim is None:
            return "met"
        if math.isnan(self.aim.limit):
            return "met; aim not measured"
        return "met, and the aim" if self._reaches(self.aim) else "met; aim missed"

    def cells(self) -> list[str]:
        must, aim = (self._text(bound) if bound else "" for bound in (self.must, self.aim))
        return [self.what, must, aim, self.show(self.value), self.verdict()]

    def _reaches(self, bound: Bound) -> bool:
        return _HOLDS[bound.sign](self.value, bound.limit)

    def _text(self, bound: Bound) -> str:
        if bound.whose:
            return f"{bound.sign} {bound.whose} ({self.show(bound.limit)})"
        return f"{bound.sign} {bound.limit:g}{self.show(1).lstrip('10.')}"


def _fine(value: float) -> str:
    return score(value) if math.isnan(value) else f"{value:.3f}×"


_most, _least, _below = partial(Bound, "≤"), partial(Bound, "≥"), partial(Bound, "<")


def tables(suites: Mapping[str, Results]) -> dict[str, str]:
    goals = [
        *_accuracy(suites["accuracy"]),
        *_speed(suites["speed"], suites["accuracy"], suites["gpu"]),
        *_newcomers(suites["newcomers"]),
        *_scale(suites["scale"]),
        *_textbook(suites["textbook"]),
    ]
    header = ["Goal", "Must reach", "Aim", "Measured", "Verdict"]
    return {"goals": table(header, [goal.cells() for goal in goals])}


def _accuracy(got: Results) -> Iterator[Goal]:
    def rmse(data: str, name: str = "rbmrec") -> float:
        return got(f"{data}/{name}", "rmse")

    def myfm(data: str) -> Bound:
        return _below(rmse(data, "myfm"), "myFM")

    yield Goal("RMSE", rmse("reference"), score, _most(0.824), myfm("reference"))
    yield Goal("RMSE, ML-100K u1", rmse("u1"), score, _most(0.908), myfm("u1"))
    yield Goal("RMSE, ml-latest-small", rmse("ml-latest-small"), score, myfm("ml-latest-small"))
    svd = _below(rmse("filmtrust", "svd-tuned"), "tuned SVD")
    yield Goal("RMSE, FilmTrust", rmse("filmtrust"), score, svd, myfm("filmtrust"))
    for data, where, must in [
        ("reference", "", 1.04),
        ("lastfm", ", Last.fm", 1.02),
        ("ml-1m-dated", ", latest held out", 0.97),
    ]:
        lead = got(f"{data}/rbmrec", NDCG) / got(f"{data}/ease", NDCG)
        yield Goal(f"nDCG@10 over EASE's{where}", lead, _fine, _least(must), _least(1.1))
    cmfrec = _below(rmse("reference", "cmfrec"), "tuned cmfrec")
    fast = rmse("reference", "rbmrec-fast")
    yield Goal("`--preset fast`: RMSE", fast, score, _below(0.848), cmfrec)
    row, line = "reference/rbmrec-headline", "H = 100, CD-10, 10 epochs"
    yield Goal(f"{line}: RMSE", got(row, "rmse"), score, _most(0.845))
    yield Goal(f"{line}: nDCG@10", got(row, NDCG), score, _least(0.26))


def _speed(got: Results, accuracy: Results, gpu: Results) -> Iterator[Goal]:
    def faster(what: str, job: str, theirs: float, must: float, aim: float = 0) -> Goal:
        ratio = theirs / got(f"{job}/rbmrec", "seconds")
        return Goal(what, ratio, _times, _least(must), _least(aim) if aim else None)

    lead = accuracy("reference/myfm", "seconds") / accuracy("reference/rbmrec", "seconds")
    yield Goal("`train`: speed-up on myFM's fit", lead, _times, _least(6), _least(20))
    yield Goal("`train`: peak memory", accuracy("reference/rbmrec", "gb"), _gb, _most(1))
    loop, torch = partial(got, "epoch/rbmrec"), got("import/torch", "seconds")
    yield faster("CD-10 epoch: speed-up on the textbook loop", "epoch", loop("textbook"), 35, 50)
    yield faster("H = 100, CD-10, 10 epochs: on ten of its epochs", "headline", loop("ten"), 3)
    yield faster("`--preset fast`: speed-up on SVD's fit", "fast", got("fast/rbmrec", "svd"), 2, 3)
    yield faster("`recommend --user`: speed-up on `import torch`", "recommend", torch, 2, 4)
    yield faster("`--help`: speed-up on `import torch`", "help", torch, 5)
    slowing = got("side-by-side/rbmrec", "seconds") / got("side-by-side/rbmrec", "alone")
    yield Goal("Two `--threads 1` runs: time over one's", slowing, _times, _most(1.25))
    yield Goal("GPU training (goal: an H100)", gpu("cuda/rbmrec", "training"), _seconds, _below(2))


def _newcomers(got: Results) -> Iterator[Goal]:
    new, known = partial(got, "all/rbmrec"), partial(got, "trained-on/rbmrec")
    yield Goal("Newcomers: RMSE lost", new("rmse") - known("rmse"), score, _most(0.015))
    yield Goal("Newcomers: nDCG@10 kept", new(NDCG) / known(NDCG), _fine, _least(0.95))


def _scale(got: Results) -> Iterator[Goal]:
    def ratio(what: str, ours: float, theirs: float, must: float) -> Goal:
        return Goal(what, ours / theirs, _times, _most(must))

    for data, must in [("10m", 3), ("32m", 4)]:
        costs = (got(f"{it}/epoch", "microseconds") for it in (data, "ml-1m-1"))
        yield ratio(f"{data.upper()}: cost per rating over ML-1M's", next(costs), next(costs), must)
    prepare, shop = partial(got, "32m/prepare"), partial(got, "shop/train")
    yield ratio("32M: `prepare` over `read_csv`", prepare("seconds"), prepare("read_csv"), 3)
    yield Goal("32M: peak memory of `prepare`", prepare("gb"), _gb, _most(4))
    yield Goal("32M: peak memory of `train`", got("32m/train", "gb"), _gb, _most(8))
    large, small = (got(f"{data}/recommend", "seconds") for data in ("32m", "ml-1m-1"))
    yield ratio("32M: `recommend --user` over ML-1M's", large, small, 2)
    yield Goal("Shop: peak memory of `train`", shop("gb"), _gb, _most(8))
    yield Goal("Shop: nDCG@10", shop(NDCG), score, Bound(">", shop("popular"), "`popular`"))
    lists = partial(got, "shop/recommend-all")
    yield ratio("Shop: `recommend --all` over its products", lists("seconds"), lists("products"), 3)
    for name, (flag, value) in SHORT_CUTS.items():
        cut, exact = partial(got, f"reference/{name}"), partial(got, "reference/exact")
        what = f"`{flag} {value}`"
        yield Goal(f"{what}: RMSE lost", cut("rmse") - exact("rmse"), score, _below(0.002))
        yield Goal(f"{what}: nDCG@10 kept", cut(NDCG) / exact(NDCG), _fine, Bound(">", 0.98))
    gap = abs(got("ml-100k/torchrun", "two") - got("ml-100k/torchrun", "one"))
    yield Goal("`torchrun`, two processes: RMSE apart from one", gap, score, _most(0.003))


def _textbook(got: Results) -> Iterator[Goal]:
    binary = partial(got, "binary/rbmrec")
    always = _below(binary("always_like_error"), 'always "like"')
    yield Goal("`--preset binary`: sampled loss", binary("sampled_loss"), score, _most(0.25))
    yield Goal("`--preset binary`: `like_error`", binary("like_error"), score, always)
    yield Goal("`--preset softmax`: RMSE", got("softmax/rbmrec", "rmse"), score, _most(0.881))
