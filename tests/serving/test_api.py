from dataclasses import asdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rbmrec_cli
from rbmrec_cli import Filters, RbmrecError, load
from rbmrec_cli.scoring.scorer import Users
from rbmrec_cli.serving import reasons
from rbmrec_cli.store.home import Home


def test_the_exported_names():
    assert {name: getattr(rbmrec_cli, name).__name__ for name in rbmrec_cli.__all__} == {
        name: name
        for name in ("Filters", "Neighbour", "Prediction", "RbmrecError", "Recommendation",
                     "Recommender", "load")
    }  # fmt: skip


def test_it_gives_what_the_commands_give(cli, trained):
    for model in (load(), load("first"), load("best"), load(trained), load(str(trained))):
        ours = [found.item for found in model.recommend("7", top=3)]
        assert (
            ours
            == [row["item"] for row in cli.json("recommend", "--user", 7)["recommendations"]][:3]
        )
    assert [asdict(found) for found in model.similar("the matrix")] == cli.json("similar", 1)[
        "similar"
    ]
    assert [found.basis for found in model.predict([("7", ours[0]), (7, "?")])] == ["model", "user"]
    assert model.predict([]) == []


def test_it_prints_nothing_and_raises_its_own_errors(trained, capsys):
    notes = []
    model = load(note=notes.append)
    model.recommend(ratings={"the matirx": 5, "4": None})
    assert len(notes) == 1 and "Matrix" in notes[0]
    for wrong in ({}, {"user": "nobody"}, {"ratings": {"hamlet": 5}}, {"user": "1", "top": 0}):
        with pytest.raises(RbmrecError):
            model.recommend(**wrong)
    assert capsys.readouterr() == ("", "")


IDS = st.lists(st.integers(1, 120).map(str), min_size=1)


@given(
    genres=st.lists(st.sampled_from(["action", "Drama", "SCI-FI"])),
    years=st.none() | st.tuples(st.integers(1940, 1990), st.integers(1970, 2020)),
    only=st.none() | IDS,
    exclude=IDS,
    top=st.integers(1, 15),
)
def test_a_filtered_list_is_the_head_of_the_whole_one_filtered(
    trained, club, genres, years, only, exclude, top
):
    def passes(item):
        genre, year = club.catalogue.genres[int(item) - 1], club.catalogue.years[int(item) - 1]
        return (
            (not genres or genre.lower() in map(str.lower, genres))
            and (not years or years[0] <= year <= years[1])
            and item in (only or [item])
            and item not in exclude
        )

    model, filters = load(), Filters(genres=genres, years=years, only=only, exclude=exclude)
    whole = [found.item for found in model.recommend("3", top=120)]
    found = model.recommend("3", top=top, filters=filters)
    assert [one.item for one in found] == list(filter(passes, whole))[:top]


def test_of_a_long_history_the_ratings_that_are_tried_include_the_strongest(
    trained, club, monkeypatch
):
    scorer = Home().models.load("first").scorer
    user, items = Users.of(club.ratings, club.ratings.lengths.argmax(keepdims=True)), np.arange(2)
    _, everything = reasons.effects(scorer, user, items)
    monkeypatch.setattr(reasons, "_TRIED", 20)
    tried, some = reasons.effects(scorer, user, items)
    assert len(tried) == 20 < len(everything)
    assert some.max(0) == pytest.approx(everything.max(0), abs=1e-4)
