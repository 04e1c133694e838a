"""What a shop's log gives beyond users and items, in one file or many."""

import bz2
import gzip
import lzma
import zipfile
from datetime import date, timedelta

import pytest

from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.sources import dataset_files, inherited_reading


@pytest.fixture
def log(write):
    """Reads a path or some text with `kept` flags, and gives the interactions and the report."""

    def log(given, kept=None, *, notes=None, **flags):
        files = dataset_files([write(given) if isinstance(given, str) else given], [])
        report = ReadReport(([] if notes is None else notes).append)
        return files.interactions(inherited_reading(kept or {}, flags), report), report

    return log


def pairs(found):
    rows = zip(found.users, found.items, strict=True)
    return [(found.user_ids[user], found.item_ids[item]) for user, item in rows]


def test_returns_are_kept_with_their_quantities(log):
    rows = "a,x,2,2024-01-01\na,x,(1),2024-01-02\nb,x,0,2024-01-03\nb,y,,2024-01-04\n"
    for found, report in (
        log("user,item,qty,date\n" + rows),
        log(rows, columns="user,item,quantity,time"),
    ):
        assert found.quantities.tolist() == [2, -1, 1]
        assert report.dropped == {"a count of 0 or less": 1}
    plays, _ = log("user,item,plays,date\n" + rows, implicit=True)
    assert (plays.quantities, len(plays)) == (None, 2)


def test_guests_are_counted_and_stop_nothing(log):
    found, report = log("user,item,date\na,x,2024-01-01\n,y,2024-01-02\n ,,\n")
    assert (pairs(found), report.dropped["guests' rows"]) == ([("a", "x")], 1)


def test_every_file_of_a_folder_is_read_or_named(log, write, tmp_path):
    def day(user):
        return f"user,item\n{user},x\n".encode()

    write(lzma.compress(day(1)), "in/01.csv.xz")
    write(bz2.compress(day(2)), "in/02.csv.bz2")
    write(day(3), "in/03.csv")
    with zipfile.ZipFile(tmp_path / "in/04.zip", "w") as archive:
        archive.writestr("a.csv", day(4))
    write(gzip.compress(day(5)), "in/2024/04/02")
    write(day(6), "in/orders.csv.1")
    write(b"\x89PNG\0", "in/logo.png")
    write(day(7), "in/08.csv.part")
    notes = []
    found, _ = log(tmp_path / "in", notes=notes)
    assert pairs(found) == [(user, "x") for user in "123456"]
    assert found.files.tolist() == list(range(6))
    assert "Left out 08.csv.part, logo.png" in notes[0]


def test_a_header_wins_over_inherited_positions(log):
    kept, right = {"columns": "item,user"}, [("a", "x"), ("b", "y")]
    assert pairs(log("x,a\ny,b\n", kept)[0]) == right
    assert pairs(log("customer,product\na,x\nb,y\n", kept)[0]) == right
    assert pairs(log("customer,product\nx,a\ny,b\n", **kept)[0]) == right


def test_the_order_of_day_and_month_is_settled_and_inherited(log):
    def dated(*dates):
        return "user,item,date\n" + "".join(f"a,x,{it}\n" for it in dates)

    kept = {"day_first": log(dated("4/13/2024"))[1].settled["day_first"]}
    assert log(dated("5/2/2024"), kept)[0].times.tolist() == [1714608000]
    assert log(dated("13/4/2024"), kept)[0].times.tolist() == [1712966400]
    for dates, flags in ((["5/2/2024"], {}), (["5/2/2024", "13/4/2024"], kept)):
        with pytest.raises(RbmrecError, match="day or the month first"):
            log(dated(*dates), flags)


@pytest.mark.parametrize("micro", [123000, 7, 999999, 500001])
def test_one_instant_is_one_float(log, micro):
    whole = 1600000001_000000 + micro
    iso = f"2020-09-13T12:26:41.{micro:06}"
    cells = [iso, iso + "Z", iso + "000+00:00", whole, whole * 1000, whole / 1000, whole / 1e6]
    for rows in (*([cell] for cell in cells), cells):
        found, _ = log("user,item,time\n" + "".join(f"a,x,{it}\n" for it in rows))
        assert set(found.times.tolist()) == {whole / 1e6}


def test_a_date_far_in_the_future_is_a_bad_row(log):
    text = "user,item,date\na,x,{}\nb,y,{}\n"
    with pytest.raises(RbmrecError, match="line 3: the date 2221-03-05 is in the future"):
        log(text.format("2021-03-04", "2221-03-05"))
    assert len(log(text.format("2221-03-04", "2221-03-05"))[0]) == 2
    assert len(log(text.format(date.today(), date.today() + timedelta(4)))[0]) == 2


@pytest.mark.parametrize(
    ("names", "cells", "titles"),
    [
        ("Description", ["Mug", "Cap", "damaged", "Mug", "Mug"], {"x": "Mug", "y": "Cap"}),
        (
            "Name,Product name",
            ["#1,Mug", "#1,Cap", "#2,", "#3,Mug", "#4,"],
            {"x": "Mug", "y": "Cap"},
        ),
        ("title", ["Great", "Poor", "Loved it", "Meh", "Fine"], {}),
    ],
)
def test_a_log_gives_its_own_titles(write, names, cells, titles):
    rows = "".join(f"a,{item},{cell}\n" for item, cell in zip("xyxxx", cells, strict=True))
    files = dataset_files([write(f"user,sku,{names}\n{rows}")], [])
    reading, report = inherited_reading({}, {"columns": "item=sku"}), ReadReport()
    files.interactions(reading, report)
    assert {
        it: found.title for it, found in files.details(reading, report, ()).details.items()
    } == titles
