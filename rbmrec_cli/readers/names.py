"""What the names of columns say, in logs and in titles files.

Each role has patterns for the `key` of a name, from the surest to the least sure. Those of a log
have weights from 0 to 1, which `columns` multiplies by how well the column's cells fit.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

Names = Mapping[str, Iterable[str]]

_PEOPLE = (
    "(user|customer|cust|member|client|reader|reviewer|rater|viewer|visitor|listener|buyer|shopper"
    "|purchaser|person|player|student|account|profile|subscriber|patron|respondent)"
)
_THINGS = (
    "(item|movie|film|product|prod|book|artist|track|song|album|game|article|anime|joke|business"
    "|restaurant|course|video|show|series|content|place|app|beer|wine|hotel|recipe|lineitem)"
)
_ORDERS = "(order|invoice|transaction|receipt|basket|ticket|cart|bill|sale|visit)"
_KEY = "(ids?|uuid|guid|key|uri|ref|reference|hash)"
_ID = f"({_KEY}|no|nr|num|number|code|idx|index)"
_SCORE = "(rating|score|star|grade|vote|mark)"
_WHEN = "(date|time|stamp|at|on|dt|ts)"
_HAPPENED = (
    f"({_ORDERS}|purchased?|ordered|placed|sold|event|review|rating|created?|rated|watched|viewed"
    "|clicked|read|added|occurred|unix|of|utc|gmt|ms)"
)

ITEM_ID = (
    f"item{_ID}|iid",
    f"{_THINGS}{_ID}|(parent)?asin|isbn(1[03])?|({_THINGS}|variant)?sku|stockcode",
)
THING = f"{_THINGS}s?"
ITEM_NAME = f"{_THINGS}(name|title)|title"
ORDER_NUMBER = f"{_ORDERS}(index|number|num|no|nr|seq|sequence)"
POSITION = f"position|step|{ORDER_NUMBER}"  # order without dates
CHOICES = (  # where 0 marks what was shown and not chosen
    "(n|num|numberof|total)?(play|listen|view|click|visit|purchase|order|download)(s|count|cnt)"
    "|times(played|bought)|label|(is)?(click(ed)?|bought|purchased)"
)
QUANTITY = ".*(quantity|qty).*|units(sold|bought)?"  # the units of an order's line
NAMES: dict[str, dict[str, float]] = {
    "user": {
        f"user{_ID}|uid": 1,
        f"{_PEOPLE}{_ID}": 0.95,
        f"{_PEOPLE}s?": 0.9,
        f"{_PEOPLE}?email(address)?|username|login": 0.8,
        f"{_PEOPLE}name|who|household{_ID}?": 0.7,
        "(userpseudo|anonymous|distinct)id": 0.6,
        "sessionid|(user)?session": 0.45,
    },
    "item": {
        ITEM_ID[0]: 1,
        f"{_THINGS}{_ID}|asin": 0.97,
        ITEM_ID[1]: 0.94,
        THING: 0.8,
        ITEM_NAME: 0.7,
        f"{_THINGS}(description|list)|basket|history|sequence": 0.5,
    },
    "rating": {
        "(your|my|user)?rating": 1,
        f"(?!votes?$)({_PEOPLE}|{_THINGS}|your|my|star|review|overall)?{_SCORE}s?"
        "(value|outof\\d+|\\d+)?|overall|rate|liked?": 0.8,
        "votes?|reviewoverall|(is)?recommend(ed)?|votedup": 0.6,
    },
    "count": {
        "(quantity|qty)(ordered|sold|purchased)?|units(sold|bought)?": 1,
        QUANTITY: 0.9,
        "weight|amount|freq|frequency|times|hours|minutes|duration|playtime|confidence|strength"
        "|.*(?<!ac)(?<!dis)(count|cnt)s?": 0.6,
        CHOICES: 0.6,
    },
    "time": {
        "(unix|rating|review)?(timestamp|datetime)(ms|utc)?|ts|epoch|daterated|ratedat": 1,
        "date|(unix|unixreview)time": 0.95,
        f"when|day|{_HAPPENED}*{_WHEN}+{_HAPPENED}*": 0.9,
        POSITION: 0.4,
    },
    "event": {"(event|action|behaviou?r|interaction|activity)(type|name|kind)?": 1},
}
TITLE_NAMES = {
    "item": (*ITEM_ID, "id|code|key|no|number", THING, "handle"),
    "title": (
        "title",
        ITEM_NAME,
        "name|primarytitle",
        THING,
        f"label|{_THINGS}?description",
    ),
    "genres": (
        "genres?",
        "(item|product|main)?categor(y|ies)(name|code)?",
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
ORDER_ID = f".*{_ORDERS}{_ID}|{_ORDERS}"
OF_A_PERSON, OF_A_THING = f".*{_PEOPLE}.*", f".*{_THINGS}.*"
OTHER_DATE = (  # than that of the choice
    ".*(birth|dob|sign(ed)?up|regist|join|since|first|last|releas|publi|launch|expir|due|estimat"
    "|updat|modif|cancel|refund|export).*"
)
CLOCK_NAME = f"{_HAPPENED}*(time|hour|clock)(ofday|utc|gmt)?"
ANY_ID = f".*({_ID}|isbn\\d*|asin|sku)|handle|t?const"
NO_RATING = f".*({_ID}|price|cost|total|discount|year|age|month|week|rank)|unnamed.*|row|"
NO_ITEM = f"{_ID}|age|total|sum|average|mean|count|unnamed\\d*|"  # in a wide table
PERSONAL_EXPORT = "(my|your)rating|exclusiveshelf|letterboxduri|averagerating"
EVENT_KIND = (
    "(page|product|item)?view(item)?|pv|click|read|star|fav(ou?rite)?|bookmark|share|download|play"
    "|watch|(addto)?(cart|basket|wishlist)|purchase|buy|transaction|order|checkout|fork"
)
_LONGEST_NAME = 80


def words(name: str) -> list[str]:
    """Split a name into words, without case, a remark in brackets or RecBole's type."""
    plain = unicodedata.normalize("NFKC", name[:_LONGEST_NAME])
    plain = re.sub(r"(?s)(?<=.)[(\[].*|:(token|float)(_seq)?$", "", plain)
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold())


def key(name: str) -> str:
    """Return a name's words in one: `Customer-ID` and `customerId` are both "customerid"."""
    return "".join(words(name))


def knows(names: Names) -> Callable[[str], bool]:
    """Make the test of whether a cell is the name of one of these roles."""
    pattern = re.compile("|".join(name for patterns in names.values() for name in patterns))
    return lambda cell: bool(pattern.fullmatch(key(cell)))


@lru_cache(1 << 12)
def weight(role: str, name: str) -> float:
    """Return how surely a name says that its column has a role of a log, from 0 to 1.

    The name of a user or an item may have further words, in front as in `billing_email`, or within
    as in `customer_unique_id`. It is then less sure.
    """

    def of(some: list[str]) -> float:
        return next(
            (it for form, it in NAMES[role].items() if re.fullmatch(form, "".join(some))), 0
        )

    parts = words(name)
    if (whole := of(parts)) or role not in ("user", "item") or len(parts) < 2:
        return whole
    ends = [parts[at:] for at in range(1, len(parts))]
    ends = [
        it
        for it in ends
        if not re.fullmatch(f"({_PEOPLE}|{_THINGS})s?|history|basket", "".join(it))
    ]
    has_key = re.fullmatch(_KEY, parts[-1])
    within = [of([word, parts[-1]]) for word in parts[:-2] if has_key]
    return max([0, *(0.7 * of(it) for it in ends), *(0.6 * it for it in within)])
