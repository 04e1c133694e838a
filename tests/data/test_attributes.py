"""Typed columns, expressions on them, and dislikes: from files, through updates and storage."""

import io
import re

import numpy as np
import pandas as pd
import pytest

import rbmrec_cli
from rbmrec_cli.data.build import refreshed
from rbmrec_cli.data.expressions import matching
from rbmrec_cli.data.revision import difference, revised
from rbmrec_cli.errors import RbmrecError, UsageError
from rbmrec_cli.store.datasets import dataset_from, dataset_header, dataset_tensors
from rbmrec_cli.store.update_file import read_revision, write_revision

PRODUCTS = """sku,Name,category,Price (EUR),stock,brand,On sale,colours,zip,note
a,Red kite,Toys,"4,95 €",7,"Acme, Inc.",TRUE,red|blue,01234,
b,Blue mug,Home,"1.299,00 €",0,Bolt,no,blue,90210,
c,Green hat,Home,,3,,,,,
d,Old kite,Toys,"5,15 €",n/a,Bolt,yes,red,10001,
"""
LOG = pd.DataFrame({"user": list("uuvv"), "item": list("abcd")})


def frame(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


def prepare(titles, log=LOG, **flags):
    return rbmrec_cli.prepare(log, titles=titles, ratios=(100, 0, 0), **flags)


def stored(dataset):
    return dataset_from(dataset_header(dataset), dataset_tensors(dataset))


def passing(dataset, expression):
    mask = matching(expression, dataset.catalogue, "--where")
    return "".join(np.array(dataset.catalogue.ids.tolist())[mask])


@pytest.fixture(scope="module")
def shop():
    return stored(prepare(frame(PRODUCTS)))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$1,299.50", "$5", "-$2.50", ""], [1299.5, 5, -2.5, None]),
        (["4,95", "1.299", "12", "N/A"], [4.95, 1299, 12, None]),
        (["1.299 €", "15 €", "1 000 €", "-"], [1299, 15, 1000, None]),
        (["1.299", "0.250", "1e-05", ".5"], [1.299, 0.25, 1e-5, 0.5]),
        (["1,299", "15", "CHF 1'000", "0"], [1299, 15, 1000, 0]),
        (["TRUE", "no", "", "Yes"], [True, False, None, True]),
        (["007", "12", "", "5"], ["007", "12", None, "5"]),
        (["12345678901234567", "1", "2", "3"], ["12345678901234567", "1", "2", "3"]),
        (["$5", "5 €", "6", "7"], ["$5", "5 €", "6", "7"]),
        (["F", "F", "", "F"], ["F", "F", None, "F"]),
        (["a, b", "b, c", "a", "c"], [["a", "b"], ["b", "c"], ["a"], ["c"]]),
        (['["a", "b"]', '["c"]', "[]", ""], [["a", "b"], ["c"], None, None]),
        (["Acme, Inc.", "Bolt, Inc.", "Lux", ""], ["Acme, Inc.", "Bolt, Inc.", "Lux", None]),
    ],
    ids=lambda it: str(it[0]),
)
def test_cells_are_typed_as_shops_write_them(cells, values):
    titles = pd.DataFrame({"item": list("abcd"), "title": list("ABCD"), "x": cells})
    assert stored(prepare(titles)).catalogue.column("x").tolist(4) == values


@pytest.mark.parametrize(
    ("expression", "items"),
    [
        ("price_eur < 20 and stock > 0", "a"),
        ("4 < price__EUR_ <= 5.15", "ad"),
        ("stock != 0", "ac"),
        ("not stock == 0", "acd"),
        ("stock is None or price_eur is None", "cd"),
        ("stock > price_eur", "a"),
        ("stock in (0, 3, -1)", "bc"),
        ('brand in ("Acme, Inc.", "Lux")', "a"),
        ('brand not in ("Bolt",)', "a"),
        ('brand != "nobody"', "abd"),
        ('"Toys" in genres and category == "Toys"', "ad"),
        ('"red" in colours', "ad"),
        ('"red" not in colours', "b"),
        ('"pink" in colours', ""),
        ('"kite" in title and "Old" not in name', "a"),
        ("on_sale", "ad"),
        ("on_sale == false", "b"),
        ('zip == "01234" or zip > "5"', "ab"),
        ('item not in ("a", "zz") and sku != "b"', "cd"),
        ('note == "x" or note > 1 or "x" not in note', ""),
        ("true", "abcd"),
    ],
)
def test_expressions(shop, expression, items):
    assert passing(shop, expression) == items


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("stok > 0", "no column 'stok'. Did you mean stock?"),
        ("brand == Bolt", "text needs quotation marks"),
        ('stock > "0"', "stock is a number and cannot be compared with '0'"),
        ("zip == 1234", "zip is text, such as '01234', and"),
        ("stock", "stock is a number"),
        ('colours == "red"', 'Write "VALUE" in colours'),
        ('"x" in stock', "stock is a number"),
        ("stock = 0", "with == for equality"),
        ("", "not understood"),
        ("1 < 2", "Name a column"),
        ("stock < None", "cannot be compared with None"),
        ("len(brand) > 1", "no calls"),
        ("stock + 1 > 1", "no arithmetic"),
        ("not " * 11 + "on_sale", "limit of 10"),
        ("(" * 500 + "on_sale" + ")" * 500, "not understood"),
        (" or ".join(["on_sale"] * 51), "limit of 50"),
        ("stock > " + "9" * 2000, "limit of 2,000"),
    ],
    ids=lambda it: it[:20],
)
def test_a_bad_expression_names_its_cause(shop, expression, cause):
    with pytest.raises(UsageError, match=f"^--where.*{re.escape(cause)}"):
        passing(shop, expression)


def test_an_update_holds_only_the_cells_that_changed(shop, extend, tmp_path):
    later = PRODUCTS.replace(",7,", ",0,").replace("Home,,3", ",,3").replace("Bolt,no", ",no")
    grown = extend(shop, None, titles=frame(later), listable="stock > 0").dataset
    write_revision(tmp_path / "update", difference(shop, grown))
    revision = read_revision(tmp_path / "update")
    changed = {name: it.values for name, it in revision.described.attributes.items()}
    assert changed == {"stock": {"a": 0}, "brand": {"b": None}, "category": {"c": None}}
    again = stored(revised(shop, [revision])[0])
    assert again.permitted.tolist() == [False, False, True, False]
    assert passing(again, '"Home" in genres') == "b"
    assert extend(again, None, titles=frame(later)).dataset.state == again.state
    assert extend(again, None, listable="true").dataset.permitted.all()


@pytest.mark.parametrize("column", ["stock", "brand", "shelf"])
@pytest.mark.parametrize(
    "flags",
    [
        {},
        {"title_columns": "item,title", "item_features": "brand"},
        {"title_columns": "title=Name"},
    ],
)
def test_a_file_of_one_column_changes_no_title(extend, column, flags):
    old = prepare(frame(PRODUCTS), **flags)
    value = 9 if column == "stock" else "Top"
    grown = extend(old, None, titles=frame(f"sku,{column}\nb,{value}\nnew,{value}\n")).dataset
    assert grown.catalogue.details()[:4] == old.catalogue.details()
    assert passing(grown, f"{column} == {value!r}") == "bnew"
    assert passing(grown, '"red" in colours and price_eur > 0') == "ad"


def test_a_later_file_keeps_each_columns_type(shop, extend):
    later = frame("sku,zip,price (EUR),on sale,note\nc,12345,1.500,1,8\n")
    grown = extend(shop, None, titles=later).dataset
    assert passing(grown, 'zip == "12345" and price_eur == 1500 and on_sale and note == 8') == "c"
    with pytest.raises(RbmrecError, match="row 2: stock is a number in earlier files, and 'few'"):
        extend(shop, None, titles=frame("sku,stock\na,1\nb,few\n"))
    with pytest.raises(UsageError, match="no column 'stok'"):
        extend(shop, None, listable="stok > 0")


def test_near_numbers_share_a_feature_and_a_later_one_joins_them(extend):
    old = prepare(frame(PRODUCTS), item_features="price")
    assert (old.catalogue.features.lengths > 0).tolist() == [True, False, False, True]
    grown = extend(old, None, titles=frame('sku,Price (EUR)\ne,"5,50"\nf,77\n')).dataset
    for dataset in grown, refreshed(grown):
        assert (dataset.catalogue.features.lengths[4:] > 0).tolist() == [True, False]


def test_dislikes_are_no_interactions(extend, tmp_path):
    def events(rows):
        return pd.DataFrame([it.split() for it in rows], columns=["user", "item", "event"])

    log = events(["u a view", "u b view", "v a view", "v d no", "w a no"])
    old = stored(prepare(frame(PRODUCTS), log, weights="view=1,no=-1"))
    assert (old.ratings.size, old.users.tolist(), old.new_items) == (3, ["u", "v"], 2)
    assert old.dislikes.todict() == {"v": ["d"], "w": ["a"]}
    growth = extend(old, events(["u c no", "v d no"]))
    write_revision(tmp_path / "update", difference(old, growth.dataset))
    assert read_revision(tmp_path / "update").dislikes == {"u": ["c"]}
    assert growth.added == 0
    assert growth.dataset.dislikes.of_users(["u", "v", "x"]) == [["c"], ["d"], []]


def test_a_log_that_serves_as_titles_leaves_no_customer_in_the_catalogue():
    rows = [(f"c{n}", f"p{n % 3}", f"Kite {n % 3}", n % 3, f"{n} High St") for n in range(12)]
    log = pd.DataFrame(rows, columns=["Customer ID", "sku", "title", "price", "address"])
    assert [*prepare(log, log[["Customer ID", "sku"]]).catalogue.columns] == [
        "sku",
        "title",
        "price",
    ]


def test_variants_share_their_products_status_but_not_its_stock():
    titles = frame(
        "Handle,Title,Status,Variant SKU,Variant Inventory Qty\n"
        "kite,Kite,active,a,3\nkite,,,b,\nkite,,,c,0\nmug,Mug,draft,d,5\n"
    )
    dataset = prepare(titles)
    assert passing(dataset, 'status == "active"') == "abc"
    assert passing(dataset, "variant_inventory_qty > 0") == "ad"


def test_a_frames_own_types_are_kept():
    columns = {
        "price": [1.299, 2.0, np.nan, 1e-7],
        "new": [True, False, None, True],
        "sizes": [["S", "M"], ["M"], [], None],
        "since": pd.to_datetime(["2024-01-05", "2024-03-01", None, "2023-01-01"]),
    }
    dataset = prepare(pd.DataFrame({"item": list("abcd"), "title": list("ABCD")} | columns))
    assert passing(dataset, 'price == 1.299 and new and "S" in sizes') == "a"
    assert passing(dataset, 'since >= "2024"') == "ab"
    assert [it.kind for it in dataset.catalogue.types.values()][2:] == [
        "number",
        "truth",
        "list",
        "text",
    ]
