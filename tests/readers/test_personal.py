"""One person's exports, pairs to predict, and lists of ids."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from rbmrec_cli.data.build import Preparation, ReadReport
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.data.texts import Texts
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.dataset_files import DatasetFiles
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.pairs import read_pairs
from rbmrec_cli.readers.personal import read_mentions, read_personal
from rbmrec_cli.readers.sources import Bundle, read_ids
from rbmrec_cli.recommend.histories import AddedHistory

FILMS = {
    "2571": ("Matrix, The", 1999, 133093),
    "6365": ("Matrix Reloaded, The", 2003, 234215),
    "47": ("Seven (a.k.a. Se7en)", 1995, 114369),
    "4973": ("Amelie (Fabuleux destin d'Amélie Poulain, Le)", 2001, 211915),
    "1221": ("Godfather: Part II, The", 1974, 71562),
    "1941": ("Hamlet", 1948, 40416),
    "1411": ("Hamlet", 1996, 116477),
    "32": ("Twelve Monkeys (a.k.a. 12 Monkeys)", 1995, 114746),
    "9": ("Twin Peaks", 1990, 0),
}
LINKED = Catalogue.of(
    list(FILMS),
    [f"{title} ({year})" for title, year, _ in FILMS.values()],
    years=[year for _, year, _ in FILMS.values()],
    imdb=[imdb for _, _, imdb in FILMS.values()],
)
UNLINKED = replace(LINKED, imdb=LINKED.imdb * 0)
HALVES = Scale(0.5, 5, 3, 4)
THREE = {"2571": 5, "47": 4.5, "4973": 2}
EXPORTS = {
    "letterboxd.csv": (
        {**THREE, "1221": 4, "1941": 3.5, "32": 4},
        ["The Matrix Resurrections (2021)"],
    ),
    "imdb.csv": (THREE, ["Twin Peaks (1990)"]),
    "movielens-export.csv": (THREE, []),
}


def ids(items):
    return [LINKED.ids[item] for item in items]


def read(path, catalogue=LINKED, scale=HALVES):
    found = read_personal(Bundle.at(path), catalogue, scale)
    items, values, _ = AddedHistory(found.items, found.values, found.times).last_rated()
    values = [None if math.isnan(value) else value for value in values.tolist()]
    stars = dict(zip((catalogue.ids[item] for item in items), values, strict=True))
    return stars, found.unmatched, "\n".join(found.notes)


@pytest.mark.parametrize("catalogue", [LINKED, UNLINKED], ids=["links", "titles"])
@pytest.mark.parametrize("name", EXPORTS)
def test_exports(inputs, name, catalogue):
    assert read(inputs / name, catalogue)[:2] == EXPORTS[name]


@pytest.fixture(scope="module")
def small(real_data):
    bundle = Bundle.at(real_data / "ml-latest-small.zip")
    return DatasetFiles([bundle]).prepare("small", Reading(), Preparation(), ReadReport())


def test_exports_against_the_real_catalogue(inputs, small):
    found = {name: read(inputs / name, small.catalogue, small.scale)[:2] for name in EXPORTS}
    assert found == EXPORTS


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".5", ",5"),
        lambda text: "My films\n\n" + text.replace(",", "\t") + "\t\t\t\t\n",
        lambda text: text.replace("The ", "The\xa0"),
        lambda text: text.replace("2023-", "no date "),
    ],
    ids=["Windows", "semicolons", "title and tabs", "no-break spaces", "bad dates"],
)
def test_an_export_saved_again(inputs, write, resave):
    path = write(resave((inputs / "letterboxd.csv").read_text("utf-8")))
    assert read(path)[0] == EXPORTS["letterboxd.csv"][0]


LETTERBOXD = {
    "ratings.csv": ",Rating\n2023-01-05,The Matrix,1999,a,5\n2023-01-09,Se7en,1995,b,4.5",
    "watched.csv": "\n2023-01-09,Se7en,1995,b\n2023-01-07,Hamlet,1948,c",
    "diary.csv": ",Rating,Rewatch,Tags,Watched Date\n2023-01-09,Se7en,1995,d,2,,,2020-06-01",
    "likes/films.csv": "\n2023-02-01,Amélie,2001,e",
    "watchlist.csv": "\n2023-01-05,Hamlet,1996,f",
    "reviews.csv": ",Rating,Review",
    "deleted/diary.csv": ",Rating\n2023-01-05,Twelve Monkeys,1995,g,1",
}


@pytest.mark.parametrize("packed", [False, True])
def test_the_whole_letterboxd_export(write, tmp_path, packed):
    for name, rows in LETTERBOXD.items():
        write(f"Date,Name,Year,Letterboxd URI{rows}\n", f"all/export/{name}")
    path = tmp_path / "all/export"
    if packed:
        path = Path(shutil.make_archive(tmp_path / "export", "zip", tmp_path / "all"))
    assert read(path)[0] == {"2571": 5, "47": 4.5, "1941": None, "4973": None}
    found = read_personal(Bundle.at(path), LINKED, HALVES)
    assert ids(found.items[found.times.argsort()]) == ["47", "2571", "1941", "4973"]
    seen, named = (read_mentions(Bundle.at(path), LINKED, "utf-8", wished=it) for it in (0, 1))
    assert {*ids(named.items)} - {*ids(seen.items)} == {"1411"}


def test_a_letterboxd_export_with_no_diary_and_no_ratings(write, tmp_path):
    for name, rows in {"watched.csv": "\n2023-01-07,Hamlet,1948,c", "diary.csv": ",Rating"}.items():
        write(f"Date,Name,Year,Letterboxd URI{rows}\n", f"export/{name}")
    assert read(tmp_path / "export")[0] == {"1941": None}


def test_a_letterboxd_list(write):
    above = "Letterboxd list export v7\nDate,Name,Tags,URL,Description\n2024-01-01,Mine,,x,\n\n"
    films = "Position,Name,Year,URL,Description\n1,Hamlet,1996,x,\n2,Se7en,1995,x,\n"
    assert read(write(above + films))[:2] == ({"1411": None, "47": None}, [])


BOOKS = {
    "1": ("Harbour Road", 1994, "Ola Brandt"),
    "2": ("A Thousand Suns", 2003, "Tim Osei"),
    "3": ("Salt and Cedar", 1998, "Mia Roth"),
    "4": ("The Glass Orchard", 2011, "Jon Aho"),
    "5": ("Harbour Road (Coast, #2)", 2020, "Éva Lund|Tim Osei"),
    "1905": ("Small Engines", 2015, "Raj Nair"),
}
TITLES, YEARS, AUTHORS = zip(*BOOKS.values(), strict=True)
SHELF = Catalogue.of([*BOOKS], TITLES, years=YEARS, authors=AUTHORS)
GOODREADS = "Book Id,Title,Author,ISBN,ISBN13,My Rating,Year Published,Exclusive Shelf\n"


def test_goodreads(inputs, write):
    stars, unmatched, _ = read(inputs / "shelf-export.csv", SHELF, Scale(1, 10, 6, 8))
    assert (stars, unmatched) == ({"1": 10, "1905": 6, "4": None}, ["Moss Letters"])
    rows = [
        '4,"Harbour Road (Coast, #2)",E. Lund,,,2,2024,read',
        '9,"Small Engines (Tools #1)",Raj Nair,,,4,2024,currently-reading',
        "3,Salt and Cedar,Someone Else,,,5,1998,read",
    ]
    found = read(write(GOODREADS + "\n".join(rows)), SHELF)
    assert found[:2] == ({"5": 2, "1905": 4}, ["Salt and Cedar (1998)"])


def test_an_isbn_of_either_length_finds_a_book_under_any_title(write):
    path = write(GOODREADS + '7,Der Hafenweg,Ola Brandt,"=""""","=""9780306406157""",4,2001,read')
    described = Catalogue.of(["7", "8"], ["Other", "Harbour Road"], isbns=["", "9780306406157"])
    assert read(path, described)[0] == {"8": 4}
    assert read(path, Catalogue.of(["7", "0306406152"]))[0] == {"0306406152": 4}


def test_an_export_has_no_typos_but_a_typed_list_may(inputs, write):
    unsigned = replace(SHELF, authors=Texts.blank(len(SHELF)))
    assert read(inputs / "near-titles.csv", unsigned)[0] == {"3": None}
    stars, _, notes = read(write("title,rating\nthe matirx,4\n"))
    assert stars == {"2571": 4} and 'Took "the matirx"' in notes


@pytest.mark.parametrize(
    ("film", "series"),
    [("Film", "Fernsehserie"), ("Téléfilm", "Série télévisée"), ("Miniserie", "Episodio de TV")],
)
def test_imdb_in_other_languages(write, film, series):
    text = "Const,Your Rating,Title,Original Title,Title Type,Year\n"
    text += f"tt1,9,Sieben,Se7en,{film},1995\ntt2,8,Twin Peaks,Twin Peaks,{series},1990\n"
    assert read(write(text), UNLINKED)[:2] == ({"47": 4.5}, ["Twin Peaks (1990)"])


def test_exports_with_tmdb_ids_keep_their_scales(inputs, write):
    by_tmdb = Catalogue.of(["603", "807", "194", "47"])
    found = read(inputs / "movielens-export.csv", by_tmdb, Scale(1, 10, 6, 8))
    assert found[0] == {"603": 10, "807": 9, "194": 4}
    own = "TMDb ID,IMDb ID,Type,Name,Rating,Your Rating\n603,tt0133093,movie,The Matrix,8.2,9\n"
    assert read(write(own))[0] == {"2571": 4.5}


def test_twins_are_settled_by_an_id_or_reported(write):
    twins = Catalogue.of(
        ["1", "2", "3"], ["Emma (1996)"] * 2 + ["Heat"], None, [1996, 1996, 0], [7, 8, 9]
    )
    text = "movie_id,imdb_id,title,rating\n2,,Emma (1996),3\n,7,Emma (1996),4\n,,Emma (1996),5\n"
    stars, unmatched, notes = read(write(text), twins)
    assert (stars, unmatched) == ({"2": 3, "1": 4}, ["Emma (1996)"])
    assert "fit several items: 1" in notes


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Scream 2\nAlien 3\nShrek 2\n", {"b": None, "d": None}),
        ("Scream,2\nAlien,3\n", {"a": 2, "c": 3}),
        ("Scream 5\nAlien 4\n", {"a": 5, "c": 4}),
        ("Scream\nThe Game\nApollo 13\n", {"a": None, "f": None, "e": None}),
        ("The Game\nApollo 13\n", {"f": None, "e": None}),
        ("title\nApollo 13\nScream 2\n", {"e": None, "b": None}),
        ("item rating\nScream 2\n", {"a": 2}),
    ],
)
def test_a_number_that_ends_a_title_is_no_rating(write, text, expected):
    titles = ["Scream", "Scream 2", "Alien", "Alien³", "Apollo 13", "Game, The"]
    assert read(write(text), Catalogue.of([*"abcdef"], titles))[0] == expected


def test_the_notes_are_few_and_the_details_whole(write):
    rows = [f"Nothing {n},1990,3\nThe Matrix,2000,4\nHamlet,,2\n" for n in range(20)]
    path = write("title,year,rating\n" + "".join(rows))
    found = read_personal(Bundle.at(path), LINKED, HALVES)
    assert len(found.notes) == 5 and len(found.details) == 60 and found.abridged


def test_plain_titles_against_the_real_catalogue(inputs, small):
    for name in ("sequels.txt", "plain-titles.txt"):
        stars, unmatched, _ = read(inputs / name, small.catalogue, small.scale)
        assert (list(stars.values()), unmatched) == ([None] * 4, [])


def test_the_report_names_the_catalogues_last_year(inputs):
    notes = read(inputs / "letterboxd.csv")[2]
    assert "Matched 6 of 7 rows" in notes
    assert "ends in 2003" in notes


@pytest.mark.parametrize(
    "text",
    [
        "item,rating\n2571,5\n47,4.5\n4973,2\n",
        "the matrix,5\n47,4.5\nAmélie (2001),2\n",
        "The Matrix;2000;5\nSe7en;1995;4,5\nAmelie;2001;2\n",
        "title,rating out of 10\nThe Matrix,10\nSeven,9\nAmelie,4\n",
        "title,rating\nThe Matrix,10/10\nSeven,90/100\nAmelie,2\n",
        "item,rating\n2571,1\n47,4.5\n4973,2\n2571,5\n47,\n",
    ],
)
def test_plain_files(write, text):
    assert read(write(text))[:2] == (THREE, [])


def test_ratings_are_converted_to_the_models_scale(inputs):
    assert read(inputs / "movielens-export.csv", scale=Scale(1, 10, 6, 8))[0] == {
        item: 2 * stars for item, stars in THREE.items()
    }


def test_items_without_ratings_are_seen(write, inputs):
    assert read(write("Matrix, The\nTwelve Monkeys\n"))[0] == {"2571": None, "32": None}
    assert read(inputs / "imdb.csv", scale=None)[0] == dict.fromkeys(THREE)
    stars, _, notes = read(write("item,rating\n47,\n32,4\n"))
    assert stars == {"47": None, "32": 4}
    assert "count as seen: 1" in notes


def test_a_rating_of_0_or_less_is_no_choice(write):
    assert read(write("item,rating\n47,0\n32,1\n9,-1\n"), scale=None)[0] == {"32": None}


def test_a_listener_s_history_names_the_items_that_the_model_has(inputs):
    for kind in ("Band", "Tune"):
        catalogue = Catalogue.of([f"{kind} 0", f"{kind} 1"])
        assert [*read(inputs / "one-listener.csv", catalogue, None)[0]] == catalogue.ids.tolist()


def test_an_ambiguous_title_is_reported_and_not_taken(write):
    stars, unmatched, notes = read(write("title,rating\nHamlet,4\nSeven,3\n"))
    assert (stars, unmatched) == ({"47": 3}, ["Hamlet"])
    assert "Hamlet (1948), id 1941" in notes


def test_another_sets_id_or_a_namesake_is_not_believed(write):
    text = "movie_id,imdb_id,title,rating\n32,,Seven (1995),3\n1,999,Hamlet (1996),4\n47,,Up,1\n"
    assert read(write(text))[:2] == ({"47": 3}, ["Hamlet (1996)", "Up"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("title,rating\nDune (2021),5\n", "Nothing in .*ends in 2003"),
        ("item,rating\n47,8\n", "line 2: the rating 8 is off the model's scale"),
        ("item,rating\n47,good\n", "line 2: the rating 'good'"),
        ("item,rating\n47,4\n,3\n", "line 3: the item is missing"),
        ("user,item,rating\na,47,4\nb,32,3\n", "2 users"),
    ],
)
def test_refusals(write, text, cause):
    with pytest.raises(RbmrecError, match=cause):
        read(write(text))


@pytest.mark.parametrize(
    "text",
    [
        "b,007\na,7\nb,007\n",
        "b\t007\t5\t978300760\na\t7\t3\t978300761\nb\t007\t1\t978300762\n",
        "\ufeffRating;Item;User\r\nnever read;007;b\r\n;7;a\r\n;;\r\n9;007;b\r\n",
    ],
)
def test_pairs_keep_their_order_and_repeats(write, text):
    assert read_pairs(write(text))[:2] == (["b", "a", "b"], ["007", "7", "007"])


def test_pairs_by_named_columns(write):
    assert read_pairs(write("x,a\ny,b\n"), columns="item,user")[:2] == (["a", "b"], ["x", "y"])


def test_half_a_pair_is_refused(write):
    with pytest.raises(RbmrecError, match="line 3: the item is missing"):
        read_pairs(write("user,item\na,x\nb,\n"))


def test_ids(write):
    path = write('\ufeff007\r\n\r\n 7 \r\n"Sea, The"\r\nE\u0301te\u0301')
    assert read_ids(Bundle.at(path)) == ["007", "7", "Sea, The", "Été"]
