"""The MovieLens layouts, titles files, and the real sets."""

import shutil

import numpy as np
import pytest

from rbmrec_cli.data.build import Preparation, ReadReport
from rbmrec_cli.data.dataset import Part
from rbmrec_cli.data.splits import Split
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.readers.dataset_files import DatasetFiles
from rbmrec_cli.readers.options import Reading
from rbmrec_cli.readers.sources import Bundle, Source
from rbmrec_cli.readers.titles import Details, read_titles

RATINGS = "1,10,5,978300760\n1,2,3,978302109\n2,10,4,978301968\n"
MOVIES = "2::Café, Le (1990)::Comedy|Drama\n10::Sea: Part II (1974)::Crime\n11::New (2000)::War\n"
FLAGS = ["|".join(str(int(at in on)) for at in range(19)) for on in ({5, 8}, {6})]
LAYOUTS = {
    "ml-100k": {
        "u.data": RATINGS.replace(",", "\t"),
        "u.item": (
            f"2|Café, Le (1990)|01-Jan-1990||url|{FLAGS[0]}\n"
            f"10|Sea: Part II (1974)|01-Jan-1974||url|{FLAGS[1]}\n"
        ).encode("latin-1"),
        "u1.base": "1\t10\t5\t978300760\n2\t10\t4\t978301968\n",
        "u1.test": "1\t2\t3\t978302109\n",
    },
    "ml-1m": {"ratings.dat": RATINGS.replace(",", "::"), "movies.dat": MOVIES.encode("latin-1")},
    "ml-10M100K": {"ratings.dat": RATINGS.replace(",", "::"), "movies.dat": MOVIES, "tags.dat": ""},
    "ml-25m": {
        "ratings.csv": ("userId,movieId,rating,timestamp\n" + RATINGS).replace("\n", "\r\n"),
        "movies.csv": 'movieId,title,genres\n2,"Café, Le (1990)",Comedy|Drama\n'
        "10,Sea: Part II (1974),Crime\n",
        "links.csv": "movieId,imdbId,tmdbId\n2,0000123,7\n10,4567,\n",
        "tags.csv": "userId,movieId,tag,timestamp\n1,2,slow,978300760\n",
    },
}


def prepare(path, reading=None, **inputs):
    whole = Preparation(Split(ratios=(100, 0, 0)))
    return DatasetFiles([Bundle.at(path)], **inputs).prepare(
        "set", reading or Reading(), whole, ReadReport()
    )


@pytest.fixture
def folder(write, tmp_path):
    def folder(layout):
        for name, content in LAYOUTS[layout].items():
            write(content, f"sets/{layout}/{name}")
        return tmp_path / "sets" / layout

    return folder


@pytest.mark.parametrize("packed", [False, True], ids=["folder", "zip"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(folder, tmp_path, layout, packed):
    path = folder(layout)
    if packed:
        shutil.make_archive(tmp_path / "copy", "zip", path.parent)
        path = tmp_path / "copy.zip"
    dataset = prepare(path)
    catalogue, ratings = dataset.catalogue, dataset.ratings
    new = ["11"] if "movies.dat" in LAYOUTS[layout] else []
    assert (dataset.users.tolist(), catalogue.ids.tolist()) == (["1", "2"], ["2", "10", *new])
    assert catalogue.titles.tolist()[:2] == ["Café, Le (1990)", "Sea: Part II (1974)"]
    assert catalogue.genres.tolist()[:2] == ["Comedy|Drama", "Crime"]
    assert catalogue.years.tolist()[:2] == [1990, 1974]
    assert catalogue.imdb.tolist()[:2] == ([123, 4567] if layout == "ml-25m" else [0, 0])
    assert (ratings.indices.tolist(), ratings.values.tolist()) == ([1, 0, 1], [5, 3, 4])
    assert dataset.dated
    assert DatasetFiles([Bundle.at(path)]).is_movielens


def test_a_fold_gives_the_test_part(folder):
    assert prepare(folder("ml-100k"), fold="u1").part(Part.TEST).values.tolist() == [3]
    with pytest.raises(RbmrecError, match="--fold is for ML-100K"):
        prepare(folder("ml-1m"), fold="u1")


def test_a_folder_of_several_sets_is_refused(folder):
    folder("ml-1m")
    with pytest.raises(RbmrecError, match="several sets"):
        prepare(folder("ml-25m").parent)


@pytest.fixture
def titles(write):
    def titles(text):
        notes = []
        described = read_titles(Source.at(write(text)), Reading(), ReadReport(notes.append))
        return described.details, "\n".join(notes)

    return titles


@pytest.mark.parametrize(
    "text",
    [
        'item,title,genres,year\n07,"Sea, The",Crime|War,1974\n8,Été,Drama,2001\n',
        '07,"Sea, The",1974,Crime|War\n8,Été,2001,Drama\n',
        "\ufeffStock;;;\r\nCategory;Name;Year;SKU\r\nCrime, War;Sea, The;1974;07\r\n;;;\r\n"
        "Drama;Été;2001.0;8",
        '{"id": "07", "name": "Sea, The", "genres": ["Crime", "War"], "year": 1974}\n'
        '{"id": 8, "name": "Été", "genres": ["Drama"], "year": 2001}\n',
    ],
)
def test_titles_files(titles, text):
    assert titles(text)[0] == {
        "07": Details("Sea, The", "Crime|War", 1974),
        "8": Details("Été", "Drama", 2001),
    }


def test_a_second_title_is_reported(titles):
    details, notes = titles("item,title\n1,First\n1,Second\n")
    assert details == {"1": Details("First")}
    assert "second title: 1" in notes


def test_an_unquoted_comma_does_not_cut_a_title(titles):
    with pytest.raises(RbmrecError, match="line 3: 3 cells"):
        titles("item,title\n1,Up\n2,Sea, The\n")


@pytest.mark.parametrize(
    ("name", "reading", "counts"),
    [
        ("ml-100k.zip", Reading(), (100_000, 943, 1682)),
        ("ml-1m.zip", Reading(), (1_000_209, 6040, 3706)),
        ("ml-1m-dated.zip", Reading(), (487_650, 2999, 3615)),
        ("ml-latest-small.zip", Reading(), (100_836, 610, 9724)),
        ("lastfm-2k.zip", Reading(implicit=True), (92_834, 1892, 17_632)),
        ("filmtrust.txt", Reading(), (35_494, 1508, 2071)),
        ("book-crossing-slice.csv", Reading(encoding="latin-1"), (39_268, 4287, 29_248)),
    ],
)
def test_real_sets_have_their_known_counts(real_data, name, reading, counts):
    dataset = prepare(real_data / name, reading)
    assert (dataset.ratings.size, len(dataset.users), (~dataset.is_new).sum()) == counts
    assert all(dataset.catalogue.titles.tolist()) == name.endswith(".zip")


def test_real_fold(real_data):
    test = prepare(real_data / "ml-100k.zip", fold="u1").part(Part.TEST).values
    assert len(test) == 20_000
    assert np.mean((test - 3.5) ** 2) == pytest.approx(1.3322, abs=5e-5)


def test_real_plays_are_not_taken_for_stars(real_data):
    with pytest.raises(RbmrecError, match=r"counts.*--implicit.*--columns"):
        prepare(real_data / "lastfm-2k.zip")
