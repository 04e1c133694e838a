"""Containers, formats other than delimited text, and the limits on all of them."""

import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.sources import dataset_files
from rbmrec_cli.readers import cells, sources, table
from rbmrec_cli.readers.options import Reading

NAMES = ["user", "item", "rating", "date"]
RECORDS = [["007", 10, 4.5, datetime(2023, 1, 15)], ["Zoë", 20, 3.0, datetime(2023, 1, 5)]]
ROWS = [("007", "10", 4.5), ("Zoë", "20", 3)]
CSV = "".join(",".join(map(str, row)) + "\n" for row in [NAMES, *RECORDS]).encode()


def zipped(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def parquet(records):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(list(zip(*records, strict=True)), names=NAMES), file)
    return file.getvalue()


def workbook(**sheets):
    file, book = io.BytesIO(), openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def json_lines(records):
    objects = (dict(zip(NAMES, record, strict=True)) for record in records)
    return "".join(json.dumps(found, default=str) + "\n" for found in objects).encode()


def feather(records):
    file = io.BytesIO()
    pyarrow.feather.write_feather(pa.table(list(zip(*records, strict=True)), names=NAMES), file)
    return file.getvalue()


OBJECTS = [dict(zip(NAMES, record, strict=True)) for record in RECORDS]
FILES = {
    "Feather": feather(RECORDS),
    "JSON array": json.dumps(OBJECTS, default=str).encode(),
    "JSON array, indented": json.dumps(OBJECTS, default=str, indent=2).encode(),
    "JSON array in an object": json.dumps(
        {"n": 2, "rows": OBJECTS}, default=str, indent=1
    ).encode(),
    "gzip": gzip.compress(CSV),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped({"a/data.csv": CSV, "a/README.txt": "Hello", "__MACOSX/a/._data.csv": "x"}),
    "zip of several": zipped({"my-ratings.csv": CSV, "users.csv": "id\n1\n"}),
    "Parquet": parquet(RECORDS),
    "Parquet with float ids": parquet(
        [[user, float(item), *rest] for user, item, *rest in RECORDS]
    ),
    "gzipped Parquet": gzip.compress(parquet(RECORDS)),
    "xlsx": workbook(Notes=[["Read me"]], Data=[["Club ratings"], [], NAMES, *RECORDS]),
    "xlsx without a header": workbook(Data=RECORDS),
    "JSON Lines": json_lines(RECORDS),
    "gzipped JSON Lines": gzip.compress(json_lines(RECORDS)),
}


@pytest.mark.parametrize("kind", FILES)
def test_formats_are_known_by_their_contents(read, kind):
    found = read(FILES[kind])
    assert (found.rows, found.times) == (ROWS, [1673740800, 1672876800])


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz", "zip", "Parquet", "Feather", "xlsx"])
def test_a_cut_file_is_refused(read, kind):
    with pytest.raises(RbmrecError, match=r"damaged or cut short|not a sound"):
        read(FILES[kind][:-20])


@pytest.mark.parametrize("kind", ["gzip", "bzip2", "xz"])
def test_a_flipped_byte_is_refused(read, kind):
    content = bytearray(FILES[kind])
    content[len(content) // 2] ^= 0xFF
    with pytest.raises(RbmrecError, match="damaged"):
        read(bytes(content))


@pytest.mark.parametrize(
    ("save", "place"),
    [
        (parquet, "row 2"),
        (json_lines, "line 2"),
        (lambda records: workbook(Data=[NAMES, *records]), "row 3"),
    ],
)
def test_a_null_is_placed(read, save, place):
    with pytest.raises(RbmrecError, match=f"{place}: the item is missing"):
        read(save([RECORDS[0], ["b", None, 3.0, RECORDS[1][3]]]))


@pytest.mark.parametrize(
    "ids",
    [
        pa.array([Decimal(0), Decimal(70)], pa.decimal128(38, 9)),
        pa.array([b"0", b"70"]),
        pa.array([0, 70], pa.uint8()).dictionary_encode(),
        pa.array([{"id": "0"}, {"id": "70"}]),
    ],
    ids=["decimal", "bytes", "category", "struct"],
)
def test_parquet_ids_of_any_type(read, ids):
    pyarrow.parquet.write_table(pa.table({"user": ids, "item": ["x", "y"]}), file := io.BytesIO())
    assert read(file.getvalue()).rows == [("0", "x", None), ("70", "y", None)]


@pytest.mark.parametrize("by", [["date"], ["year", "month", "day"]])
def test_a_partition_is_a_column(tmp_path, by):
    days = {
        "date": ["2023-01-15", "2023-01-05"],
        "year": [2023] * 2,
        "month": [1, 1],
        "day": [15, 5],
    }
    orders = pa.table({"user": ["a", "b"], "item": [1, 2], **{name: days[name] for name in by}})
    pyarrow.parquet.write_to_dataset(orders, tmp_path / "orders", partition_cols=by)
    found = dataset_files([tmp_path / "orders"], []).interactions(Reading(), ReadReport())
    assert (found.user_ids, found.times.tolist()) == (["b", "a"], [1672876800, 1673740800])


def test_json_has_inner_objects_and_whole_numbers_with_a_point(read):
    assert read('[{"customer": {"id": 7.0}, "sku": "x"}]').rows == [("7", "x", None)]


def test_json_keys_come_in_any_order_and_long_ids_stay_whole(read):
    text = '{"user": 12345678901234567890, "item": "x"}\n\n{"Item": "y", "User": "b"}\n'
    assert read(text).rows == [("12345678901234567890", "x", None), ("b", "y", None)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'[{"user": 1, "item": 2},\n{"user": 3', "not sound JSON.*line 3"),
        (b"\xd0\xcf\x11\xe0" + bytes(60), "old or password-protected Excel"),
        (b"<!DOCTYPE html>\n<p>Sign in, please</p>", "web page"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "several tables"),
        (zipped({"a.png": "", "b.png": ""}), "no table"),
    ],
    ids=["cut array", "xls", "html", "two tables", "no table"],
)
def test_what_is_not_read_is_named(read, content, cause):
    with pytest.raises(RbmrecError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ("x" * 100_001, "line 3: longer than the limit of 100,000 characters"),
        ("x" * 1001 + ",y,3", "line 3: .*limit of 1,000 characters"),
        ("b,y,1000001", "line 3: .*limit of ±1,000,000"),
    ],
    ids=["line", "id", "rating"],
)
def test_limits_on_a_row(read, row, limit):
    with pytest.raises(RbmrecError, match=limit):
        read(f"user,item,rating\na,x,4\n{row}\n")


def test_an_endless_line_is_refused_without_being_read_to_its_end(read):
    with pytest.raises(RbmrecError, match="line 1: longer than the limit"):
        read(gzip.compress(b"x" * 5_000_000)[:-20])


@pytest.mark.parametrize(
    ("module", "name", "cause"),
    [(cells, "MAX_IDS", "more users than the limit"), (table, "MAX_ROWS", "limit of 1 rows")],
)
def test_limits_on_a_table(read, monkeypatch, module, name, cause):
    monkeypatch.setattr(module, name, 1)
    with pytest.raises(RbmrecError, match=cause):
        read(CSV)


@pytest.mark.parametrize("pack", [gzip.compress, lambda text: zipped({"a.csv": text})])
def test_limit_on_the_unpacked_size(read, monkeypatch, pack):
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(RbmrecError, match="unpacks to more than the limit"):
        read(pack(b"1,2,3\n" * 20_000))
