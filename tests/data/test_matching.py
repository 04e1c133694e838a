import pytest

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.matching import AmbiguousTitleError, NoSuchTitleError, TitleIndex, readable

TITLES = [
    "Matrix, The (1999)",
    "Mask, The (1994)",
    "Mask (1985)",
    "Titanic (1997)",
    "Titanic (1953)",
    "Seven (a.k.a. Se7en) (1995)",
    "Amelie (Fabuleux destin d'Amélie Poulain, Le) (2001)",
    "Godfather: Part II, The (1974)",
    "Toy Story (1995)",
    "Toy Story 2 (1999)",
    "Star Wars: Episode IV - A New Hope (1977)",
    "Blade Runner 2049 (2017)",
    "Predator (1987)",
    "Suicide\xa0Squad (2016)",
    "Fast & Furious (2009)",
    "300 (2007)",
    "Heat (1995)",
    "Creep 2 (2017)",
]
IDS = [str(300 + at) for at in range(len(TITLES))]
INDEX = TitleIndex(Catalogue.of(IDS, TITLES, years=[int(title[-5:-1]) for title in TITLES]))


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        *((title, title) for title in TITLES),
        ("the matrix", "Matrix, The"),
        ("MATRIX", "Matrix, The"),
        (" The\xa0Matrix\t(1999)", "Matrix, The"),
        ("The Mask", "Mask, The"),
        ("titanic 1953", "Titanic (1953)"),
        ("se7en", "Seven"),
        ("Amélie", "Amelie"),
        ("le fabuleux destin d’amelie poulain", "Amelie"),
        ("The Godfather Part 2", "Godfather"),
        ("toy story", "Toy Story (1995)"),
        ("Blade Runner 2049", "Blade Runner"),
        ("fast and furious", "Fast"),
        ("301", "Mask, The"),
    ],
)
def test_plain_matches_need_no_note(typed, title):
    item, note = INDEX.resolve(typed)
    assert TITLES[item].startswith(title)
    assert note is None


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        ("the matirx", "Matrix, The (1999)"),
        ("Titanic (1998)", "Titanic (1997)"),
        ("Star Wars (1977)", "Star Wars: Episode IV - A New Hope (1977)"),
        ("The Predator", "Predator (1987)"),
    ],
)
def test_every_guess_has_a_note(typed, title):
    item, note = INDEX.resolve(typed)
    assert TITLES[item] == title
    assert readable(title) in note


def test_an_id_wins_over_a_title_with_a_note():
    item, note = INDEX.resolve("300")
    assert item == 0
    assert '"300 (2007)"' in note


def test_the_advice_for_a_title_that_is_an_id_works_without_quotes():
    index = TitleIndex(Catalogue.of(["5", "1905"], ["1905", "Small Engines"]))
    assert index.resolve("1905") == (
        1,
        "Took 1905 as the id of Small Engines. For the title, write its id, 5.",
    )


@pytest.mark.parametrize(("typed", "items"), [("Titanic", [3, 4]), ("mask", [1, 2])])
def test_an_ambiguous_title_lists_its_candidates(typed, items):
    with pytest.raises(AmbiguousTitleError) as caught:
        INDEX.resolve(typed)
    assert caught.value.candidates == items
    assert all(f"{readable(TITLES[item])}, id {IDS[item]}" in str(caught.value) for item in items)


@pytest.mark.parametrize(
    "typed",
    [
        "Toy Story 3",
        "Predators",
        "Heal",
        "Titanic (1980)",
        "Blade Runner",
        "999",
        "",
        "Creed II (2018)",
        "Creed II",
        "the matirx (2000)",
    ],
)
def test_another_film_is_not_taken(typed):
    with pytest.raises(NoSuchTitleError):
        INDEX.resolve(typed)


@pytest.mark.parametrize(
    ("typed", "advice"), [("Dune (2021)", "ends in 2017"), ("star wars", "A New Hope")]
)
def test_a_miss_comes_with_advice(typed, advice):
    with pytest.raises(NoSuchTitleError, match=advice):
        INDEX.resolve(typed)


def test_without_titles_names_match_loosely_and_codes_exactly():
    index = TitleIndex(Catalogue.of(["Émile", "SKU-10023"]))
    assert index.resolve("emile").item_index == 0
    with pytest.raises(NoSuchTitleError):
        index.resolve("SKV-10023")
