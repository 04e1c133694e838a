"""Files as tools export them, and advice that works when it is followed."""

import re
import shlex
from contextlib import nullcontext

import pytest

from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs import prepare as job
from rbmrec_cli.jobs.options import PrepareOptions

STARS, CHOICES = (4, 3, 12, 3.5), (4, 3, 12, None)


def prepare(source, save=False, **given):
    return job.prepare(PrepareOptions.parse({"source": source, **given}), save=save)


@pytest.fixture
def run(inputs, write):
    """Prepares a file of tests/inputs, or some text, and gives the dataset and the notes."""

    def run(given, **flags):
        notes = []
        path = write(given) if "\n" in given else inputs / given
        return prepare(path, ratios="100/0/0", note=notes.append, **flags), "\n".join(notes)

    return run


def facts(dataset):
    rated = dataset.ratings.rated().values
    mean = round(float(rated.mean()), 4) if len(rated) else None
    return (
        len(dataset.users),
        len(dataset.catalogue) - dataset.new_items,
        dataset.ratings.size,
        mean,
    )


def histories(dataset):
    ratings, ids = dataset.ratings, dataset.catalogue.ids
    rows = zip(dataset.users.tolist(), ratings.spans(), strict=True)
    return {user: [ids[item] for item in ratings.indices[span]] for user, span in rows}


def advised(message, flag):
    """The keyword of the first `flag` that a message names, with the value that it gives."""
    keyword = flag.replace("-", "_")
    if flag == "implicit":
        assert "--implicit" in message
        return {keyword: True}
    return {keyword: shlex.split(re.search(f"--{flag} ('.*?'|\\S+)", message)[1])[0].rstrip(".")}


@pytest.mark.parametrize(
    ("name", "expected", "dates"),
    [
        ("numbered-header.csv", STARS, False),
        ("hash-header.txt", STARS, False),
        ("row-names.txt", STARS, False),
        ("typed-header.inter", STARS, True),
        ("overall-and-vote.jsonl", STARS, True),
        ("parent-asin.csv", STARS, True),
        ("item-description.csv", CHOICES, True),
        ("shop-orders.csv", CHOICES, True),
        ("event-first.csv", CHOICES, True),
        ("low-stars.dat", (4, 5, 20, 1.75), True),
        ("Email,Lineitem name,Lineitem sku\na,Mug,\nb,Cup,C\n", (2, 2, 2, None), False),
        ("user_id,user_pseudo_id,item_id\n,a,x\n,b,x\n", (2, 1, 2, None), False),
        ("user,item,Datum\na,x,2024-01-02\n", (1, 1, 1, None), True),
        ("line-id-as-item.csv", (6, 5, 24, None), True),
        ("order-key-as-user.csv", (6, 5, 24, None), True),
        ("guest-zero.csv", (6, 5, 12, None), True),
        ("order-number.csv", (6, 5, 24, None), False),
        ("sale-date.csv", (6, 5, 24, None), True),
        ("sku-mostly-blank.csv", (6, 5, 21, None), True),
        ("two-dates-one-name.csv", (6, 5, 24, None), True),
    ],
)
def test_files_that_go_in_as_they_are(run, name, expected, dates):
    dataset, _ = run(name)
    assert (facts(dataset), dataset.has_dates) == (expected, dates)


@pytest.mark.parametrize(
    "text",
    [
        ",0,1,2\n0,7,x,4\n1,8,y,2\n",
        '"","V1","V2","V3"\n"1",7,x,4\n"2",8,y,2\n',
        "_c0,_c1,_c2\n7,x,4\n8,y,2\n",
        "#user,item,rating\n7,x,4\n8,y,2\n",
        "% bip weighted\n% 2 2 2\n7 x 4\n8 y 2\n",
        '"user" "item" "rating"\n"12" 7 x 4\n"5" 8 y 2\n',
        "user_id,asin,parent_asin,rating,helpful_vote\n7,x,p,4,0\n8,y,p,2,9\n",
        "user_id,book_id,isbn,is_read,rating\n7,x,p,1,4\n8,y,q,1,2\n",
        "## uid iid score\n7 x 4\n8 y 2\n",
        "# made on Monday\n# columns: user item rating\n7 x 4\n8 y 2\n",
        "0,1,2\n7,x,4.0\n8,y,2.0\n",
        "7,2014-04-07T10:51:09Z,x,4\n8,2014-04-07T10:54:09Z,y,2\n",
        "user,item,stars,recommended,label\n7,x,4,true,\n8,y,2,false,\n",
        """{u'username': u'7', 'asin': 'x', 'overall': 4.0, 'a': "it's\\q"}\n"""
        "{'username': '8', 'asin': 'y', 'overall': 2, 'a': None}\n",
        'user\titem\trating\ttext\n7\tx\t4\t"Good\n8\ty\t2\tBad\n',
    ],
)
def test_headers_as_tools_write_them(read, text):
    assert read(text).rows == [("7", "x", 4), ("8", "y", 2)]


@pytest.mark.parametrize(
    "text", ["0,1,2\n0,2,5\n1,1,3\n", "0,1\n2,1\n3,4\n", "v1,v2\nv3,v4\nv5,v6\n"]
)
def test_a_first_row_like_the_others_is_no_header(read, text):
    assert len(read(text).rows) == 3


def test_row_names_need_not_count_and_halves_are_none(read):
    rows = [(str(user), "x", 1 + user % 4) for user in range(12)]
    text = "".join(f'"{3 * int(user)}",{user},{item},{stars}\n' for user, item, stars in rows)
    assert read(f"user,item,rating\n{text}").rows == rows
    with pytest.raises(RbmrecError, match="4 cells in a table of 3"):
        read("user,item,rating\n1,7,4,5\n2,8,3,5\n")


@pytest.mark.parametrize(
    ("given", "flag", "expected"),
    [
        ("counts-named-rating.csv", "implicit", CHOICES),
        ("counts-named-rating.csv", "columns", (4, 3, 12, 5.5)),
        ("signed-confidence.csv", "implicit", (4, 3, 8, None)),
        ("user,item,pull\na,x,2\na,y,-1\nb,y,1\n", "implicit", (2, 2, 2, None)),
        ("a,x,4\nb,y,2000\n", "columns", (2, 2, 2, 1002)),
        ("user,item,label\na,x,1\na,y,0\nb,y,1\n", "implicit", (2, 2, 2, None)),
        ("".join(f"a,{at},{at % 2}\n" for at in range(5)) + "a,x,94\n", "columns", (1, 6, 6, 16)),
        ("long-taken-for-wide.csv", "implicit", (3, 5, 12, None)),
        ("baskets.csv", "layout", (6, 4, 23, None)),
        ("line-per-user.txt", "layout", (6, 6, 21, None)),
        ("survey-wide.csv", "layout", (5, 3, 12, 3.5)),
        ("userId,1,2,3\n1,4.0,,2.0\n2,,3.0,5.0\n", "layout", (2, 3, 4, 3.5)),
        (",Up,It,Ice Age\nana,4,,2\nben,NA,3,5\nAverage,4,3,3.5\n", "layout", (2, 3, 4, 3.5)),
        ("Up,It,Jaws\n4,,2\n,3,5\n4,3,\n", "layout", (3, 3, 6, 3.5)),
        ("movie,ana,ben,cy\nUp,4,,2\nIt,,3,5\n", "layout", (3, 2, 4, 3.5)),
        ('user,basket\na,tea\nb,"tea, jam"\nc,"jam, ham, tea"\n', "layout", (3, 3, 6, None)),
        ('user,items\na,"[1, 2, 3]"\nb,"[2, 3]"\nc,[1]\n', "layout", (3, 3, 6, None)),
        ("ana,tea,oat milk,jam\nben,tea\ncy,jam,tea\n", "layout", (3, 3, 6, None)),
        ("u,i,r\n" + "a,x,1\na,y,2\nb,x,4\nb,y,5\nc,x,-999\nc,y,-999\n", "unrated", (3, 2, 6, 3)),
        ("a,x,1/2/23 8:26\na,y,2/1/23 9:00\n", "date-format", (1, 2, 2, None)),
    ],
)
def test_a_refusal_gives_advice_that_works(run, given, flag, expected):
    given = given.replace("u,i,r", "user,item,rating")
    with pytest.raises(RbmrecError) as refusal:
        run(given)
    assert facts(run(given, **advised(str(refusal.value), flag))[0]) == expected


@pytest.mark.parametrize(
    ("given", "first", "flag", "expected"),
    [
        ("minus-one.csv", {}, "unrated", (4, 3, 12, 8)),
        ("item-first.csv", {}, "columns", (12, 2, 12, 3.5)),
        ("low-stars.dat", {}, "implicit", (4, 5, 20, None)),
        ("event-first.csv", {}, "weights", CHOICES),
        ("user,item,event\na,x,Add to cart\nb,x,View\n", {}, "weights", (2, 1, 2, None)),
        ("user,item,liked\na,x,yes\nb,x,no\n", {"implicit": True}, "columns", (1, 1, 1, None)),
        ("tea\njam,tea\ntea,ham,jam\n", {"layout": "lists"}, "columns", (3, 3, 6, None)),
        ("user,x,y\na,4,0\nb,3,2\n", {"layout": "wide"}, "unrated", (2, 2, 3, 3)),
        ("a,x,0.5\na,y,1.5\nb,y,70.2\n", {}, "implicit", (2, 2, 3, None)),
        ("user,asin,parent_asin\na,x,p\nb,y,p\n", {}, "columns", (2, 1, 2, None)),
        ("a,x,1\na,y,-1\nb,y,1\n", {"implicit": True}, "columns", (2, 2, 2, None)),
    ],
)
def test_a_doubtful_guess_gives_advice_that_works(run, given, first, flag, expected):
    advice = advised(run(given, **first)[1], flag)
    dataset, notes = run(given, **first, **advice)
    assert facts(dataset) == expected
    assert f"--{flag}" not in notes


@pytest.mark.parametrize("text", ["4,71,201\n2,72,202\n", "71,4,201\n72,2,202\n"])
def test_ratings_in_front_of_an_id_are_pointed_out(run, text):
    with pytest.raises(RbmrecError) as refusal:
        run(text)
    dataset, _ = run(text, **advised(str(refusal.value).partition("But if")[2], "columns"))
    assert (histories(dataset), facts(dataset)[3]) == ({"71": ["201"], "72": ["202"]}, 3)


def test_a_verdict_in_the_first_row_is_no_header(read):
    assert read("u1,i1,like\nu2,i1,dislike\n").rows == [("u1", "i1", 1), ("u2", "i1", 0)]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("per-film-blocks.txt", "block of rows"),
        ("shelf-export.csv", "one person's.*--from"),
        ("one-listener.csv", "one person's history.*recommend --from"),
        ("whole-line-quoted.csv", "quotation marks around each whole line"),
        ("impressions.tsv", "(?s)^(?!.*--layout).*no header"),
        (
            "3,-7.8,99,8.7,99,4.1\n2,99,99,99,6.3,-0.2\n",
            "a column for each item, but none is named",
        ),
    ],
)
def test_what_cannot_be_prepared_is_named(run, name, cause):
    with pytest.raises(RbmrecError, match=cause):
        run(name)


@pytest.mark.parametrize("code", [-999, -99, 99, 999])
@pytest.mark.parametrize("scale", [(1, 2, 3, 4, 5), (-10, -4, 0, 3, 10), (4, 5), (0, 1)])
def test_a_code_far_from_the_scale_is_a_bad_row(read, scale, code):
    text = "".join(f"a,{at},{value}\n" for at, value in enumerate([*scale * 3, code]))
    assert read(text, skip_bad_rows=True).dropped == {"a rating far off the scale": 1}


def test_ids_with_separators_are_no_lists(read):
    titles = ["Matrix, The", "Up", "Godfather, The", "Toy Story 2", "Toy Story"]
    for items in (titles, ["shop|1", "shop|2", "web|1"], ["Up", "[REC]", "Alien 3", "Rocky 3"]):
        assert len(read("user\titem\n" + "".join(f"a\t{it}\n" for it in items)).rows) == len(items)


@pytest.mark.parametrize(
    "text",
    ["1 9 8 7\n2 8\n", "1: 9,8,7\n2: 8\n", "1\t9 8 7\n2\t8\n", "user;a;b;c\n1;9;8;7\n2;8;;\n"],
)
def test_lists_keep_their_order(run, text):
    dataset, _ = run(text, layout="lists")
    assert histories(dataset) == {"1": ["9", "8", "7"], "2": ["8"]}
    assert (dataset.dated, dataset.has_dates) == (True, False)


def test_rows_can_give_the_order(extend, run, write):
    path = write("1 9\n2 8\n1 3\n1 5\n")
    with pytest.raises(RbmrecError, match="--in-order"):
        prepare(path, split="leave-one-out")
    dataset = prepare(path, split="leave-one-out", in_order=True)
    assert histories(dataset) == {"1": ["9", "3", "5"], "2": ["8"]}
    assert dataset.parts.tolist() == [0, 1, 2, 0]
    assert histories(extend(dataset, write("2 9\n"), in_order=True).dataset)["2"] == ["8", "9"]


def test_a_placeholder_with_far_the_most_rows_is_the_guests(extend, run, read, write):
    dataset, _ = run("guest-zero.csv")
    assert dataset.origin["dropped"] == {"guests' rows": 12}
    later = extend(dataset, write("customer_id,product_id,date\n0,p0,2024-04-01\n"))
    assert later.dropped == {"guests' rows": 1}
    assert read("a,x\n" + "NA,y\n" * 10).dropped == {"guests' rows": 10}
    assert not read("NA,x\n" + "a,y\n" * 10).dropped
    assert not read("0,x\n" * 20 + "1,y\n" * 10).dropped
    till = "user,item\n" + "9999,x\n" * 30 + "".join(f"{user},y\n" for user in range(1, 26))
    assert read(till).dropped == {"guests' rows": 30} and "--columns" in read(till).notes
    assert not read(till, "user=user").dropped


@pytest.mark.parametrize(
    "name", ["day-beside-timestamp.csv", "date-and-time-apart.csv", "order-number.csv"]
)
def test_the_finest_time_gives_the_order(run, inputs, name):
    rows = [line.split(",") for line in (inputs / name).read_text().splitlines()[1:]]
    user = 0 if name.startswith("order") else 2
    dataset, _ = run(name)
    assert histories(dataset) == {
        it[user]: [row[3] for row in rows if row[user] == it[user]] for it in rows
    }
    assert len(dataset.ratings.baskets) == len(rows) + 1


def test_a_named_column_of_lists_is_read_as_lists(run):
    assert facts(run("impressions.tsv", columns="_,user,time,item,_")[0])[:2] == (3, 5)


def test_variants_have_their_products_details(run, inputs):
    dataset, _ = run("orders.csv", titles=inputs / "catalogue-variants.csv")
    expected = [("Plain Mug", "kitchen")] * 3 + [("Plain Cap", "wear")] * 2
    assert [it[:2] for it in dataset.catalogue.details()] == expected


def test_one_tag_a_row_gives_each_item_its_tags(run, inputs):
    catalogue = run("orders.csv", titles=inputs / "catalogue-one-tag-a-row.csv")[0].catalogue
    assert catalogue.feature_names.tolist() == ["tags=cake", "tags=salad", "tags=soup"]
    assert catalogue.features.lengths.tolist() == [2, 1, 1, 2, 1]
    assert not any(catalogue.titles.tolist())


def test_a_dated_list_is_a_basket(run):
    text = "date,customer,products\n2024-02-01,a,x|y\n2024-01-01,a,z\n"
    assert run(text, layout="lists")[0].ratings.baskets.tolist() == [0, 1, 3]


def test_in_a_wide_table_unrated_cells_are_no_entries(run):
    text = "user,x,y\na,4,0\nb,0,2\n"
    assert facts(run(text, layout="wide", unrated=0)[0]) == (2, 2, 2, 3)
    assert facts(run(text, layout="wide", implicit=True)[0]) == (2, 2, 2, None)


@pytest.mark.parametrize(
    ("name", "cell", "seconds", "dates"),
    [
        ("position", "3", 3, False),
        ("timestamp", "3", 3, False),
        ("timestamp", "1673740800000", 1673740800, True),
        ("date", "20230115", 1673740800, True),
        ("date", "20200913122640", 1600000000, True),
        ("date", "2020-09-13 14:26:40 GMT+0200", 1600000000, True),
        ("date", "45385.5", 1712145600, True),
        ("position", "45385", 45385, False),
        ("event_time", "2023-01-15 00:00:00 UTC", 1673740800, True),
        ("date_added", "Sat Jan 14 17:00:00 -0700 2023", 1673740800, True),
    ],
)
def test_times_are_dates_or_positions(run, name, cell, seconds, dates):
    dataset, _ = run(f"user,item,{name}\na,x,{cell}\n")
    assert (dataset.ratings.times.tolist(), dataset.has_dates) == ([seconds], dates)


@pytest.mark.parametrize(
    ("ratings", "titles", "first"),
    [
        ("typed-header.inter", "typed-header.item", ("Paper Moons", "Drama|Comedy", 1991, 0, "")),
        ("minus-one.csv", "plural-id-titles.tsv", ("Paper Moons", "Drama", 0, 0, "")),
        ("books-ratings.csv", "books.csv", ("Harbour Road", "", 1994, 0, "Ola Brandt")),
        ("sales-blank-name.csv", "sales-blank-name.csv", ("RED KITE", "", 0, 0, "")),
    ],
)
def test_titles_as_tools_write_them(run, inputs, ratings, titles, first):
    catalogue = run(ratings, titles=inputs / titles, implicit=True)[0].catalogue
    assert catalogue.details()[0][:5] == first
    assert all(catalogue.titles.tolist())


@pytest.mark.parametrize(
    "text",
    [
        "id,book_id,title,genres\n1,2,Up,Old Tales|Sea\n2,77,It,\n3,78,We,\n",
        'MAL_ID,Name,Genres\n1,Up,"Old Tales, Sea"\n2,It,\n',
        ",0,1,2\n0,1,Up,Old Tales|Sea\n1,2,It,\n",
        "1,2009,Up,Old Tales|Sea\n2,2017,It,\n",
        "{'asin': '1', 'title': 'Up', 'categories': [['Old Tales', 'Sea']]}\n",
        '{"isbn": "", "book_id": "1", "title": "Up", "genres": ["Old Tales", {"name": "Sea"}]}\n'
        '{"isbn": "", "book_id": "2", "title": "It"}\n',
        "id;title;genres\n1;Up;[{'id': 6, 'name': 'Old Tales'}, {'id': 7, 'name': 'Sea'}]\n",
        "item_id:token\ttitle:token\tcategories:token_seq\n1\tUp\t'Old Tales', 'Sea'\n",
        'id\ttitle\tgenres\n2\t"It\t\\N\n1\tUp\tOld Tales,Sea\n',
    ],
)
def test_catalogues_as_they_are_published(run, write, text):
    catalogue = run("a,1\na,2\na,3\n", titles=write(text, "titles.txt"))[0].catalogue
    assert catalogue.details()[0][:2] == ("Up", "Old Tales|Sea")


def test_an_update_reads_titles_by_the_column_that_joined(extend, run, write):
    dataset, _ = run("a,1\n", titles=write("id,book_id,title\n1,7,Up\n", "old.csv"))
    grown = extend(dataset, None, titles=write("id,book_id,title\n2,1,It\n", "new.csv")).dataset
    assert grown.catalogue.titles.tolist() == ["Up", "It"]


def test_title_columns_names_the_rest(run, write):
    titles = write("Preis,Nr,Ware,Art\n3,x,Kite,Toys\n", "titles.csv")
    with pytest.raises(RbmrecError, match="--title-columns"):
        run("a,x\n", titles=titles)
    for columns in ("item=Nr,title=Ware,genres=Art", "_,item,title,genres"):
        catalogue = run("a,x\n", titles=titles, title_columns=columns)[0].catalogue
        assert catalogue.details()[0][:2] == ("Kite", "Toys")


def test_an_isbn_has_one_form(run, write):
    titles = write(
        "ISBN,Book-Title\n0-306-40615-2,A\n306406152,B\n9780306406157,C\nn/a,D\n", "t.csv"
    )
    isbns = run("a,n/a\n", titles=titles)[0].catalogue.isbns.tolist()
    assert isbns == ["", *["9780306406157"] * 3]


@pytest.mark.parametrize(
    ("cells", "are_lists"),
    [
        (["7|8", "8|9", "9|7"], True),
        (['"[7, 8]"', '"[8, 9]"', '"[9, 7]"'], True),
        (["a7 a8", "a8 a9", "a9 a7"], True),
        (["7", "8", "9", "6", "7;9"], True),
        (["shoe|red", "shoe|blue", "hat|red"], False),
        (["Red Hat", "Hat Box", "Red"], False),
        (['"Paris, Texas"', "Paris", "Texas"], False),
    ],
)
def test_lists_that_pass_for_ids_are_asked_about(read, cells, are_lists):
    text = "user,item\n" + "".join(f"u{at},{cell}\n" for at, cell in enumerate(cells))
    with pytest.raises(RbmrecError, match="--layout lists") if are_lists else nullcontext():
        assert len(read(text).rows) == len(cells)
    assert "--layout lists" not in read(text, layout="long").notes
