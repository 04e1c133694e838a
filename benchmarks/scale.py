"""Generated sets of up to 32 million rows: what each job costs, and whether accuracy holds."""

from functools import cache, partial
from itertools import count

from benchmarks import sets
from benchmarks.bench import NDCG, RBMREC, Bench, Rows, headline
from benchmarks.load import request, running
from benchmarks.markdown import amount, beside, grid, score, table
from benchmarks.peers import PEERS
from benchmarks.results import Results, Row
from benchmarks.shop import Oracle
from benchmarks.speed import recommending
from rbmrec_cli.baselines import methods
from rbmrec_cli.baselines.fitting import FitOptions
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.evaluation.evaluator import TOP, Evaluator

_SETS = {
    "ml-1m-1": "ML-1M",
    "10m": "ML-10M's shape",
    "32m": "ML-32M's shape",
    "shop-tenth": "A tenth of the shop",
    "shop": "The shop",
}
_EPOCHS = {"ml-1m-1": 4, "10m": 1, "32m": 1}
_RATED = ("rbmrec", "rbmrec-fast", "cmfrec", "als", "bias", "popular")
_BOUGHT = ("rbmrec", "als", "transitions", "popular", "truth")
_CONTENDERS = {"10m": _RATED, "32m": _RATED, "shop-tenth": _BOUGHT, "shop": _BOUGHT}
_FLAGS = {"rbmrec": (), "rbmrec-fast": ("--preset", "fast")}
_LABELS = {
    "rbmrec": "rbmrec",
    "rbmrec-fast": "rbmrec --preset fast",
    "cmfrec": "cmfrec",
    "als": "implicit ALS",
    **{name: f"`{name}`" for name in ("transitions", "bias", "popular")},
    "truth": "The true model",
}
_SEARCHED_ON = {"32m": "10m", "shop": "shop-tenth"}  # a search on the set itself would take hours
_READ_CSV = (
    "import pandas, sys, time; started = time.perf_counter(); "
    "pandas.read_csv(sys.argv[1]); print(time.perf_counter() - started)"
)
# The seconds until a command's first lines, and for so many more. A process's peak memory covers
# its child's.
_PACE = """
import subprocess, sys, time
lines = int(sys.argv[1])
with subprocess.Popen([sys.executable, *sys.argv[2:]], stdout=subprocess.PIPE) as child:
    for count in (lines // 10, lines):
        started = time.perf_counter()
        for _ in range(count):
            next(child.stdout)
        print(time.perf_counter() - started)
    child.terminate()
"""
_SAMPLE = 5000  # users who are scored, or whose lists are timed
_LATER = 0.01  # the size of an update, as a share of the shop


def rows(bench: Bench) -> Rows:
    yield "32m/prepare", partial(_prepare, bench)
    for data in _EPOCHS:
        yield f"{data}/epoch", partial(_epoch, bench, data)
    for data in ("shop-tenth", "shop"):
        for job, (_, measure) in _JOBS.items():
            yield f"{data}/cost/{job}", partial(measure, bench, data)
    for data, contenders in _CONTENDERS.items():
        for name in contenders:
            yield f"{data}/quality/{name}", partial(_quality, bench, data, name)


def _prepare(bench: Bench) -> Row:
    bare, ours = bench.python("-c", _READ_CSV, bench.generated("32m")), bench.prepare("32m")
    return {"seconds": ours.seconds, "gb": ours.gb, "read_csv": float(bare.stdout)}


def _epoch(bench: Bench, data: str) -> Row:
    members = ("--members", "users,items,choice")
    seconds = bench.train(data, *members, "--hidden", 100, "--epochs", _EPOCHS[data]).epoch_seconds
    ratings = bench.home.datasets.open(data).header["splits"]["train"]
    return {"seconds": seconds, "ratings": ratings, "microseconds": 1e6 * seconds / ratings}


@cache
def _searched(bench: Bench, data: str, peer: str) -> Row:
    return PEERS[peer].searched(bench.dataset(data), _SAMPLE)


def _quality(bench: Bench, data: str, name: str) -> Row:
    if name in PEERS:
        chosen = _searched(bench, _SEARCHED_ON.get(data, data), name)
        return PEERS[name].measure(bench.dataset(data), _SAMPLE, chosen)
    dataset, facts = bench.dataset(data), {}
    if name in _FLAGS:
        run = bench.train(data, *_FLAGS[name])
        config = run.report["config"]
        hidden = config["next_hidden" if config["members"] == ["next"] else "hidden"]
        chosen = {"hidden": hidden, "epochs": len(run.report["epochs"])}
        scorer, facts = bench.scorer(run), run.cost | {"settings": chosen}
    elif name == "truth":
        scorer = Oracle.of(sets.generated(data, shrink=bench.shrink), dataset)
    else:
        scorer = methods.fit(name, dataset, Part.TEST, FitOptions()).scorer
    return headline(Evaluator.of(dataset, Part.TEST, _SAMPLE).evaluate(scorer).metrics) | facts


def _update(bench: Bench, data: str) -> Row:
    model, later = bench.train(data).model, bench.scratch / f"{data}-later.csv"
    sets.generated(data, shrink=bench.shrink).write_later(later, _LATER)
    done = bench.python(*RBMREC, "update", later, "--model", model, "--no-default")
    return {"seconds": done.seconds, "gb": done.gb}


def _recommend_all(bench: Bench, data: str) -> Row:
    """The time for everyone: that of the start, and the rest at the pace of the stream."""
    stored = bench.home.models.load(bench.train(data).model, lazy=True)
    users = min(10 * _SAMPLE, len(stored.dataset.users) // 2)
    command = [*RBMREC, "recommend", "--all", "--model", stored.name, "--format", "csv"]
    done = bench.python("-c", _PACE, TOP * users, *command)
    start, seconds = map(float, done.stdout.split())
    rest = len(stored.dataset.users) - users // 10
    return {"seconds": start + seconds * rest / users, "gb": done.gb}


def _serve(bench: Bench, data: str) -> Row:
    """The mean time of a list over HTTP, for a different user each time."""
    model = bench.train(data).model
    users = bench.home.models.load(model, lazy=True).dataset.users
    requests = (request(f"/v1/recommend?user={users[at % len(users)]}") for at in count())
    command = *RBMREC, "serve", "--model", model
    with running(command, bench.environment | {"RBMREC_TOKEN": ""}) as server:
        return {"seconds": 1 / server.rate(requests, 300, 1), "gb": server.megabytes() / 1000}


_JOBS = {
    "train": ("`train`", lambda bench, data: bench.train(data).cost),
    "update": (f"`update` with {_LATER:.0%} more", _update),
    "recommend-all": ("`recommend --all`, from its pace", _recommend_all),
    "serve": ("A list from `serve`", _serve),
    "recommend": (
        "`recommend --user`",
        lambda bench, data: recommending(bench, bench.train(data).model),
    ),
}


def tables(got: Results) -> dict[str, str]:
    def cost(row: str) -> str:
        return beside(amount(got(row, "seconds"), " s"), amount(got(row, "gb"), " GB"))

    def quality(name: str, data: str) -> str:
        row = f"{data}/quality/{name}"
        figures = [score(got(row, it)) for it in ("rmse", NDCG)][data.startswith("shop") :]
        text = " / ".join(figures) if row in got.rows else figures[0]
        return text + f", in {cost(row)}" * (got(row, "seconds") > 0)

    def job(name: str, data: str) -> str:
        if data == "ratio":
            return amount(got.ratio(f"shop/cost/{name}", f"shop-tenth/cost/{name}") / 10, "×")
        return cost(f"{data}/cost/{name}")

    jobs = {name: label for name, (label, _) in _JOBS.items()}
    shops = {"shop-tenth": "A tenth", "shop": "The shop", "ratio": "Ratio per interaction"}
    epochs = [
        [
            f"An epoch on {_SETS[data]}",
            amount(got(row, "seconds"), " s"),
            amount(got.ratio(row, "ml-1m-1/epoch", "microseconds"), "× ML-1M's, per rating"),
        ]
        for data in _EPOCHS
        if (row := f"{data}/epoch")
    ]
    ratio = got("32m/prepare", "seconds") / got("32m/prepare", "read_csv")
    reading = [f"`prepare` on {_SETS['32m']}", cost("32m/prepare"), amount(ratio, "× `read_csv`")]
    sets = {data: _SETS[data] for data in _CONTENDERS}
    return {
        "scale-quality": grid("RMSE / nDCG@10, or nDCG@10", _LABELS, sets, quality),
        "scale-shop": grid("Job", jobs, shops, job),
        "scale-ratings": table(["Job", "Time", "Ratio"], [*epochs, reading]),
    }
