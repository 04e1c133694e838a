"""Appending to a dataset."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbmrec_cli.data.build import split_again
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs import prepare as job
from rbmrec_cli.jobs.options import PrepareOptions
from rbmrec_cli.jobs.prepare import extend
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
@pytest.mark.parametrize("repeats", [False, True], ids=["newest", "repeats"])
@settings(max_examples=12)
@given(EVENTS, EVENTS)
def test_growing_equals_preparing_it_all_and_adds_nothing_twice(repeats, weights, first, second):
    first, second = (log(rows, ("user", "item", "time", "event")) for rows in (first, second))
    old = whole(first, repeats=repeats, weights=weights)
    growth = extend(old, second)
    grown = growth.dataset
    both = whole([first, second], repeats=repeats, weights=weights)
    assert sorted(entries(grown)) == sorted(entries(both))
    assert set(entries(grown, growth.is_added)) == set(entries(grown)) - set(entries(old))
    assert growth.added["ratings"] + sum(growth.dropped.values()) == len(second)
    assert grown.users.tolist()[: len(old.users)] == old.users.tolist()
    assert grown.catalogue.ids.tolist()[: len(old.catalogue)] == old.catalogue.ids.tolist()
    assert all((np.diff(grown.ratings.times[span]) >= 0).all() for span in grown.ratings.spans())
    again = extend(grown, [second, first])
    assert (again.dataset.fingerprint, again.is_added.any()) == (grown.fingerprint, False)


@pytest.mark.parametrize("flags", [{}, {"repeats": True}, {"weights": KINDS}], ids=str)
def test_without_times_the_same_file_adds_nothing_twice(flags):
    def events(*pairs):
        return log([(*pair, "view") for pair in pairs], ("user", "item", "event"))

    first = extend(whole(events("ax", "ax"), **flags), events("ay", "ay", "bx"))
    assert first.added["ratings"] == (3 if "repeats" in flags else 2)
    assert extend(first.dataset, events("ay", "ay", "bx")).added["ratings"] == 0


def test_a_newer_rating_replaces_the_older():
    old = whole(log([("m", "x", 1, 5), ("m", "y", 5, 6), ("m", "z", 3, 7)]))
    growth = extend(old, log([("m", "x", 4, 9), ("m", "y", 2, 1), ("a", "b", 2, 8)]))
    assert entries(growth.dataset) == [
        ("m", "y", 5, 6),
        ("m", "z", 3, 7),
        ("m", "x", 4, 9),
        ("a", "b", 2, 8),
    ]
    assert growth.is_added.tolist() == [False, False, True, True]
    assert growth.added == {"users": 1, "items": 1, "ratings": 2, "new_items": 0}
    assert (growth.replaced, growth.skipped) == (1, 1)


def test_a_dataset_of_format_1_grows():
    old = Datasets(Path(__file__).parents[1] / "store" / "format-1").load("dataset")
    assert (old.ratings.times, old.catalogue.features) == (None, None)
    user, item, stars = entries(old)[0]
    more = log([(user, "late", 3, 2), (user, item, 1 + stars % 5, 1), ("zed", item, 4, 0)])
    growth = extend(old, more)
    assert sorted(entries(growth.dataset, growth.is_added)) == sorted(
        [(user, item, 1 + stars % 5), (user, "late", 3), ("zed", item, 4)]
    )
    assert growth.dataset.ratings.size == old.ratings.size + 2
    assert extend(growth.dataset, more).skipped == 3
    assert split_again(growth.dataset).ratings.times is None


def test_titles_bring_listed_items_with_known_features():
    def titles(*rows):
        return pd.DataFrame(rows, columns=["item", "title", "genres"])

    first = titles(("x", "Red Kite", "Toy"), ("y", "Red Mug", "Home"), ("n", "Ball", "Toy"))
    old = whole(log([("a", "x"), ("a", "y")]), titles=pd.concat([first, titles(("o", "Old", ""))]))
    more = titles(("t", "Red Top", "Toy|Wood"), ("x", "Big Kite", ""), ("o", "Old", ""))
    growth = extend(old, log([("b", "n"), ("b", "q")]), titles=more)
    grown, catalogue = growth.dataset, growth.dataset.catalogue
    assert catalogue.ids.tolist() == ["x", "y", "n", "o", "q", "t"]
    assert catalogue.details()[0][:2] == ("Big Kite", "Toy")
    assert grown.is_new.tolist() == [False, False, False, True, False, True]
    assert grown.listable.tolist() == [True, True, True, False, True, True]
    assert growth.added == {"users": 1, "items": 2, "ratings": 2, "new_items": 1}
    assert catalogue.feature_names.tolist() == ["genres=toy", "title=red"]
    assert catalogue.features.lengths.tolist() == [2, 1, 1, 0, 0, 2]
    assert extend(grown, None, titles=titles(("u", "Up", ""))).added["new_items"] == 1


def test_more_is_read_as_the_first_was(tmp_path, home):
    (tmp_path / "1.csv").write_text("Kunde#Ware#Tag\n7.0#x#03/14/2024\n")
    (tmp_path / "2.csv").write_text("Kunde#Ware#Tag\n7#y#04/01/2024\n")
    (tmp_path / "3.csv").write_text("Kunde#Ware#Tag\n")
    whole(tmp_path / "1.csv", sep="#", columns="user=Kunde,item=Ware,time=Tag", save=True)
    old = Datasets(home / "datasets").load("1")
    grown = extend(old, tmp_path / "2.csv").dataset
    assert (grown.users.tolist(), np.diff(grown.ratings.times)) == (["7.0"], 18 * 86400)
    assert extend(old, tmp_path / "3.csv").dataset.fingerprint == old.fingerprint


@pytest.mark.parametrize(
    ("more", "cause"),
    [([("a", "z", 10, 3)], "far off the model's scale"), ([("a", "z", 3, 3 - DAY)], "positions")],
)
def test_entries_of_another_kind_are_refused(more, cause):
    with pytest.raises(RbmrecError, match=cause):
        extend(whole(log([("a", "x", 1, 1), ("a", "y", 5, 2)])), log(more))


def test_a_grown_dataset_can_be_split_again():
    old = prepare(
        log([("a", item, 1 + at, at) for at, item in enumerate("wxy")]), split="leave-one-out"
    )
    grown = extend(old, log([("a", "z", 1, 9)])).dataset
    assert grown.parts.tolist() == [Part.TRAIN, Part.VALID, Part.TEST, Part.TRAIN]
    assert split_again(grown).parts.tolist() == [Part.TRAIN, Part.TRAIN, Part.VALID, Part.TEST]


def test_ids_of_another_kind_and_items_without_titles_get_a_note():
    def notes(users, items, titles=None):
        heard = []
        extend(held, pd.DataFrame({"user": users, "item": items}), titles=titles, note=heard.append)
        return "\n".join(heard)

    users, items = [f"u{n}" for n in range(30)], [f"i{n}" for n in range(30)]
    titles = pd.DataFrame({"item": items, "title": items})
    held = whole(pd.DataFrame({"user": users, "item": items}), titles=titles)
    assert "only 0 of these 30 items" in notes(users, [it.upper() for it in items])
    assert "only 0 of these 30 users" in notes(items, users)
    usual = notes(users, [*items[1:], "new"])
    assert (
        "knows only" not in usual and "no title and will show their id: 1, such as 'new'" in usual
    )
    assert "no title" not in notes(["u1"], ["new"], titles[:1].assign(item="new"))


def test_a_date_in_the_future_is_a_bad_row_unless_the_data_is_of_the_future():
    later = log([("a", "y", 5, 10), ("b", "y", 4, 10**10)])
    held = whole(log([("a", "x", 5, 0), ("b", "x", 4, 0)]))
    with pytest.raises(RbmrecError, match=r"row 2: .* in the future.*--skip-bad-rows"):
        extend(held, later)
    assert extend(held, later, skip_bad_rows=True).dropped == {"a date in the future": 1}
    assert extend(whole(later[1:]), log([("c", "y", 4, 10**10)])).added["ratings"] == 1
