"""Delimited text, as programs, spreadsheets and people save it."""

import csv
import io
import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.readers import delimited

ROWS = [("Zoë", "007", 4.5), ("Zoë", "7", 3), ("NA", "007", 1)]
BODY = "Zoë,007,4.5\nZoë,7,3\nNA,007,1\n"
PLAIN = "user,item,rating\n" + BODY
SAVED = {
    "plain": PLAIN,
    "no header": BODY,
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "mixed line ends": PLAIN.replace("\n", "\r\n", 2),
    "no last newline": PLAIN.rstrip(),
    "BOM": "\ufeff" + PLAIN,
    "BOM and no header": "\ufeff" + BODY,
    "decomposed accent": PLAIN.replace("ë", unicodedata.normalize("NFD", "ë"), 1),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "decimal commas and no header": BODY.replace(",", "\t").replace(".", ","),
    "quoted decimal comma": PLAIN.replace("4.5", '"4,5"'),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in PLAIN.split()),
    "spaces after commas": PLAIN.replace(",", ", "),
    "aligned with spaces": PLAIN.replace(",", "   "),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "Excel's sep line": "sep=;\n" + PLAIN.replace(",", ";"),
    "title": "Club ratings\n\n" + PLAIN,
    "title and no header": "Club ratings\n" + BODY,
    "remarks": "Exported by,Ana\nDate,2024-05-01\n,,\n" + PLAIN,
    "empty rows": "\n" + PLAIN.replace("\n", "\n,,\n \n\n"),
    "header again": PLAIN.replace("NA,", "user,item,rating\nNA,"),
    "code fence": f"```csv\n{PLAIN}```\n",
    "totals": PLAIN + "Total,21,8.5\n",
    "average": PLAIN + "Average,,2.8\n",
    "full-width digits": PLAIN.replace("4.5", "４.５"),
    "exponent": PLAIN.replace("4.5", "4.5E+00"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, form):
    assert read(SAVED[form]).rows == ROWS


@pytest.mark.parametrize("text", [PLAIN, BODY], ids=["header", "bare"])
@pytest.mark.parametrize("sep", [";", "\t", " ", "::", "|"])
def test_separators_are_found(read, text, sep):
    assert read(text.replace(",", sep)).rows == ROWS


@pytest.mark.parametrize("sep", ["#", "<>", "¦"])
def test_any_separator_can_be_named(read, sep):
    assert read(PLAIN.replace(",", sep), sep=sep).rows == ROWS


def test_a_single_colon_does_not_separate(read):
    assert read("1::Dune: Part 2::5\n").rows == [("1", "Dune: Part 2", 5)]


def test_decimal_commas_between_spaces_are_not_taken_for_separators(read):
    text = "ana x 4,5\nben y 3,0\n"
    with pytest.raises(RbmrecError, match="--sep space"):
        read(text)
    assert read(text, sep=" ").rows == [("ana", "x", 4.5), ("ben", "y", 3)]


@pytest.mark.parametrize(
    ("cell", "item"),
    [
        ('"Good, Bad"', "Good, Bad"),
        ('"a ""b"""', 'a "b"'),
        (r'"a \"b\""', 'a "b"'),
        ('12" single', '12" single'),
        ('"Weird" Al', "Weird Al"),  # as a spreadsheet reads it
        (' "Good, Bad"', "Good, Bad"),
    ],
)
def test_quotation_marks(read, cell, item):
    assert read(f"user,item,rating\na,{cell},4\nb,y,3\n").rows == [("a", item, 4), ("b", "y", 3)]


def test_an_open_quotation_mark_does_not_swallow_rows(read):
    with pytest.raises(RbmrecError, match="line 2: a quotation mark opens"):
        read('user,item,rating\na,"x,4\nb,y,3\n')


def test_a_later_quotation_mark_does_not_close_a_stray_one(read):
    with pytest.raises(RbmrecError, match="line 3: a quotation mark opens"):
        read('user,item,note\na,x,"ok"\nb,y,"fine\nc,z,\nd,x,"good"\n')


@pytest.mark.parametrize("block", [1, 25, 1 << 22])
def test_a_cell_may_run_over_the_end_of_a_block(read, block):
    text = "user,item,note\n" + 'a,x,"one\n""two"",\nthree"\nb,y\n' * 3 + "c,,\n"
    with patch.object(delimited, "BLOCK_CHARACTERS", block):
        found = read(text, skip_bad_rows=True)
    assert found.rows == [("a", "x", None), ("b", "y", None)] * 3
    assert "line 14: the item is missing" in found.notes


def test_line_numbers_count_the_lines_inside_a_cell(read):
    with pytest.raises(RbmrecError, match="line 4: the rating 'bad'"):
        read('user,item,rating,review\na,x,4,"one\ntwo"\nb,y,bad,\n')


def test_every_row_left_out_is_counted(read):
    found = read("Club\nuser,item,rating\na,x,4\n,,\nuser,item,rating\nb,y,3\nTotal,,7\n")
    assert found.dropped == {
        "rows above the table": 1,
        "empty rows": 1,
        "repeats of the header": 1,
        "a row of totals": 1,
    }


def test_a_last_user_called_sum_stays(read):
    assert read(PLAIN + "Sum,7,2\n").rows[-1] == ("Sum", "7", 2)


@pytest.mark.parametrize(
    "text", ["1,10,4\n1,20,3\nuser,item,rating\n2,10,5\n", "ana,tea\nmember,wine\nben,tea\n"]
)
def test_data_is_not_dropped_as_a_heading(read, text):
    with pytest.raises(RbmrecError, match="line 1 above it looks like data"):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "latin-1", "utf-16", "mac-roman"])
def test_other_encodings_need_the_flag(read, encoding):
    line = 1 if encoding == "utf-16" else 2
    with pytest.raises(RbmrecError, match=f"line {line}: .*--encoding"):
        read(PLAIN.encode(encoding))
    assert read(PLAIN.encode(encoding), encoding=encoding).rows == ROWS


def test_a_bad_byte_far_down_is_placed(read):
    with pytest.raises(RbmrecError, match=r"line 5001: .*--encoding"):
        read(b"1,2,3\n" * 5000 + b"\xe9,2,3\n")


def test_an_unknown_encoding_is_wrong_usage(read):
    with pytest.raises(UsageError, match="--encoding klingon"):
        read(PLAIN, encoding="klingon")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (" \n\n", "is empty"),
        ("user,item\n", "no rows"),
        ("1\n2\n", "one column"),
        ("a#x\nb#y\n", "--sep '#'"),
    ],
)
def test_files_without_a_table(read, text, cause):
    with pytest.raises(RbmrecError, match=cause):
        read(text)


IDS = st.text('ab07é字 ,;:|"\\\t#', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(
    rows=st.lists(st.tuples(IDS, IDS, st.sampled_from([0.5, 1, 3, 4.5, 5])), min_size=1),
    sep=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    block=st.sampled_from([1, 30, 1 << 22]),
)
def test_what_csv_writes_is_read_back(read, rows, sep, quoting, end, block):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=sep, quoting=quoting, lineterminator=end)
    writer.writerows([("user", "item", "rating"), *rows])
    with patch.object(delimited, "BLOCK_CHARACTERS", block):
        assert read(file.getvalue()).rows == rows


@given(st.lists(st.text('a1,"\\ ', max_size=9).map("{},x,3\n".format), max_size=8))
def test_each_line_is_read_or_counted_or_a_stray_quote_is_named(read, lines):
    try:
        found = read("user,item,rating\nu,i,4\n" + "".join(lines), skip_bad_rows=True)
    except RbmrecError as error:
        assert "a quotation mark opens a cell" in str(error)
    else:
        if sum('"' in line for line in lines) < 2:  # two may hold a cell of several lines
            assert len(found.rows) + sum(found.dropped.values()) == len(lines) + 1


@given(st.lists(st.sampled_from([*(bytes([b]) for b in b',;"\n\r\0\xff 1a.{'), b"user", b"item"])))
def test_any_bytes_give_rows_or_an_error_for_people(read, pieces):
    try:
        rows = read(b"".join(pieces)).rows
    except RbmrecError as error:
        assert "input.csv" in str(error)
    else:
        assert rows
        assert all(user and item for user, item, _ in rows)
