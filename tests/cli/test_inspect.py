import csv
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli import RbmrecError, Recommender

_ITEMS = 40


@pytest.fixture(scope="module")
def two_camps():
    """Even users take mostly even items, which are horror. Items differ widely in popularity."""
    users, items = np.divmod(np.arange(300 * _ITEMS), _ITEMS)
    chances = np.where(users % 2 == items % 2, 0.9, 0.1) * (1 - items / (1.5 * _ITEMS))
    taken = np.random.default_rng(0).random(len(users)) < chances
    numbers = np.arange(_ITEMS)
    titles = {"item": numbers, "title": [f"=[b]Film $x_{{{n}$" for n in numbers]}
    titles["genres"] = np.where(numbers % 2, "Musical", "Horror")
    log = pd.DataFrame({"user": users[taken], "item": items[taken]})
    data = rbmrec_cli.prepare(log, titles=pd.DataFrame(titles))
    return rbmrec_cli.train(data, members="choice", hidden=8, epochs=10)


def test_the_first_unit_is_the_planted_taste(two_camps):
    first, second = two_camps.inspect(units=2)
    sides = {
        (*genres, *{int(it.item) % 2 for it in items})
        for genres, items in ((first.on_genres, first.on), (first.off_genres, first.off))
    }
    assert sides == {("Horror", 0), ("Musical", 1)}
    assert first.share > 0.8 and second.share < 0.1


def test_a_users_unit_leans_their_way(two_camps):
    for user, genre in ((0, "Horror"), (1, "Musical")):
        (unit,) = two_camps.inspect(user=user, units=1)
        is_on = unit.activation > unit.mean_activation
        assert (unit.on_genres if is_on else unit.off_genres) == [genre]


def test_popularity_is_no_taste(two_camps):
    scorer = two_camps.stored.scorer
    member = scorer.model.members["choice"]
    w = member.weights["w"].copy()
    w[:, 0, 0] = 0.2 * (scorer.popularity - scorer.popularity.mean())
    members = {"choice": replace(member, weights=member.weights | {"w": w})}
    scorer = replace(scorer, model=replace(scorer.model, members=members))
    found = Recommender(replace(two_camps.stored, scorer=scorer)).inspect(units=100)
    assert sorted(it.unit for it in found) == [2, 3, 4, 5, 6, 7, 8]
    assert sum(it.share for it in found) == pytest.approx(1, abs=0.001)


def test_titles_stay_text_in_every_format(cli, two_camps, tmp_path):
    command = "inspect", "--model", two_camps.save(tmp_path / "camps.safetensors"), "--top", 2
    units = [asdict(unit) for unit in two_camps.inspect(top=2)]
    assert cli.json(*command)["units"] == units and len(units) == len(units[0]["on"]) == 2
    title = units[0]["on"][0]["title"]
    assert title in cli(*command, "--plot", tmp_path / "units.svg").stdout
    assert title in (tmp_path / "units.svg").read_text("utf-8")
    rows = list(csv.DictReader(cli(*command, "--format", "csv").stdout.splitlines()))
    assert rows[0]["on"].startswith(f"'{title}; ")
    cli(*command, "--out", tmp_path / "units.parquet")
    assert pd.read_parquet(tmp_path / "units.parquet").unit.tolist() == [it["unit"] for it in units]
    assert cli(*command, "--format", "latex").stdout.count(r"\begin{tabular}") == 2


def test_every_member_is_inspected(shop):
    model = rbmrec_cli.train(shop(users=40), members="users,items,choice,next", hidden=8, epochs=1)
    for member in model.stored.model.members:
        units = model.inspect(member=member, top=3, user="1")
        assert len(units) == 3
        for unit in units:
            assert unit.member == member and 0 <= unit.activation <= 1
            assert unit.on[0].weight >= unit.on[2].weight > 0 > unit.off[2].weight


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"member": "items"}, "Choose from choice"),
        ({"user": "x"}, "no user"),
        ({"units": 0}, "1 up"),
    ],
)
def test_what_cannot_be_shown_is_named(two_camps, given, cause):
    with pytest.raises(RbmrecError, match=cause):
        two_camps.inspect(**given)
