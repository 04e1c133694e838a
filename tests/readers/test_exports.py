"""Made-up logs in the shapes of real exports, read with no flags."""
# ruff: noqa: E501

import random
from datetime import UTC, datetime, timedelta

import pytest

from rbmrec_cli.data.interactions import ReadReport
from rbmrec_cli.errors import RbmrecError
from rbmrec_cli.jobs.sources import dataset_files, inherited_reading

NAMES = [
    f"{a} {b}" for a in ("Red", "Oak", "Big", "Old") for b in ("Mug", "Hat", "Rug", "Pen", "Jar")
]


def order_lines():
    """Some customers' orders, as the fields that the templates below may use."""
    rng, lines = random.Random(0), []
    for order in range(70):
        user = rng.randrange(25)
        when = datetime(2024, 3, 1, tzinfo=UTC) + timedelta(hours=9 * order, seconds=61 * order + 7)
        for line, item in enumerate(rng.sample(range(20), rng.choice([1, 1, 2, 3])), 1):
            lines.append(
                {
                    "u": 100 + user, "i": 500 + item, "name": NAMES[item], "o": 7000 + order,
                    "l": line, "row": 90000 + len(lines), "t": when, "epoch": int(when.timestamp()),
                    "paid": when + timedelta(minutes=5), "shipped": when + timedelta(2),
                    "joined": datetime(2020, 1, 1 + user, 8, 30), "west": when - timedelta(hours=8),
                    "released": datetime(2019, 2, 1 + item, 9, 15), "q": rng.randint(1, 3),
                    "price": 4.5 + item * 1.35, "total": rng.random() * 90, "group": user % 3,
                    "kind": ["Home", "Wear", "Yard"][item % 3], "stars": rng.randint(1, 5),
                    "few": f"M{user}" * (user % 5 == 0), "sku": f"S{500 + item}" * (item % 9 > 0),
                    "serial": when.timestamp() / 86400 + 25569, "band": item // 4,
                    "first": f"c{user}@example.org,{when},30" if line == 1 else ",,",
                }
            )  # fmt: skip
    return lines


LINES = order_lines()
T = "{t:%Y-%m-%d %H:%M:%S}"
# A header, a row, and what is expected: seconds or days for the time; and whether there are titles.
SHAPES = {
    "Shopify": (
        "Name,Email,Financial Status,Paid at,Fulfilled at,Accepts Marketing,Subtotal,Shipping,Taxes,"
        "Discount Amount,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,"
        "Billing Name,Billing Zip,Cancelled at,Refunded Amount,Vendor,Id,Tags,Lineitem discount",
        "#{o},c{u}@example.org,paid,{paid:%Y-%m-%d %H:%M:%S %z},{shipped:%Y-%m-%d %H:%M:%S %z},no,"
        "{total:.2f},5,0,0,{t:%Y-%m-%d %H:%M:%S %z},{q},{name},{price:.2f},{sku},"
        "Person {u},1{u},,0,Acme,55{o}00000,,0",
        1, True,
    ),
    "WooCommerce": (
        "Order Number,Order Status,Order Date,Customer Note,First Name (Billing),Email (Billing),"
        "Cart Discount Amount,Order Total Amount,SKU,Item #,Item Name,Quantity (- Refund),Item Cost",
        "{o},Completed,{t:%Y-%m-%d %H:%M},,Ann,c{u}@example.org,0,{total:.2f},,{l},{name},{q},{price:.2f}",
        60, True,
    ),
    "an order's details on its first line": (
        "Order ID,Email,Created at,Total,Lineitem quantity,Lineitem name",
        "{o},{first},{q},{name}",
        1, True,
    ),
    "WooCommerce's table": (
        "order_item_id,order_id,product_id,variation_id,customer_id,date_created,product_qty,tax_amount",
        "{row},{o},{i},0,{u}," + T + ",{q},0",
        1, False,
    ),
    "Magento": (
        "item_id,order_id,parent_item_id,store_id,created_at,updated_at,product_id,product_type,weight,"
        "sku,name,qty_canceled,qty_ordered,qty_refunded,customer_group_id,customer_email",
        "{row},{o},,1," + T + ",{shipped},{i},simple,0,S{i},{name},0.0000,{q}.0000,0.0000,{group},c{u}@example.org",
        1, True,
    ),
    "Square": (
        "Date,Time,Time Zone,Category,Item,Qty,Price Point Name,SKU,Gross Sales,Transaction ID,"
        "Device Name,Event Type,Customer ID,Customer Name,Customer Reference ID,Unit,Count",
        "{t:%m/%d/%Y},{t:%H:%M:%S},London,{kind},{name},{q}.0,Regular,,${price:.2f},T{o},Till 1,Payment,C{u},Person {u},,ea,1",
        1, True,
    ),
    "Etsy": (
        "Sale Date,Item Name,Buyer,Quantity,Price,Coupon Code,Item Total,Transaction ID,Listing ID,"
        "Date Paid,Date Shipped,Ship Name,Order ID,Listings Type,SKU",
        "{t:%m/%d/%y},{name},Person {u} (p{u}),{q},{price:.2f},,{total:.2f},31{row}000,14000{i}00,"
        "{paid:%m/%d/%Y},{shipped:%m/%d/%Y},Person {u},32{o}0000,listing,",
        86400, True,
    ),
    "Stripe": (
        "id,Created date (UTC),Amount,Amount Refunded,Currency,Captured,Description,Fee,"
        "Refunded date (UTC),Status,Card ID,Customer ID,Customer Description,Customer Email,Invoice ID",
        "ch_{row}," + T + ",{price:.2f},0.00,usd,true,{name},0.59,,Paid,pm_{u},cus_{u},,c{u}@example.org,in_{o}",
        1, True,
    ),
    "Amazon's seller report": (
        "amazon-order-id\torder-item-id\tpurchase-date\tpayments-date\tbuyer-email\tbuyer-name\tsku\t"
        "product-name\tquantity-purchased\titem-price\trecipient-name",
        '111-{o}\t6{row}\t{west:%b %d, %Y %I:%M:%S %p} PST\t{paid}\tc{u}@example.org\tAnn\tS{i}\t{name} 12"\t{q}\t{price:.2f}\tAnn',
        1, True,
    ),
    "Olist": (
        "order_id,customer_id,order_status,order_purchase_timestamp,order_approved_at,"
        "order_delivered_customer_date,order_item_id,product_id,seller_id,shipping_limit_date,price,"
        "customer_unique_id,customer_zip_code_prefix,product_category_name,product_photos_qty",
        "o{o},k{o},delivered," + T + ",{paid},{shipped},{l},p{i},s{band},{shipped},{price:.2f},u{u},1{u},{kind},{band}",
        1, False,
    ),
    "RetailRocket": ("timestamp,visitorid,event,itemid,transactionid", "{epoch}000,{u},view,{i},", 1, False),
    "REES46": (
        "event_time,event_type,product_id,category_id,category_code,brand,price,user_id,user_session",
        T + " UTC,view,{i},20530135{band},{kind},acme,{price:.2f},5123450{u},s-{o}",
        1, False,
    ),
    "H&M": ("t_dat,customer_id,article_id,price,sales_channel_id", "{t:%Y-%m-%d},00a{u},0663713{i},0.05,{q}", 86400, False),
    "GA4": (
        "event_date,event_timestamp,event_name,user_id,user_pseudo_id,user_first_touch_timestamp,"
        "ga_session_id,items.item_id,items.item_name,items.item_category,items.quantity",
        "{t:%Y%m%d},{epoch}000000,purchase,{few},{u}.17,1600000{u}000000,{o},{i},{name},{kind},{q}",
        1, True,
    ),
    "Online Retail II": (
        "Invoice,StockCode,Description,Quantity,InvoiceDate,Price,Customer ID,Country",
        "{o},{i}A,{name},{q},{t:%m/%d/%Y %H:%M},{price:.2f},{u}.0,France",
        60, True,
    ),
    "Superstore": (
        "Row ID,Order ID,Order Date,Ship Date,Customer ID,Customer Name,Product ID,Category,Product Name,Sales,Quantity,Discount,Profit",
        "{row},CA-{o},{t:%d/%m/%Y},{shipped:%d/%m/%Y},C-{u},Person {u},P-{i},{kind},{name},{total:.2f},{q},0.2,-3.1",
        86400, True,
    ),
    "Ta Feng": (
        "TRANSACTION_DT,CUSTOMER_ID,AGE_GROUP,PIN_CODE,PRODUCT_SUBCLASS,PRODUCT_ID,AMOUNT,ASSET,SALES_PRICE",
        "{t:%m/%d/%Y},0110{u},45-49,115,1104{band},47101990{i},{q},24,30",
        86400, False,
    ),
    "a ledger": (
        "Voucher No;Posting Date;Client Code;Signup Date;Article No;Product Rating;Qty;Rate;Amount",
        "V{o};{t:%d.%m.%Y};K{u};{joined};A{i};4.{band};{q};{price:.0f};{total:.2f}",
        86400, False,
    ),
    "a spreadsheet's days": ("Order Date,Customer,Product", "{serial:.7f},Person {u},{name}", 1, True),
    "a browser's dates": ("when,user,item", "{west:%a %b %d %Y %H:%M:%S} GMT-0800 (Pacific Standard Time),{u},{i}", 1, False),
    "dates in digits": ("member_no,isbn,loan_datetime,due_date", "{u},97800000{i},{t:%Y%m%d%H%M%S},{shipped:%Y%m%d}", 1, False),
    "Last.fm": (
        "username,uts,utc_time,track_id,track_name",
        'p{u},{epoch},"{t:%d %b %Y, %H:%M}",{i},{name}',
        60, True,
    ),
    "Spotify": (
        "ts,username,platform,ms_played,master_metadata_track_name,master_metadata_album_artist_name,spotify_track_uri,skipped",
        "{t:%Y-%m-%dT%H:%M:%SZ},p{u},ios,{row},{name},Band {band},spotify:track:{i},false",
        1, True,
    ),
    "a streaming service": (
        "viewer_id,title_id,released_on,started,seconds,device_id",
        "{u},{i},{released}," + T + ",{total:.0f},d{group}",
        1, False,
    ),
    "no header": ("", "{t:%Y-%m-%d},{t:%H:%M:%S},{u},{i}", 1, False),
}  # fmt: skip


def read(path, kept={}, **options):  # noqa: B006
    files, report = dataset_files([path], []), ReadReport()
    reading = inherited_reading(kept, {})
    found = files.interactions(reading, report, **options)
    return found, files.details(reading, report, ()).details, report


def saved(write, shape, lines=LINES):
    header, row, *_ = SHAPES[shape]
    return write("\n".join([header, *(row.format(**line) for line in lines)]))


def same_groups(indices, field):
    truth = [line[field] for line in LINES]
    return len(set(zip(indices, truth, strict=True))) == len(set(indices)) == len(set(truth))


@pytest.mark.parametrize("shape", SHAPES)
def test_an_export_needs_no_flags(write, shape):
    found, details, report = read(saved(write, shape))
    step, has_titles = SHAPES[shape][2:]
    assert same_groups(found.users.tolist(), "u") and same_groups(found.items.tolist(), "i")
    assert found.times.tolist() == [line["epoch"] // step * step for line in LINES]
    assert not (found.values == found.values).any()  # no ratings
    titles = {it.title.removesuffix(' 12"') for it in details.values()} - {""}
    assert titles == set(NAMES * has_titles)

    later, _, _ = read(saved(write, shape, LINES[:1]), report.settled, later=True)
    assert later.user_ids[later.users[0]] == found.user_ids[found.users[0]]
    assert later.item_ids[later.items[0]] == found.item_ids[found.items[0]]
    assert later.times[0] == found.times[0]


def test_ratings_are_found_among_other_numbers(write):
    header = (
        "review_id,user_id,book_id,average_rating,rating,n_votes,date_added,date_updated,title\n"
    )
    row = "{row},{u},{i},4.{band},{stars},{q}," + T + ",{shipped},Review {row}\n"
    found, details, _ = read(write(header + "".join(row.format(**it) for it in LINES)))
    assert (found.values.tolist(), details) == ([line["stars"] for line in LINES], {})


@pytest.mark.parametrize(
    ("header", "row", "advice"),
    [
        (
            "InvoiceNo,StockCode,Quantity",
            "{o},{i},{q}",
            "bought together, --columns user=InvoiceNo",
        ),
        ("card_no,order_id,product", "{u},{o},{name}", "pass --columns user=card_no"),
        ("customer,store_id,Bezeichnung", "{u},{group},{name}", "pass --columns item=Bezeichnung"),
        ("user,artist,track", "{u},Band {band}{q},{name}", "item=artist or --columns item=track"),
        ("ts,username,track_name", T + ",me,{name}", "one person's history"),
        (
            "customer_id,age,visits,spend,kids",
            "{row},4{q},{stars},{total:.0f},{l}",
            "^(?!.*--layout)",
        ),
    ],
)
def test_a_log_in_doubt_gets_advice_that_fits_it(write, header, row, advice):
    with pytest.raises(RbmrecError, match=advice):
        read(write("\n".join([header, *(row.format(**line) for line in LINES)])))
