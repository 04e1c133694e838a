"""Appending to a dataset."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbmrec_cli.data.build import refreshed
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs import prepare as job
from rbmrec_cli.jobs.options import PrepareOptions
from rbmrec_cli.store.datasets import Datasets

DAY = 1_700_000_000
KINDS = {"view": 1, "buy": 5}
EVENTS = st.lists(
    st.tuples(*map(st.sampled_from, ("ab", "xyz", range(4), list(KINDS)))),
    min_size=1,
    max_size=12,
)


def prepare(source, save=False, **given):
    return job.prepare(PrepareOptions.parse({"source": source, **given}), save=save)


def log(rows, columns=("user", "item", "rating", "time")):
    frame = pd.DataFrame(rows, columns=list(columns[: len(rows[0])]))
    return frame.assign(time=frame["time"] + DAY) if "time" in frame else frame


def whole(source, **flags):
    return prepare(source, ratios=(100, 0, 0), **flags)


def entries(dataset, mask=None):
    ratings = dataset.ratings if mask is None else dataset.ratings.where(mask)
    users = np.array(dataset.users.tolist())[ratings.rows]
    items = np.array(dataset.catalogue.ids.tolist())[ratings.indices]
    times = None if ratings.times is None else ratings.times - DAY
    columns = users, items, ratings.values if dataset.scale else None, times, ratings.weights
    return list(zip(*(it.tolist() for it in columns if it is not None), strict=True))


@pytest.mark.parametrize("weights", [None, KINDS], ids=["plain", "weighted"])
@pytest.mark.parametrize("repeats", [False, True, None], ids=["newest", "repeats", "by-the-data"])
@settings(max_examples=10)
@given(EVENTS, EVENTS)
def test_growing_equals_preparing_it_all_and_adds_nothing_twice(
    extend, repeats, weights, first, second
):
    first, second = (log(rows, ("user", "item", "time", "event")) for rows in (first, second))
    old = whole(first, repeats=repeats, weights=weights)
    growth = extend(old, second)
    grown = growth.dataset
    both = whole([first, second], repeats=repeats, weights=weights)
    assert (sorted(entries(grown)), grown.repeats) == (sorted(entries(both)), both.repeats)
    assert set(entries(grown, growth.is_added)) == set(entries(grown)) - set(entries(old))
    assert growth.added + sum(growth.dropped.values()) == len(second)
    assert grown.users.starts_with(old.users) and grown.catalogue.ids.starts_with(old.catalogue.ids)
    assert all((np.diff(grown.ratings.times[span]) >= 0).all() for span in grown.ratings.spans())
    again = extend(grown, [second, first])
    assert (again.dataset.fingerprint, again.dataset.state) == (grown.fingerprint, grown.state)


ORDER_LINES = st.lists(
    st.tuples(*map(st.sampled_from, ("ab", "xy", (1, 2, 3, -1, -2, -3)))), min_size=2, max_size=14
)


def orders(lines, first_hour=0):
    frame = pd.DataFrame(lines, columns=["user", "item", "quantity"])
    return frame.assign(time=DAY + 3600 * (first_hour + frame.index))


@settings(max_examples=25)
@given(ORDER_LINES, st.data())
def test_returns_cancel_alike_in_one_file_and_over_overlapping_updates(extend, lines, data):
    lines = orders([("c", "z", 1), ("a", "x", 1), ("b", "y", 1), *lines])
    cut = data.draw(st.integers(3, len(lines) - 1))
    grown = whole(lines[:cut], repeats=True)
    for part in (lines[data.draw(st.integers(0, cut)) :], lines):
        grown = extend(grown, part, force=True).dataset
        both = whole(lines, repeats=True)
        ours, theirs = (zip(entries(it), it.quantities, strict=True) for it in (grown, both))
        assert sorted(ours) == sorted(theirs)


def test_a_return_cancels_the_purchase_that_it_gives_back(extend):
    lines = orders([("a", "x", 12), ("a", "x", 6), ("a", "y", 5), ("a", "x", -12), ("a", "y", -2)])
    held = whole(lines)
    assert entries(held) == [("a", "x", 3600), ("a", "y", 7200)]
    assert held.origin["dropped"] == {"returns": 2, "purchases that were returned": 1}
    assert len(entries(whole(lines, keep_returned=True))) == 3

    partly = extend(held, orders([("a", "y", -1)], 10))
    assert (entries(partly.dataset), partly.added) == (entries(held), 0)
    wholly = extend(partly.dataset, orders([("a", "y", -2), ("nobody", "y", -1)], 11)).dataset
    assert entries(wholly) == [("a", "x", 3600)]
    assert entries(extend(whole(lines, keep_returned=True), orders([("a", "y", -5)], 9)).dataset)[
        -1
    ] == ("a", "y", 7200)


@pytest.mark.parametrize(
    "flags", [{"repeats": True}, {"repeats": True, "in_order": True}, {"weights": KINDS}], ids=str
)
def test_without_times_each_file_counts_once(extend, flags):
    rng = np.random.default_rng(0)
    days = [
        pd.DataFrame({"user": rng.integers(5, size=40), "item": rng.integers(5, size=40)}).assign(
            event="view"
        )
        for _ in range(4)
    ]

    def purchases(dataset):
        weights = dataset.ratings.weights
        return dataset.ratings.size if weights is None else weights.sum()

    grown = whole(days[0], **flags)
    for day in days[1:3]:
        grown = extend(grown, day).dataset
    assert purchases(grown) == 120
    assert extend(grown, days[:3]).dataset.state == grown.state
    assert purchases(extend(grown, [days[3], days[1], days[3]]).dataset) == 160
    assert purchases(extend(grown, pd.concat(days[2:])).dataset) == 160  # an export that has grown


@pytest.mark.parametrize("repeats", [False, True])
def test_a_correction_under_the_same_date_replaces(extend, repeats):
    old = whole(log([("m", "x", 5, 5), ("m", "y", 1, 6)]), repeats=repeats)
    growth = extend(old, log([("m", "x", 1, 5), ("m", "y", 2, 6), ("m", "y", 1, 6)]))
    assert entries(growth.dataset) == [("m", "x", 1, 5), ("m", "y", 1, 6)]
    assert (growth.added, growth.replaced) == (1, 1)


SPELLINGS = {
    "iso": lambda times: times.astype(str),
    "ms": lambda times: times.astype("int64") // 10**6,
    "µs": lambda times: times.astype("int64") // 10**3,
    "ns": lambda times: times.astype("int64"),
    "seconds": lambda times: times.dt.floor("s").astype(str),
    "minutes": lambda times: times.dt.floor("min").astype(str),
    "days": lambda times: times.dt.floor("D").astype(str),
}


@pytest.mark.parametrize("repeats", [False, True])
@pytest.mark.parametrize("weights", [None, KINDS], ids=["plain", "weighted"])
def test_the_same_instants_in_another_unit_add_nothing(extend, repeats, weights):
    rng = np.random.default_rng(0)
    times = pd.Series(DAY * 10**9 + 1000 * rng.integers(10**12, size=100)).astype("datetime64[ns]")
    rows = pd.DataFrame({"user": rng.integers(6, size=100), "item": rng.integers(6, size=100)})
    rows["event"] = rng.choice(list(KINDS), 100)
    files = {name: rows.assign(time=spelt(times)) for name, spelt in SPELLINGS.items()}
    for first, *others in (files, ["minutes", "iso", "seconds"]):
        held = whole(files[first], repeats=repeats, weights=weights)
        assert {it: extend(held, files[it]).added for it in others} == dict.fromkeys(others, 0)


def test_a_second_purchase_within_the_minute_is_no_copy(extend):
    held = whole(log([("a", "x", 5, 40), ("a", "x", 5, 7), ("a", "x", 4, 9)]), repeats=True)
    assert (DAY + 40) % 60 == 0 and extend(held, log([("a", "x", 5, 41)])).added == 1


def test_a_newer_rating_replaces_the_older(extend):
    old = whole(log([("m", "x", 1, 5), ("m", "y", 5, 6), ("m", "z", 3, 7)]))
    growth = extend(old, log([("m", "x", 4, 9), ("m", "y", 2, 1), ("a", "b", 2, 8)]))
    assert entries(growth.dataset) == [
        ("m", "y", 5, 6),
        ("m", "z", 3, 7),
        ("m", "x", 4, 9),
        ("a", "b", 2, 8),
    ]
    assert growth.is_added.tolist() == [False, False, True, True]
    assert (growth.replaced, growth.dropped) == (1, {"events that are held already": 1})


def test_a_rating_a_little_off_the_scale_is_kept_as_it_is(extend):
    old = whole(log([("a", "x", 3, 1), ("a", "y", 5, 2)]))
    grown = extend(old, log([("a", "z", 1, 3)])).dataset
    assert (entries(grown)[-1], grown.scale.low, refreshed(grown).scale.low) == (
        ("a", "z", 1, 3),
        3,
        1,
    )


def test_a_dataset_of_format_1_grows(extend):
    old = Datasets(Path(__file__).parents[1] / "store" / "format-1").load("dataset")
    assert (old.ratings.times, old.catalogue.features) == (None, None)
    user, item, stars = entries(old)[0]
    more = log([(user, "late", 3, 2), (user, item, 1 + stars % 5, 1), ("zed", item, 4, 0)])
    growth = extend(old, more)
    assert entries(growth.dataset, growth.is_added) == [
        (user, item, 1 + stars % 5),
        (user, "late", 3),
        ("zed", item, 4),
    ]
    assert growth.dataset.ratings.size == old.ratings.size + 2
    assert extend(growth.dataset, more).dropped == {"events that are held already": 3}
    assert refreshed(growth.dataset).ratings.times is None


def test_titles_bring_listed_items_whose_new_features_wait_for_training(extend):
    def titles(*rows):
        return pd.DataFrame(rows, columns=["item", "title", "genres", "tags"])

    first = titles(
        ("x", "Red Kite", "Toy", "wind"),
        ("y", "Red Mug", "Home", ""),
        ("n", "Ball", "Toy", ""),
        ("o", "Old", "", ""),
    )
    old = whole(log([("a", "x"), ("a", "y")]), titles=first)
    more = titles(
        ("t", "Red Top", "Toy|Wood", "wind"), ("x", "Big Kite", "Toy", "wind"), ("o", "", "", "")
    )
    grown = extend(old, log([("b", "n"), ("b", "q")]), titles=more).dataset
    catalogue = grown.catalogue
    assert catalogue.ids.tolist() == ["x", "y", "n", "o", "q", "t"]
    assert catalogue.details()[0][:2] == ("Big Kite", "Toy")
    assert grown.is_new.tolist() == [False, False, False, True, False, True]
    assert grown.listable.tolist() == [True, True, True, False, True, True]
    assert catalogue.feature_names.tolist() == ["genres=toy", "title=red"]
    assert catalogue.features.lengths.tolist() == [2, 1, 1, 0, 0, 2]
    names = refreshed(grown).catalogue.feature_names.tolist()
    assert names == ["genres=toy", "tags=wind", "title=red"]
    assert extend(grown, None, titles=titles(("u", "Up", "", ""))).dataset.new_items == 3


def test_a_logs_own_descriptions_only_fill_gaps(extend):
    def lines(*rows):
        return pd.DataFrame(rows, columns=["user", "item", "description"])

    old = whole(lines(("a", "1", "Red kite"), ("b", "2", "Blue mug"), ("b", "1", "Red kite")))
    grown = extend(old, lines(("a", "2", "damaged in post"), ("a", "3", "Green hat"))).dataset
    assert grown.catalogue.titles.tolist() == ["Red kite", "Blue mug", "Green hat"]


def test_more_is_read_as_the_first_was(extend, tmp_path, home):
    (tmp_path / "1.csv").write_text("Kunde#Ware#Tag\n7.0#x#03/14/2024\n")
    (tmp_path / "2.csv").write_text("Kunde#Ware#Tag\n7#y#04/01/2024\n")
    (tmp_path / "3.csv").write_text("Kunde#Ware#Tag\n")
    whole(tmp_path / "1.csv", sep="#", columns="user=Kunde,item=Ware,time=Tag", save=True)
    old = Datasets(home / "datasets").load("1")
    grown = extend(old, tmp_path / "2.csv").dataset
    assert (grown.users.tolist(), np.diff(grown.ratings.times)) == (["7.0"], 18 * 86400)
    assert extend(old, tmp_path / "3.csv").dataset.fingerprint == old.fingerprint


def test_an_update_keeps_the_order_of_day_and_month_for_the_next(extend):
    def day(item, date):
        return pd.DataFrame({"user": ["a"], "item": [item], "time": [date]})

    grown = extend(whole(day("x", "2024-04-01")), day("y", "4/13/2024")).dataset
    times = extend(grown, day("z", "5/2/2024")).dataset.ratings.times
    assert (np.diff(times) / 86400).tolist() == [12, 19]


def test_a_switch_that_prepare_had_can_be_turned_off(extend):
    held = whole(log([("a", "x", 1, 1), ("a", "y", 5, 2)]), skip_bad_rows=True)
    bad = log([("a", "z", "many", 3), ("a", "w", "2", 3)])
    assert extend(held, bad).added == 1
    with pytest.raises(RbmrecError, match="many"):
        extend(held, bad, skip_bad_rows=False)


@pytest.mark.parametrize(
    ("more", "cause"),
    [([("a", "z", 10, 3)], "far off the model's scale"), ([("a", "z", 3, 3 - DAY)], "positions")],
)
def test_rows_of_another_kind_are_refused(extend, more, cause):
    with pytest.raises(RbmrecError, match=cause):
        extend(whole(log([("a", "x", 1, 1), ("a", "y", 5, 2)])), log(more))


def test_a_grown_dataset_is_split_again_but_keeps_a_given_test_part(extend):
    rows = log([("a", item, 1 + at, at) for at, item in enumerate("wxy")])
    grown = extend(prepare(rows, split="leave-one-out"), log([("a", "z", 1, 9)])).dataset
    assert grown.parts.tolist() == [Part.TRAIN, Part.VALID, Part.TEST, Part.TRAIN]
    assert refreshed(grown).parts.tolist() == [Part.TRAIN, Part.TRAIN, Part.VALID, Part.TEST]
    assert refreshed(grown).state == grown.state != grown.fingerprint

    grown = extend(whole(rows[::2], test=rows[1:2]), log([("a", "z", 1, 9)])).dataset
    again = refreshed(grown)
    assert entries(again, again.parts == Part.TEST) == [("a", "x", 2, 1)]


@pytest.mark.parametrize("prefixes", [("c", "p"), ("", "")], ids=["named", "numbered"])
def test_ids_that_only_look_new_are_refused(extend, prefixes):
    def rows(users, items):
        return pd.DataFrame({"user": users, "item": items})

    users = [f"{prefixes[0]}{n + 1}" for n in range(90)]
    items = [f"{prefixes[1]}{n % 30 + 1}" for n in range(90)]
    held, padded = (
        whole(rows(users, items)),
        [re.sub(r"\d", r"00\g<0>", it, count=1) for it in items],
    )
    for wrong, cause in [
        (rows(items, users), "users of these rows are the dataset's items"),
        (rows(users, padded), "leading zeros"),
        (rows(users[:1], padded[:1]), "leading zeros"),
        (rows(users, [f"sku-{it}" for it in items]), "only 0 of these 30 items"),
        (rows([f"{it}@shop" for it in users], items), "only 0 of these 90 users"),
    ]:
        with pytest.raises(RbmrecError, match=f"{cause}.*--force"):
            extend(held, wrong)
        assert extend(held, wrong, force=True).added
    with pytest.raises(RbmrecError, match="leading zeros"):
        extend(whole(rows(users, padded)), rows(users[:3], items[3:6]))
    assert extend(held, rows(users[:5], [f"{prefixes[1]}{n}" for n in range(31, 36)])).added == 5


def test_utf_8_is_not_read_in_the_encoding_that_prepare_had(extend, tmp_path):
    for encoding, item in (("latin-1", "x"), ("utf-8", "y"), ("cp1252", "z")):
        (tmp_path / encoding).write_text(f"user,item\nZoë,{item}\nAl,x\n", encoding)
    held = whole(tmp_path / "latin-1", encoding="latin-1")
    with pytest.raises(RbmrecError, match="--encoding utf-8"):
        extend(held, tmp_path / "utf-8")
    for file, flags in (("utf-8", {"encoding": "utf-8"}), ("cp1252", {})):
        assert extend(held, tmp_path / file, **flags).dataset.users.tolist() == ["Al", "Zoë"]


def test_items_without_titles_get_a_note(extend):
    def notes(item, titles=None):
        heard = []
        extend(held, log([("a", item)]), titles=titles, note=heard.append)
        return "\n".join(heard)

    titles = pd.DataFrame({"item": ["x"], "title": ["Kite"]})
    held = whole(log([("a", "x")]), titles=titles)
    assert "no title and will show their id: 1, such as 'new'" in notes("new")
    assert "no title" not in notes("new", titles.assign(item="new"))


def test_a_date_in_the_future_is_a_bad_row_unless_the_data_is_of_the_future(extend):
    later = log([("a", "y", 5, 10), ("b", "y", 4, 10**10)])
    held = whole(log([("a", "x", 5, 0), ("b", "x", 4, 0)]))
    with pytest.raises(RbmrecError, match=r"row 2: .* in the future.*--skip-bad-rows"):
        extend(held, later)
    assert extend(held, later, skip_bad_rows=True).dropped == {"a date in the future": 1}
    assert extend(whole(later[1:]), log([("c", "y", 4, 10**10)])).added == 1
