import pickle
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rbmrec_cli
from rbmrec_cli import Filters, RbmrecError, load
from rbmrec_cli.model.scorer import Users
from rbmrec_cli.recommend import explanations
from rbmrec_cli.store.home import Home


def test_the_exported_names():
    names = rbmrec_cli.__all__
    assert [getattr(rbmrec_cli, name).__name__ for name in names] == names
    assert {"Filters", "Neighbour", "Prediction", "RbmrecError", "Recommendation"} < {*names}
    assert {"Recommender", "load"} < {*names}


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


def test_ids_and_ratings_come_in_any_natural_shape(trained):
    model = load()
    expected = model.recommend("42")
    for user in (42, 42.0, np.int32(42), np.float32(42), "42.0", " 42 "):
        assert model.recommend(user) == expected == next(model.recommend_many(user))
    assert next(model.recommend_many(pd.Series([42.0]))) == expected
    expected = model.recommend(ratings={"1": 5, "13": None})
    for ratings in (
        [("the matrix", 5), 13],
        pd.Series({1: 5, 13: np.nan}),
        pd.DataFrame({"film": [1.0, 13.0], "stars": pd.array([5, None], "Int64")}),
    ):
        assert model.recommend(ratings=ratings) == expected
    seen = model.recommend(ratings={"13": None})
    assert model.recommend(ratings="13") == model.recommend(ratings=pd.Series(["13"])) == seen
    expected = model.predict([("7", "3"), ("8", "x")])
    frame = pd.DataFrame({"Movie ID": [3, "x"], "rating": 1, "userId": [7.0, 8.0]})
    assert model.predict(frame) == expected
    assert model.predict(pd.DataFrame([(7, 3), (8, "x")])) == expected


@pytest.mark.parametrize(
    "call",
    [
        lambda model: model.predict(("42", "17")),
        lambda model: model.predict([(None, "1")]),
        lambda model: model.predict(pd.DataFrame([(1, 2, 3)])),
        lambda model: model.recommend(ratings=[("1", 5, 3)]),
        lambda model: model.recommend(ratings={"1": "good"}),
        lambda model: model.recommend(ratings=pd.Series([5, 4])),
        lambda model: model.recommend(["1", "2"]),
        lambda model: model.recommend("1", stranger=True),
        lambda model: model.recommend("1", unknown="ignore"),
        lambda model: model.recommend("1", before="train"),
        lambda model: model.recommend_many(pd.DataFrame({"1": [2]})),
        lambda model: model.recommend_together(),
        lambda model: model.recommend("1", top="ten"),
        lambda model: model.recommend("1", tpo=3),
        lambda model: model.recommend("1", novelty="much"),
        lambda model: model.recommend("1", filters={"genres": ["Drama"]}),
        lambda model: model.recommend("1", filters=Filters(years=("a", "b"))),
        lambda model: model.recommend("1", filters=Filters(min_rating="high")),
        lambda model: model.recommend(exports=3),
        lambda model: model.recommend(exports="nothing.csv"),
        lambda model: model.similar("1", top=2.5),
        lambda model: model.similar(),
        lambda model: model.inspect(units=0),
        lambda model: model.title([1, [2]]),
        lambda model: model.read_items(3),
        lambda model: model.save(None),
    ],
)
def test_what_has_no_one_meaning_is_refused(trained, call):
    with pytest.raises(RbmrecError):
        call(load())


def test_results_are_lists_that_turn_into_frames(trained):
    model = load()
    for found in (model.recommend("7"), model.predict([(7, 3)]), model.similar(1)):
        assert isinstance(found, list) and pickle.loads(pickle.dumps(found)) == found
        assert found.to_frame().to_dict("records") == [asdict(it) for it in found]
    assert list(model.predict([]).to_frame())[:3] == ["user", "item", "predicted_rating"]


def test_a_saved_model_gives_the_same(trained, tmp_path):
    path = load().save(tmp_path / "shop.safetensors")
    assert load(path).recommend("7") == load().recommend("7")
    with pytest.raises(RbmrecError, match="Cannot write"):
        load().save(tmp_path / "nowhere" / "shop.safetensors")


def test_paths_are_read_as_the_flags_read_them(cli, trained, tmp_path):
    (mine := tmp_path / "mine.csv").write_text("title,rating\nThe Matrix,5\nDune (2021),4\n")
    (only := tmp_path / "only.txt").write_text("Hamlet (1951)\nDrama Story 4\n")
    found = load().recommend(exports=mine, filters=Filters(only=[only, "Hamlet (1952)"], exclude=3))
    report = cli.json("recommend", "--from", mine, "--only", only)
    assert [it.as_row() for it in found] == report["recommendations"]
    assert {it.item for it in found} == {"2", "4"} and found.unmatched == ["Dune (2021)"]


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
    everything = explanations.effects(scorer, user, items).total
    monkeypatch.setattr(explanations, "_NEWEST", 1)
    monkeypatch.setattr(explanations, "_TRIED", 20)
    some = explanations.effects(scorer, user, items).total
    assert len(some) == 21 < len(everything)
    assert some.max(0) == pytest.approx(everything.max(0), abs=1e-4)


def test_years_are_taken_as_the_flag_takes_them(trained):
    def listed(years):
        return load().recommend(1, filters=Filters(years=years))

    assert listed("1990-1999") == listed((1990, 1999)) != listed(1995) == listed((1995, 1995))


def test_a_model_and_its_data_show_as_a_line(trained, club):
    sizes = f"600 users, 120 items, {club.ratings.size:,} interactions"
    assert repr(load()) == f"<Recommender 'first' of <Dataset 'club': {sizes}>>"


def test_an_option_is_spelt_as_its_caller_spells_it(cli, trained, serving):
    with pytest.raises(RbmrecError, match="Leave out `new_items`"):
        load().recommend(1, filters=Filters(new_items=True))
    with pytest.raises(RbmrecError, match=r"no user '--top'.* with `ratings` or `exports`"):
        load().recommend("--top")
    assert "Leave out --new-items" in cli.error("recommend", "--user", 1, "--new-items")
    with serving() as http:
        assert "Leave out `new_items`" in http.get("/v1/recommend?new_items=1").json()["error"]


def test_on_implicit_data_a_rating_of_nothing_or_less_is_no_click(series):
    model = rbmrec_cli.train(series, members="choice", hidden=8, epochs=1)
    clicked = model.recommend(ratings=["1"])
    assert model.recommend(ratings={"1": 1, "7": 0, "13": -1}) == clicked
    assert model.recommend(ratings={"1": 1, "7": 1}) != clicked
    assert model.recommend(ratings={"7": 0}) == model.recommend(stranger=True)
