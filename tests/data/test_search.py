"""Searching titles as a person types them, and showing them as people write them."""

import numpy as np
import pytest

from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.matching import readable
from rbmrec_cli.data.search import WordIndex

COUNTS = {
    "Matrix Reloaded, The (2003)": 50,
    "Matrix, The (1999)": 90,
    "Amélie (Fabuleux destin d'Amélie Poulain, Le) (2001)": 40,
    "Toy Story (1995)": 80,
    "Toy Story 2 (1999)": 60,
    "Rocky II (1979)": 20,
    "Spider-Man (2002)": 30,
    "Godfather, The (1972)": 70,
    "Up (2009)": 1,
    "Upside Down (2012)": 5,
    "Uptown Girls (2003)": 6,
    "千と千尋の神隠し (2001)": 3,
}
TITLES = [*COUNTS]
INDEX = WordIndex(
    Catalogue.of([f"id{at}" for at in range(len(TITLES))], TITLES), np.array([*COUNTS.values()])
)


def found(text, top=10):
    return [TITLES[item].partition(" (")[0] for item in INDEX.search(text, top)]


@pytest.mark.parametrize(
    ("typed", "titles"),
    [
        ("THE MATRIX", ["Matrix, The", "Matrix Reloaded, The"]),
        ("a matr", ["Matrix, The", "Matrix Reloaded, The"]),
        ("reloaded matrix", ["Matrix Reloaded, The"]),
        ("amelie", ["Amélie"]),
        ("RÖCKY", ["Rocky II"]),
        ("toy stroy", ["Toy Story", "Toy Story 2"]),
        ("godfater", ["Godfather, The"]),
        ("gpdfather", ["Godfather, The"]),
        ("god father", ["Godfather, The"]),
        ("spiderman", ["Spider-Man"]),
        ("rocky 2", ["Rocky II"]),
        ("toy 1999", ["Toy Story 2"]),
        ("神隠し", ["千と千尋の神隠し"]),
        ("id5", ["Rocky II"]),
        *((typed, []) for typed in ("casablanca", "tox", "", " ?! ", "\0", "\ud800", "z" * 5000)),
    ],
    ids=lambda it: ascii(it)[:20],
)
def test_a_search_is_forgiving_and_puts_the_best_known_first(typed, titles):
    assert found(typed) == titles


def test_a_title_given_in_full_is_not_crowded_out():
    assert found("up") == ["Uptown Girls", "Upside Down", "Up"]
    assert found("up", top=2) == ["Uptown Girls", "Up"]


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Matrix, The (1999)", "The Matrix (1999)"),
        ("Bug's Life, A (1998)", "A Bug's Life (1998)"),
        ("Avventura, L' (1960)", "L'Avventura (1960)"),
        ("Postman, The (Postino, Il) (1994)", "The Postman (Il Postino) (1994)"),
        ("Good, the Bad and the Ugly, The (1966)", "The Good, the Bad and the Ugly (1966)"),
        ("Lord of the Rings, The: Part 1 (2001)", "The Lord of the Rings: Part 1 (2001)"),
        ("Die, Mommie, Die (2003)", None),
        ("Monsters, Inc. (2001)", None),
        ("Vitamin, A", None),
    ],
)
def test_an_article_is_shown_first(title, shown):
    assert readable(title) == (shown or title)
