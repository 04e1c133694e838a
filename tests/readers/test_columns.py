"""Which column is taken for what, and what its cells may hold."""

import pytest

from rbmrec_cli.errors import RbmrecError, UsageError

ROWS = [("a", "x", 4), ("b", "y", 2)]
CHOSEN = [("a", "x", None), ("b", "y", None)]


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,rating\na,x,4\nb,y,2\n",
        "STARS,Product ID,Customer-No.\n4,x,a\n2,y,b\n",
        "User-ID;ISBN;Book-Rating\na;x;4\nb;y;2\n",
        ",user,item,Score (1-5)\n0,a,x,4\n1,b,y,2\n",
        "user,title,movie_id,price,rating,rating_count\na,Up,x,3,4,90\nb,It,y,1,2,80\n",
        "user,item,rating,2024\na,x,4,1\nb,y,2,1\n",
    ],
)
def test_columns_are_found_by_name(read, text):
    assert read(text).rows == ROWS


def test_the_choice_is_announced(read):
    notes = read("Member,Shelf,Book,Score\na,top,x,4\n").notes
    assert "user = 'Member', item = 'Book', rating = 'Score'. Not used: 'Shelf'." in notes


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Kunde,Ware,Note\na,x,4\nb,y,2\n", "which column is the user"),
        ("user,movie,book,rating\na,x,p,4\n", "'movie' or 'book'"),
        ("user,item,verdict\na,x,4\n", "whether 'verdict' holds ratings"),
        ("a,x,4,3\nb,y,2,1\n", "no header"),
    ],
)
def test_doubt_asks_for_columns_and_shows_the_first_rows(read, text, cause):
    with pytest.raises(RbmrecError, match=f"(?s){cause}.*--columns.*a . x"):
        read(text)


@pytest.mark.parametrize(
    "columns", ["rating,_,item,user", "user=Kunde,item=ware,rating=Note", "RATING, _, item, user"]
)
def test_columns_can_be_named(read, columns):
    assert read("Note,Lager,Ware,Kunde\n4,1,x,a\n2,1,y,b\n", columns).rows == ROWS


def test_named_columns_reveal_a_header_that_looks_like_data(read):
    text = "Kunde,Ware\na,x\nb,y\n"
    assert "(no header)" in read(text).notes
    assert read(text, "user=Kunde,item=Ware").rows == CHOSEN


@pytest.mark.parametrize("columns", ["user", "user,item,item", "user,item,stars", "user=a,item"])
def test_senseless_columns_are_wrong_usage(read, columns):
    with pytest.raises(UsageError, match="not understood"):
        read("a,x,4\n", columns)


@pytest.mark.parametrize(
    ("columns", "cause"), [("user,item,_,rating", "there are 3"), ("user=who", "named 'who'")]
)
def test_columns_that_the_file_lacks(read, columns, cause):
    with pytest.raises(RbmrecError, match=cause):
        read("user,item,rating\na,x,4\n", columns)


def test_no_rating_column_is_implicit_feedback(read):
    found = read("customer,product,price\na,x,4\nb,y,2\n")
    assert found.rows == CHOSEN
    assert "implicit" in found.notes


@pytest.mark.parametrize(
    "text",
    ["user,item,quantity\na,x,4\nb,y,2\n", "user,item,plays\na,x,4\nb,y,2\n", "a,x,4\nb,y,2000\n"],
)
def test_counts_are_not_taken_for_stars(read, text):
    with pytest.raises(RbmrecError, match=r"counts.*--implicit.*--columns"):
        read(text)
    assert read(text, implicit=True).rows == CHOSEN
    assert read(text, "user,item,rating").rows[0] == ROWS[0]


def test_a_count_of_nothing_is_no_choice(read):
    found = read("user,item,plays\na,x,1\nb,y,3\nc,z,0\nc,y,-1\n", implicit=True)
    assert (found.rows, found.dropped) == (CHOSEN, {"a count of 0 or less": 2})


@pytest.mark.parametrize(("cell", "unrated"), [("0", "0"), ("0.0", "0"), ("", ""), ("N/A", "n/a")])
def test_unrated_marks_a_row_as_seen(read, cell, unrated):
    found = read(f"user,item,rating\na,x,4\nb,y,{cell}\n", unrated=unrated)
    assert found.rows == [("a", "x", 4), ("b", "y", None)]


def test_a_crowd_of_zeros_suggests_unrated(read):
    assert "--unrated 0" in read("".join(f"a,{i},{v}\n" for i, v in enumerate("0000078"))).notes


@pytest.mark.parametrize(
    "row",
    [
        *(f"c,z,{cell}" for cell in ["", "NaN", "inf", "#DIV/0!", "4/5", '"1,000"', "45", "4,5"]),
        *["c,,3", "c", "c\0,z,3"],
    ],
)
def test_a_bad_row_stops_the_read_unless_skipped(read, row):
    text = "user,item,rating\n" + "a,x,4\nb,y,2\n" * 2 + row + "\n"
    with pytest.raises(RbmrecError, match=r"line 6: .*--skip-bad-rows"):
        read(text)
    found = read(text, skip_bad_rows=True)
    assert (found.rows, sum(found.dropped.values())) == (ROWS * 2, 1)


@pytest.mark.parametrize("other", ["ANA", "ana.", "ａna", "1030.0", "1 030", "9.78031E+12"])
def test_suspect_ids_stay_as_written_with_a_note(read, other):
    found = read(f"user,item,rating\nana,x,4\n{other},x,2\n")
    assert found.rows == [("ana", "x", 4), (other, "x", 2)]
    assert repr(other) in found.notes


def dated(*cells):
    return "user,item,rating,date\n" + "".join(f'a,{i},3,"{c}"\n' for i, c in enumerate(cells))


@pytest.mark.parametrize(
    "cells",
    [
        ("1673740800", "1672876800"),
        ("1673740800000", "1672876800"),
        ("2023-01-15", "2023-01-05"),
        ("2023-01-15T02:00:00+02:00", "2023-01-05T00:00:00Z"),
        ("2023/01/15", "2023-01-05 00:00"),
        ("15/01/2023", "05/01/2023"),
        ("1/15/23", "1/5/23"),
        ("15.01.2023", "05.01.2023"),
        ("15 Jan 2023", "January 5, 2023"),
        ("2023-01-15", "1672876800"),
    ],
)
def test_dates(read, cells):
    assert read(dated(*cells)).times == [1673740800, 1672876800]


def test_day_or_month_first_is_asked_when_the_order_depends_on_it(read):
    text = dated("01/02/2023", "02/01/2023")
    with pytest.raises(RbmrecError, match=r"line 2: '01/02/2023'.*--date-format"):
        read(text)
    assert read(text, date_format="%d/%m/%Y").times == [1675209600, 1672617600]
    assert read(text, date_format="%m/%d/%Y").times == [1672617600, 1675209600]


@pytest.mark.parametrize("cell", ["", "soon", "2023-02-30"])
def test_a_bad_date_stops_the_read_unless_times_are_ignored(read, cell):
    with pytest.raises(RbmrecError, match=r"line 3: the time .*time=_"):
        read(dated("2023-01-15", cell))
    found = read(dated("2023-01-15", cell), "time=_")
    assert (len(found.rows), found.times) == (2, None)


def test_without_a_header_a_time_is_not_taken_for_a_rating(read):
    found = read("a,x,1673740800\nb,y,1672876800\n")
    assert (found.rows, found.times) == (CHOSEN, [1673740800, 1672876800])
