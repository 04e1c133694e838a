"""What each job takes. These stand apart from the jobs so that `--help` loads no NumPy."""

import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from rbmrec_cli.errors import RbmrecError, UsageError, ignore
from rbmrec_cli.jobs.compute import ComputeOptions
from rbmrec_cli.model.settings import Settings
from rbmrec_cli.options import Noted, Options, declared, flag, option
from rbmrec_cli.readers.options import LogOptions, ReadingOptions

if TYPE_CHECKING:
    from datetime import date

    from pandas import DataFrame

    from rbmrec_cli.data.dataset import Dataset
    from rbmrec_cli.jobs.sources import Sources
    from rbmrec_cli.recommend.options import Ids
    from rbmrec_cli.recommender import Recommender
    from rbmrec_cli.store.home import Home
    from rbmrec_cli.store.model_file import StoredModel

Model: TypeAlias = "Recommender | StoredModel | str | Path | None"  # see `models.open_model`
Data: TypeAlias = "Dataset | str | Recommender | DataFrame | Path | None"  # `datasets.open_dataset`


def data_option(help: str = "The dataset.", metavar: str = "NAME") -> Any:
    return option(None, help, metavar=metavar, shown="the last fetched or prepared")


def _model_option() -> Any:
    help = "The model, or `best` by validation."
    return option(None, help, metavar="NAME|PATH", shown="the dataset's default")


def metric_option(help: str = "What makes a model best.", shown: str = "rmse, else ndcg@10") -> Any:
    return option(None, help, parse=_metric, metavar="METRIC", shown=shown)


def _metric(text: str) -> str:
    """The full name of a validation metric: ndcg stands for ndcg@10."""
    from rbmrec_cli.evaluation.evaluator import TOP
    from rbmrec_cli.evaluation.metrics import metric_names

    for name in metric_names(TOP):
        if text.lower() in (name, name.partition("@")[0]):
            return name
    raise UsageError(f"There is no metric {text!r}. Choose from {', '.join(metric_names(TOP))}.")


class ModelChoice(Options):
    """Which model a job works on."""

    model: Model = _model_option()
    data: Data = data_option()
    metric: str | None = metric_option()

    def validate(self) -> None:
        if self.metric and self.model != "best":
            raise UsageError("--metric only says which model is best. Add --model best.")


class Naming(Options):
    """How a model enters the registry."""

    name: str | None = option(None, "The model's name.", shown="a new one")
    force: bool = option(False, "Replace a model of that name.")
    no_default: bool = option(False, "Do not make this the default model.")

    def check(self, home: "Home") -> None:
        """Refuse a name that is taken."""
        from rbmrec_cli.store.models import BEST

        if self.name == BEST:
            raise UsageError(f"--model {BEST} means the best by validation. Choose another --name.")
        if self.name is not None and self.name in home.models and not self.force:
            raise RbmrecError(
                f"There is a model named {self.name!r} already. "
                "Choose another --name, or pass --force to replace it."
            )


def _sha256(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", text.lower()):
        raise UsageError("--sha256 needs 64 hexadecimal digits, as `sha256sum FILE` prints them.")
    return text.lower()


class FetchOptions(Noted):
    name: str | None = option(None, "A set. Without one, list them.", argument=True)
    origin: str | None = option(
        None, "A mirror, or an archive at hand.", flag="--from", keyword=False, metavar="URL|FILE"
    )
    sha256: str | None = option(
        None, "Expect this checksum, not the pinned one.", parse=_sha256, metavar="HEX"
    )
    force: bool = option(False, "Fetch again, and replace a set that has models.")

    def validate(self) -> None:
        if self.name is None and (self.origin or self.sha256 or self.force):
            raise UsageError("Name the set to fetch, as in `rbmrec fetch ml-1m`.")


class SplitOptions(Options):
    split: (
        Literal["random", "user", "latest", "time", "leave-one-out", "new-users", "new-items"]
        | None
    ) = option(
        None,
        "What to hold out: random (rows), user (at random within each user), latest (each "
        "user's newest), time (all after a date), leave-one-out (each user's last), new-users or "
        "new-items (whole ones).",
        shown="time if dated, latest if ordered, else random; random for MovieLens",
    )
    ratios: "str | Sequence[float] | None" = option(
        None,
        "Per cent for train/validation/test.",
        metavar="A/B/C",
        shown="90/5/5; 97/3/0 with --test or --fold; 95/5/0 with --test-from",
    )
    seed: int = option(0, "The seed of splits and samples.", min=0)
    test: "Sources" = option(
        None, "Take the test part from this file.", metavar="FILE", repeat=True
    )
    test_from: "str | date | None" = option(
        None, "Test on all from this date, as in 2011-11-10.", metavar="DATE"
    )
    fold: str | None = option(None, "A split of ML-100K: u1 to u5, ua or ub.")

    def validate(self) -> None:
        if self.fold is not None and not re.fullmatch("u[1-5ab]", self.fold):
            raise UsageError(f"There is no fold {self.fold!r}. Choose u1 to u5, ua or ub.")


class SubsetOptions(Options):
    top_items: int | None = option(None, "Keep the N items with the most rows.", min=1)
    sample_users: int | None = option(None, "Then keep N users, drawn by --seed.", min=1)
    min_user_ratings: int = option(1, "Drop users with fewer rows.", min=0)
    min_item_ratings: int = option(1, "Drop items with fewer rows.", min=0)


class RuleOptions(Options):
    listable: str | None = option(
        None,
        "A standing rule, such as 'stock > 0': no list holds another item. true lifts it.",
        metavar="EXPR",
    )


class PrepareOptions(
    SplitOptions, SubsetOptions, RuleOptions, ReadingOptions, Noted, kw_only=False
):
    source: "Sources" = option(
        None,
        "Files of ratings or orders (- for standard input), a folder of them, a MovieLens set, "
        "or a fetched name.",
        argument=True,
        required=True,
        repeat=True,
        metavar="SOURCE...",
    )
    _: KW_ONLY
    name: str | None = option(None, "The dataset's name.", shown="the source's, less its extension")
    force: bool = option(False, "Replace a different set that has updates, models or runs.")
    like_from: float | None = option(
        None, "The least rating that counts as a like.", metavar="STARS", shown="4 of 5"
    )
    repeats: bool | None = option(
        None,
        "Keep every event of a pair, and not only the newest.",
        negatable=True,
        shown="where an unrated log has repeats",
    )
    keep_returned: bool = option(False, "Do not let a return cancel its purchase.")
    item_features: "str | Sequence[str] | None" = option(
        None,
        "What a model may learn from --titles.",
        metavar="COLUMN,...|none",
        shown="genres,year,tags,title",
    )
    max_new_items: int | None = option(
        None,
        "Leave out the items that only --titles has, if there are more.",
        min=0,
        shown="20,000, or as many as the rows have",
    )

    def validate(self) -> None:
        if self.implicit and self.like_from is not None:
            raise UsageError("--implicit ignores ratings. Leave out --like-from.")


class TrainOptions(Naming, Settings, ComputeOptions, Noted, kw_only=False):
    data: Data = data_option("The dataset, or a model whose data to use.", "NAME|MODEL")
    _: KW_ONLY
    resume: str | None = option(None, "Go on with an unfinished run.")
    on_epoch: Callable[[dict[str, Any]], object] = option(
        ignore, "Called with each epoch, as in the JSON of `rbmrec train`.", flag=False
    )

    def validate(self) -> None:
        if self.resume is not None and (given := self.given(Settings)):
            raise UsageError(
                f"--resume keeps the run's own settings. Leave out {flag(min(given))}."
            )


class UpdateOptions(Naming, RuleOptions, ReadingOptions, ComputeOptions, Noted, kw_only=False):
    source: "Sources" = option(
        None,
        "Files of new interactions (- for standard input), or a folder.",
        argument=True,
        repeat=True,
        metavar="SOURCE...",
    )
    _: KW_ONLY
    force: bool = option(False, "Accept ids that look wrong, and replace a model of that name.")
    no_default: bool = option(False, "A trial, which changes neither the dataset nor the default.")
    undo: bool = option(False, "Take the last update out, and go back to the model before it.")

    def validate(self) -> None:
        others = {n for n, it in self.given().items() if it is not False} - {"undo", "note"}
        if self.undo and others - declared(ComputeOptions).keys():
            raise UsageError("--undo takes no source, and no other option but --data.")


class ForgetOptions(Noted, kw_only=False):
    users: "Ids" = option(
        None, "Their ids.", argument=True, required=True, repeat=True, metavar="USER..."
    )
    _: KW_ONLY
    data: str | None = data_option()


class ListModelsOptions(Noted):
    data: str | None = option(None, "Only the models of this dataset.")
    sort: str | None = metric_option("Best first, by validation.", "latest first")


class PruneOptions(Noted):
    keep: int = option(None, "How many of the best, and of the latest, stay.", min=0, required=True)
    data: str | None = data_option()
    sort: str | None = metric_option()
    dry_run: bool = option(False, "Only say what would go.")


class LoadOptions(Noted, kw_only=False):
    model: Model = option(None, 'A registered name, "best", or a file.', shown="the default one")


def _distinct(values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(values))


def _listed(value: Any) -> tuple[Any, ...]:
    return _distinct(value if isinstance(value, list | tuple) else [value])


class ListMetricOptions(Options):
    """How lists are scored."""

    top: int | Sequence[int] = option(
        (10,), "The lengths of lists, such as 5,10,20.", 1, 10**9, parse=_distinct, repeat=True
    )
    include_rated: bool = option(False, "Count repeat purchases as hits too.")

    def validate(self) -> None:
        if not self.top:
            raise UsageError("--top needs the length of a list, such as 10.")


class HoldoutOptions(ListMetricOptions):
    """What is scored. The fields are the keywords of `Holdout.of`."""

    split: Literal["test", "valid"] = option("test", "The part to score.")


class EvaluateOptions(
    ModelChoice, HoldoutOptions, LogOptions, ComputeOptions, Noted, kw_only=False
):
    model: Model = _model_option()
    _: KW_ONLY
    against: Model = option(None, "Compare it with this model or baseline too.")
    test: "Sources" = option(
        None, "Score the model on these later interactions.", metavar="FILE", repeat=True
    )
    predictions: "Sources" = option(
        None, "Score another tool's user,item,predicted_rating.", metavar="FILE"
    )
    lists: "Sources" = option(None, "Score another tool's user,rank,item.", metavar="FILE")
    likelihood: bool = option(False, "Add how likely each RBM finds the held-out part.")

    @property
    def is_external(self) -> bool:
        """Whether another tool's output is scored, and not a model."""
        return self.predictions is not None or self.lists is not None

    def validate(self) -> None:
        reading = self.given(LogOptions).keys()
        if self.is_external:
            if self.likelihood:
                raise UsageError("--likelihood is of a model's RBMs. Leave it out.")
            if self.model is not None or self.test is not None or reading - {"encoding"}:
                raise UsageError(
                    "--predictions and --lists are scored on the split of --data. Leave out "
                    "--model, --test and the flags that read it; --against compares them with a "
                    "model."
                )
        elif self.test is None and reading:
            raise UsageError(f"{flag(min(reading))} says how to read a file. Add --test FILE.")
        elif self.test is not None and self.split != "test":
            raise UsageError("--test takes the place of the test part. Leave out --split.")


class BaselineOptions(HoldoutOptions, ComputeOptions, Noted, kw_only=False):
    data: Data = data_option()
    methods: Sequence[str] = option(
        (),
        "constant, user-mean, item-mean, bias, popular, als, mf, autoencoder, ease, ease-top, "
        "item-knn, trending, transitions, favourites or content.",
        parse=_distinct,
        shown="those that eval chooses among",
        argument=True,
        repeat=True,
        metavar="METHOD",
    )
    _: KW_ONLY
    model: "Model | Sequence[Model]" = option(
        None,
        "Add this model's row. Repeat it for more.",
        parse=_listed,
        metavar="NAME|PATH",
        repeat=True,
    )
    value: float | None = option(
        None,
        "The rating that `constant` predicts.",
        metavar="STARS",
        shown="3.5 in 5, else the mean",
    )
    factors: int | Sequence[int] = option(
        (16,), "The numbers of factors of `mf`, a row for each.", min=1, max=1000, parse=_distinct
    )
    epochs: int | None = option(
        None, "Epochs of `mf` and `autoencoder`.", min=1, shown="until validation stalls"
    )
    seed: int = option(0, "The seed of `mf` and `autoencoder`.", min=0, max=2**32 - 1)

    def validate(self) -> None:
        if not self.factors:
            raise UsageError("--factors needs a number of factors, such as 16.")


class CrossvalOptions(ListMetricOptions, Settings, ComputeOptions, Noted, kw_only=False):
    data: Data = data_option()
    _: KW_ONLY
    folds: int = option(
        5, "Random folds; under --split time, rolling windows.", min=2, max=100, metavar="K"
    )
    seeds: int = option(1, "Do it all this many times, from --seed up.", min=1, max=100)
    baselines: Sequence[str] = option(
        (), "Score these on the same folds, such as bias,ease.", parse=_distinct, repeat=True
    )
    refit: bool = option(False, "Refused: a fold must stay unseen.", flag=False)

    def validate(self) -> None:
        if self.refit:
            raise UsageError("--refit would learn from the fold that is scored. Leave it out.")


class TuneOptions(Naming, Settings, ComputeOptions, Noted):
    data: str | None = data_option()
    trials: int = option(20, "How many settings this process tries.", min=1)
    metric: str | None = metric_option()
    storage: str | None = option(
        None, "Keep the study here, to share it or add to it.", metavar="URL|FILE"
    )
    study: str | None = option(None, "The study's name.", shown="from the data and the metric")
    refit: bool = option(False, "The winner is never refitted.", flag=False)


class ExportOptions(ModelChoice, ComputeOptions, Noted):
    what: Literal["users", "items", "split"] = option(
        None,
        "The hidden activations of either, or the parts as CSV files.",
        argument=True,
        required=True,
        metavar="users|items|split",
    )
    layer: int | None = option(
        None, "The hidden layer: 1, or higher with a --stack.", min=1, shown="the top"
    )
    force: bool = option(False, "Replace the files of a split.")

    def validate(self) -> None:
        if self.what == "split" and self.layer:
            raise UsageError("--layer is for the features of users and items. Leave it out.")
        if self.what != "split" and self.force:
            raise UsageError("--force is for `export split`. Leave it out.")
