"""One person's exports, pairs to predict, and lists of ids."""

import math
import shutil
from dataclasses import replace

import pytest

from rbmrec_cli.data.build import Log, Preparation
from rbmrec_cli.data.catalogue import Catalogue
from rbmrec_cli.data.scale import Scale
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.layouts import DatasetFiles
from rbmrec_cli.readers.pairs import read_ids, read_pairs
from rbmrec_cli.readers.personal import read_personal
from rbmrec_cli.readers.ratings import Reading
from rbmrec_cli.readers.sources import Bundle
from rbmrec_cli.serving.people import Given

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


def read(path, catalogue=LINKED, scale=HALVES):
    found = read_personal(path, catalogue, scale)
    items, values, _ = Given(found.items, found.values, found.times).last_rated()
    values = [None if math.isnan(value) else value for value in values.tolist()]
    stars = dict(zip((catalogue.ids[item] for item in items), values, strict=True))
    return stars, found.unmatched, "\n".join(found.notes)


@pytest.mark.parametrize("catalogue", [LINKED, UNLINKED], ids=["links", "titles"])
@pytest.mark.parametrize("name", EXPORTS)
def test_exports(inputs, name, catalogue):
    assert read(inputs / name, catalogue)[:2] == EXPORTS[name]


def test_exports_against_the_real_catalogue(inputs, real_data):
    bundle = Bundle.at(real_data / "ml-latest-small.zip")
    dataset = DatasetFiles(bundle).prepare("small", Reading(), Preparation(), Log())
    found = {name: read(inputs / name, dataset.catalogue, dataset.scale)[:2] for name in EXPORTS}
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


def test_the_whole_letterboxd_archive(inputs, write, tmp_path):
    write((inputs / "letterboxd.csv").read_bytes(), "export/ratings.csv")
    write("Date,Name,Year\n2023-01-05,Hamlet,1996\n", "export/watchlist.csv")
    shutil.make_archive(tmp_path / "export", "zip", tmp_path / "export")
    assert read(tmp_path / "export.zip")[0] == EXPORTS["letterboxd.csv"][0]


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
