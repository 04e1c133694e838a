"""The names of columns, in ratings files and in titles files.

Each role has patterns for the `key` of a column's name, from the surest to the least sure.
"""

import re
import unicodedata

_PEOPLE = (
    "user|customer|cust|member|client|reader|reviewer|rater|viewer|visitor|listener|buyer|shopper"
    "|person|player|student|account|profile|subscriber|patron|respondent"
)
_THINGS = (
    "item|movie|film|product|book|artist|track|song|album|game|article|anime|joke|business"
    "|restaurant|course|video|show|series|content|place|app|beer|wine|hotel|recipe"
    "|lineitem"
)
_ID = "ids?|no|nr|num|number|code|key|idx|index"
_SCORE = "rating|score|star|grade|vote|mark"

POSITION = "position|step|orderindex"  # order without dates
QUANTITY = ".*(quantity|qty).*|units(sold|bought)?"  # with dates, these make lines of orders
NAMES = {
    "user": (
        f"user({_ID})|uid",
        f"({_PEOPLE})({_ID})",
        f"({_PEOPLE})s?",
        f"({_PEOPLE})(name|email)|email(address)?|login|who",
        f"household({_ID})?",
        "(userpseudo|anonymous|distinct|session)id|(user)?session",
    ),
    "item": (
        f"item({_ID})|iid",
        f"({_THINGS})({_ID})|isbn(1[03])?|(parent)?asin|({_THINGS}|variant)?sku|stockcode",
        f"({_THINGS})s?",
        f"({_THINGS})(name|title)|title",
        f"({_THINGS})(description|list)|prodid|basket|history|sequence",
    ),
    "rating": (
        "(your|my|user)?rating",
        f"({_PEOPLE}|{_THINGS}|your|my|star|review|overall)?({_SCORE})s?(value|outof\\d+|\\d+)?"
        "|overall|rate|liked?",
        "reviewoverall|(is)?recommend(ed)?|votedup",
    ),
    "count": (
        QUANTITY,
        "weight|amount|freq|frequency|times|hours|minutes|duration|playtime|confidence|strength"
        "|(n|num|numberof|total)?(play|listen|view|click|visit|purchase|order|download)s"
        "|.*(?<!ac)(?<!dis)(count|cnt)s?|times(played|bought)",
        "label|(is)?(click(ed)?|bought|purchased)",  # 0 marks what was shown and not chosen
    ),
    "time": (
        "(unix|rating|review)?(timestamp|datetime)(ms|utc)?|ts|epoch|daterated|ratedat|ratingdate",
        "date|(unix|unixreview)time",
        "time|when|day|(created|watched|purchased|ordered)(at|on)"
        "|(order|invoice|purchase|review|event|transaction|watched)(date|time)|date(read|watched)",
        "(event|order|purchase|orderpurchase)timestamp|(occurred|viewed|clicked)at|dateadded"
        "|(trans|transaction)dt|tdat",
        POSITION,
    ),
    "event": ("(event|action|behaviou?r|interaction|activity)(type|name|kind)?",),
}
TITLE_NAMES = {
    "item": (*NAMES["item"][:2], "id|code|key|no|number", NAMES["item"][2], "handle"),
    "title": (
        "title",
        NAMES["item"][3],
        "(prod)?name|primarytitle",
        NAMES["item"][2],
        f"label|({_THINGS})?description",
    ),
    "genres": (
        "genres?",
        "(item|product|main)?categor(y|ies)(name)?",
        "tags|(product)?type(name)?|department|class",
    ),
    "year": (
        "year",
        "(original)?(release|publication|start)year|yearof(release|publication)",
        "releasedate|daterelease",
        "yearpublished|(publication|published)date",
    ),
    "imdb": ("imdb(id)?|t?const",),
    "authors": ("(book)?authors?(name)?",),
    "isbn": ("isbn(10)?", "isbn13"),
    "tags": ("tags?|keywords",),
}
# A name that gives way to another that is as sure: Amazon's `vote` stands beside `overall`.
SECOND_CHOICE = re.compile(r"votes?|parentasin|isbn\d*|.*sku")
NO_RATING = re.compile(
    f".*({_ID}|price|cost|total|discount|year|age|month|week|rank)|unnamed.*|row|"
)
ANY_ID = re.compile(f".*({_ID}|isbn\\d*|asin|sku|title|name)|handle|t?const")  # of a titles file
NO_ITEM = re.compile(f"{_ID}|age|total|sum|average|mean|count|unnamed\\d*|")  # in a wide table
PERSONAL_EXPORT = re.compile("(my|your)rating|exclusiveshelf|letterboxduri|averagerating")
EVENT_KIND = re.compile(
    "(page|product|item)?view(item)?|pv|click|read|star|fav(ou?rite)?|bookmark|share|download|play|watch"
    "|(addto)?(cart|basket|wishlist)|purchase|buy|transaction|order|checkout|fork"
)


def key(name: str) -> str:
    """A column's name without case, spaces, punctuation, a remark in brackets or RecBole's type."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=.)[(\[].*|:(token|float)(_seq)?$|[\W_]", "", plain)
