"""The whole job of `prepare`, from Python: frames, several files, events and features."""

import io

import numpy as np
import pandas as pd
import pytest

from rbmrec_cli.data import catalogue
from rbmrec_cli.data.build import refreshed
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.jobs import prepare as job
from rbmrec_cli.jobs.options import PrepareOptions
from rbmrec_cli.store.datasets import dataset_header, dataset_tensors
from rbmrec_cli.store.home import Home
from rbmrec_cli.training.config import Config
from rbmrec_cli.training.run_file import Run, write_run

TEXT = "user,item,rating,time\n" + "".join(
    f"{user},{item},{0.5 + (user + item) % 5},2024-01-{1 + item:02} 10:00:{user:02}\n"
    for user in range(10)
    for item in range(6)
)
EVENTS = """visitorid,event,itemid,timestamp,quantity
a,view,x,1700000001,1
a,View,x,1700000002,1
a,buy,x,1700000002,2
a,buy,x,1700000002,2
a,remove,y,1700000003,1
a,buy,z,1700000004,-1
b,view,x,1700000005,1
"""
TITLES = """item,title,genres,year,tags,brand
0,The Red Kite,Toy,1991,wind|cloth,Acme
1,Red Mug (1993),Home,,clay,Acme
2,The Lamp,Home,2004,,Lux
9,Kite Line,Toy,1991,wind,Lux
"""


def prepare(source, save=False, **given):
    return job.prepare(PrepareOptions.parse({"source": source, **given}), save=save)


def frame(text):
    return pd.read_csv(io.StringIO(text))


def whole(source, **flags):
    return prepare(source, ratios=(100, 0, 0), **flags)


def contents(dataset):
    return {name: tensor.tobytes() for name, tensor in dataset_tensors(dataset).items()}


@pytest.fixture
def file(tmp_path):
    def file(text, name="shop.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return file


@pytest.mark.parametrize(
    "change",
    [
        lambda it: it,
        lambda it: it.astype({"user": float, "item": "Int64", "rating": "float32"}),
        lambda it: it.astype({"user": "category", "item": str}),
        lambda it: it.astype({"time": "datetime64[ns]"}),
        lambda it: it.assign(time=pd.to_datetime(it.time, utc=True).dt.tz_convert("Asia/Tokyo")),
        lambda it: it.assign(time=pd.to_datetime(it.time).dt.to_period("s")),
        lambda it: it.assign(user=[user if user % 2 else str(user) for user in it.user]),
        lambda it: it.set_index(["user", "item"]),
        lambda it: it.set_axis(range(4), axis=1),
        lambda it: it.sample(frac=1, random_state=0),
        lambda it: [it[:7], it[7:]],
        lambda it: it.reindex([*it.index, 99]),
    ],
)
def test_a_frame_gives_its_files_dataset(file, home, change):
    expected = prepare(file(TEXT), titles=file(TITLES, "titles.csv"), split="latest")
    found = prepare(change(frame(TEXT)), titles=frame(TITLES), split="latest")
    assert contents(found) == contents(expected)
    assert not home.exists()


def test_a_frame_is_not_sniffed():
    users = ["user", "007", "NA", "a,b", "Total"]
    dataset = whole(pd.DataFrame({"user": users, "item": ["item", *"wxyz"]}))
    assert sorted(dataset.users.tolist()) == sorted(users)


def test_a_null_rating_in_a_frame_is_placed():
    ratings = pd.DataFrame({"user": [1, 2, 3], "item": 1, "rating": [4, None, 2]})
    with pytest.raises(RbmrecError, match="row 2: the rating is missing"):
        whole(ratings)
    assert whole(ratings, unrated="").ratings.rated().values.tolist() == [4, 2]


@pytest.mark.parametrize(
    "flags",
    [
        {"split": "loo"},
        {"ratios": (50, 50)},
        {"seed": -1},
        {"split": "latest", "test_from": "2024-01-05"},
        {"split": "time", "test_from": "5/1/2024"},
        {"split": "time", "test_from": "2024-01-05", "ratios": "80/10/10"},
        {"top_items": 0},
        {"min_user_ratings": 1.5},
        {"like_from": "high"},
        {"layout": "tall"},
        {"weights": "view"},
        {"weights": {"view": -1}},
        {"item_features": "none,genres"},
        {"title_columns": "colour=Farbe"},
        {"titles": 3},
        {"colums": "user,item"},
    ],
    ids=str,
)
def test_settings_are_checked_before_a_file_is_opened(flags):
    with pytest.raises(UsageError):
        prepare("absent.csv", **flags)


@pytest.mark.parametrize("date", ["2024-01-05", pd.Timestamp("2024-01-05 11:00+01:00")], ids=str)
def test_a_date_starts_the_test_part_and_validation_comes_just_before_it(date):
    dataset = prepare(frame(TEXT), split="time", test_from=date)
    assert dataset.split_sizes() == {"train": 38, "valid": 2, "test": 20}
    assert (np.diff(dataset.parts[dataset.ratings.times.argsort()].astype(int)) >= 0).all()


@pytest.mark.parametrize("date", ["2024-01-01", "2024-01-07"])
def test_a_test_date_outside_the_data_is_refused_with_its_range(date):
    with pytest.raises(RbmrecError, match="between 2024-01-01 and 2024-01-06"):
        prepare(frame(TEXT), split="time", test_from=date)


def test_a_folder_of_exports_is_one_log(file, tmp_path):
    head, *rows = TEXT.splitlines(keepends=True)
    days = [
        file(head + "".join(rows[a:b]), f"days/{a}.csv") for a, b in ((0, 40), (30, 60), (9, 9))
    ]
    titles = file(TITLES, "days/products.csv")
    expected = contents(prepare(file(TEXT), titles=titles))
    assert contents(prepare(days, titles=titles)) == expected
    assert contents(prepare(tmp_path / "days", titles=titles)) == expected
    with pytest.raises(RbmrecError, match="different columns"):
        prepare(tmp_path / "days")
    notes = []
    file("user,item\na,x\n", "days/ratings.csv")
    assert whole(tmp_path / "days", note=notes.append).ratings.size == 1
    assert "Left out 0.csv, 30.csv, 9.csv, products.csv" in notes[0]


def test_an_export_in_a_folder_can_give_the_titles_too(file, tmp_path):
    days = [file(f"user,item,title\na,{day},Mug\n", f"days/{day}.csv") for day in (1, 2)]
    assert whole(tmp_path / "days", titles=days[0]).ratings.size == 2
    assert whole(tmp_path / "days", titles=days).catalogue.titles.tolist() == ["Mug", "Mug"]


def test_several_files_are_judged_together(file):
    days = [file(f"user,item,date\na,{day},03/{day}/2024\n", f"{day}.csv") for day in (12, 13)]
    assert np.diff(whole(days).ratings.times).tolist() == [86400]
    with pytest.raises(RbmrecError, match=r"bad\.csv, line 3: the item is missing"):
        whole([*days, file("user,item,date\na,x,03/14/2024\nb,,03/14/2024\n", "bad.csv")])
    with pytest.raises(RbmrecError, match="--columns time=_"):
        whole(files := [*days, file("user,item\nb,x\n")])
    assert whole(files, columns="time=_").ratings.size == 3


def test_repeated_titles_and_test_files_are_all_used(cli, file):
    flags = [
        "--test",
        file("0,7,4,2024-02-01\n", "a.csv"),
        "--test",
        file("1,7,2,2024-02-01\n", "b.csv"),
    ]
    flags += ["--titles", file("item,title\n0,Up\n", "c.csv"), "--titles", file(TITLES, "d.csv")]
    assert cli.json("prepare", file(TEXT), *flags)["splits"]["test"] == 2
    assert Home().datasets.load("shop").catalogue.titles.tolist()[:2] == ["Up", "Red Mug (1993)"]


@pytest.mark.parametrize(
    ("repeats", "weights", "times"), [(False, [7, 1], [2, 5]), (True, [1, 6, 1], [1, 2, 5])]
)
def test_the_weights_of_events_add_up(file, repeats, weights, times):
    whole(file(EVENTS), weights="buy=5,view=1,remove=0", repeats=repeats, save=True)
    dataset = Home().datasets.load("shop")
    assert (dataset.ratings.weights.tolist(), dataset.repeats) == (weights, repeats)
    assert (dataset.ratings.times - 1_700_000_000).tolist() == times
    assert dataset.ratings.size + sum(dataset.origin["dropped"].values()) == 7


def test_every_kind_of_event_needs_a_weight(file):
    with pytest.raises(RbmrecError, match="line 6: --weights has no weight for 'remove'"):
        whole(file(EVENTS), weights={"buy": 5, "view": 1})
    with pytest.raises(RbmrecError, match="--columns event=NAME"):
        whole(file(TEXT), weights="buy=1")


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        (None, "genres=home genres=toy tags=wind title=kite title=red year=1991 years=1990"),
        ("Brand,tags", "brand=acme brand=lux tags=wind"),
    ],
)
def test_item_features(columns, names):
    whole(frame(TEXT), titles=frame(TITLES), item_features=columns, save=True)
    catalogue = Home().datasets.load("frame").catalogue
    assert catalogue.feature_names.tolist() == names.split()
    of_new_item = [
        catalogue.feature_names[at] for at in catalogue.features.take(np.array([6])).indices
    ]
    assert of_new_item == [it for it in names.split() if not it.endswith(("home", "red", "acme"))]


def test_features_can_be_left_out_and_tags_need_no_title():
    assert not whole(frame(TEXT), titles=frame(TITLES), item_features="none").catalogue.features
    tagged = whole(frame(TEXT), titles=frame("item,tags\n0,a|b\n1,b\n2,c\n")).catalogue
    assert tagged.features.lengths.tolist() == [1, 1, 0, 0, 0, 0]
    with pytest.raises(RbmrecError, match="no column is named 'colour'"):
        whole(frame(TEXT), titles=frame(TITLES), item_features="colour")


def test_new_items_end_the_catalogue_and_are_not_listed():
    dataset = prepare(frame(TEXT), titles=frame(TITLES), top_items=2)
    assert dataset.catalogue.ids.tolist() == ["0", "1", "9"]
    assert dataset.listable.tolist() == [True, True, False]
    header = dataset_header(dataset)
    assert (header["items"], header["new_items"]) == (2, 1)
    assert dataset.fingerprint == prepare(frame(TEXT), top_items=2).fingerprint


def test_a_far_larger_titles_file_brings_no_new_items(monkeypatch):
    monkeypatch.setattr(catalogue, "MAX_NEW_ITEMS", 10)
    titles, notes = pd.DataFrame({"item": range(30), "title": "Same"}), []
    assert prepare(frame(TEXT), titles=titles, note=notes.append).new_items == 0
    assert any("--max-new-items 24" in note for note in notes)
    assert prepare(frame(TEXT), titles=titles, max_new_items=24).new_items == 24


def test_the_defaults_follow_the_data():
    def chosen(source, **flags):
        dataset = prepare(source, note=(notes := []).append, **flags)
        assert sum(note.startswith("From the data") for note in notes) == 1
        return dataset.split_method, dataset.repeats

    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": rng.integers(20, size=400), "item": rng.integers(30, size=400)})
    dated = log.assign(time=1.7e9 + 3600 * log.index)
    assert chosen(dated) == ("time", True)
    assert (
        chosen(dated, repeats=False)
        == chosen(dated.assign(rating=log.item % 5 + 1))
        == ("time", False)
    )
    assert chosen(dated.drop_duplicates(["user", "item"])) == ("time", False)
    assert chosen(log, in_order=True) == chosen(log.assign(position=log.index)) == ("latest", True)
    assert chosen(log) == ("random", True)
    assert chosen(dated.assign(user=log.index // 4)) == ("latest", True)  # visits of four clicks
    assert chosen(dated.assign(time=1.7e9)) == ("latest", False)
    assert chosen(dated[:300], test=dated[300:]) == ("time", True)
    assert chosen(dated[::2], test=dated[1::2]) == ("random", True)


def test_a_movielens_set_keeps_its_random_split(tmp_path):
    frame(TEXT).set_axis(["userId", "movieId", "rating", "timestamp"], axis=1).to_csv(
        tmp_path / "ratings.csv", index=False
    )
    (tmp_path / "movies.csv").write_text("movieId,title,genres\n1,Heat (1995),Crime\n")
    assert prepare(tmp_path).split_method == "random"
    assert prepare(tmp_path / "ratings.csv").split_method == "time"


def test_a_log_that_was_too_thin_is_split_by_time_once_it_has_grown(extend):
    log = pd.DataFrame({"user": np.arange(200) % 7, "item": np.arange(200)})
    log["time"] = 1.7e9 + 3600 * log.index
    first = prepare(log[:4])
    assert first.split_sizes() == {"train": 4, "valid": 0, "test": 0}
    grown = refreshed(extend(first, log[4:], force=True).dataset)
    assert grown.fingerprint == prepare(log).fingerprint and grown.split_method == "time"


@pytest.mark.parametrize(
    "change", [{"split": "user"}, {"titles": frame(TITLES)}], ids=["split", "items"]
)
def test_a_set_with_an_unfinished_run_is_replaced_only_by_force(change):
    first = prepare(frame(TEXT), save=True)
    Home().runs.root.mkdir()
    write_run(Home().runs.path("mine"), Run("mine", "frame", first.fingerprint, Config.of()))
    prepare(frame(TEXT), save=True)
    with pytest.raises(RbmrecError, match=r"unfinished run needs it \(mine\)"):
        prepare(frame(TEXT), save=True, **change)
    forced = prepare(frame(TEXT), save=True, force=True, **change)
    assert contents(Home().datasets.load("frame")) == contents(forced)


def test_real_order_lines_go_in_as_they_are(real_data):
    lines = pd.read_csv(real_data / "online-retail.csv.xz", dtype=str)
    shop = prepare(lines)
    assert (shop.split_method, shop.repeats, shop.ratings.size) == ("time", True, 384_757)
    assert all(shop.catalogue.titles.tolist())
    shop = prepare(lines, split="random", repeats=False, keep_returned=True)
    assert (len(shop.users), len(shop.catalogue), shop.ratings.size) == (4339, 3665, 266_802)
    assert shop.origin["dropped"] == {"returns": 8905, "repeated pairs": 131_122}
