"""Awkward rows, and random well-typed expressions over them, each as shardmill and as DuckDB has to be told it.

DuckDB's form differs from ours only where `docs/reference/expressions.md` lists a difference.
"""

import datetime as dt
import json
import random
import re

import pyarrow as pa

ROWS = 48
INF = float("inf")
ZONES = ["Europe/Oslo", "America/New_York", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Sao_Paulo", "UTC"]
# The clocks of those zones change at or near most of these, as local times or in UTC.
TIMES = [
    *("2024-03-31 00:59:59.999999", "2024-03-31 01:00:00", "2024-03-31 02:30:00", "2024-10-27 00:30:00"),
    *("2024-10-27 01:00:00", "2024-10-27 02:30:00", "2024-03-10 02:30:00", "2024-03-10 07:00:00"),
    *("2024-11-03 01:30:00", "2024-11-03 05:59:59", "2024-04-07 01:45:00", "2024-10-06 02:15:00"),
    *("2018-11-04 00:00:00", "2024-02-29 12:00:00.5", "2023-01-31 23:59:59", "2021-01-03 00:00:00.0005"),
    *("1969-12-31 23:59:59.9995", "1970-01-01 00:00:00", "2038-01-19 03:14:08", "2150-03-29 01:30:00"),
]
TEXTS = [
    *("", " ", "a", "abc", "ABC", "a,b,,c", ",a,", "  padded\t", "\u00a0nbsp\u3000", "50%_off", "it's", "x\ny", "aaa"),
    *(
        "Tromsø",
        "STRASSE ß",
        "İstanbul ı",
        "e\u0301",
        "é",
        "ΟΔΥΣΣΕΥΣ ᾳ",
        "日本語,テキスト",
        "👍🏽 ok",
        "item-42/7",
        "٤٢",
    ),
]
NUMERALS = ["0", "42", "-7", " 12 ", "+3", "2.5", "-0.5", "1e3", "1_000", "9223372036854775807", "9223372036854775808"]
NUMERALS += ["", "abc", "1,5", "inf", "nan", "true", "F", "300", ".5", "1e400"]
DOCUMENTS = [
    {"a": 1, "b": {"c": 'é"\n', "d": [1, 2.5, None, {"e": True}]}, "odd key": "x"},
    {"a": "text", "b": None},
    {"a": [1e21, 1e-7, -0.0, 100.0], "b": {"c": 12345678901234567890123}},
    [10, "x", [1]],
    "alone",
    {},
]
JSONS = [json.dumps(document, indent=indent) for document in DOCUMENTS for indent in (None, 1)] + ['{"a": ', "nope"]


def _parsed(text):
    return dt.datetime.fromisoformat(text if "." not in text else text.ljust(26, "0"))


COLUMNS = {
    "i": (pa.int32(), [0, 1, -1, 2, -2, 3, 5, -7, 10, 25, -25, 100]),
    "big": (pa.int64(), [0, 1, -1, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), -(2**63) + 1, 3037000500, 15, -15]),
    "f": (pa.float64(), [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 0.1, 1.0, 3.14159, 1234.5678, -1e-5, 100.0]),
    "wild": (
        pa.float64(),
        [INF, -INF, float("nan"), 1e308, -1e308, 5e-324, 2.0**63, -(2.0**63), 1e16, 1e15, 0.3, 10.2697906494140625],
    ),
    "s": (pa.string(), TEXTS),
    "sep": (pa.string(), ["", ",", "a", "aa", " ", "é", "/", "語", "c"]),
    "numeral": (pa.string(), NUMERALS),
    "written": (pa.string(), [*TIMES, "2024-02-30", "2024-3-1", "2024-03-01T10:00:00Z", "2024-03-01 10:00:00+05:30"]),
    "dotted": (pa.string(), ["29.02.2024 18:30", "1.3.2024 7:05", "30.02.2024 00:00", "31.12.1999 23:59", "", "soon"]),
    "zone": (pa.string(), ZONES),
    "b": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [_parsed(time).date() for time in TIMES]),
    "time": (pa.timestamp("us"), [_parsed(time) for time in TIMES]),
    "instant": (pa.timestamp("us", "UTC"), [_parsed(time).replace(tzinfo=dt.timezone.utc) for time in TIMES]),
    "seconds": (pa.int64(), [0, -1, 1711846800, 1729990799, 2**31]),
    "ints": (pa.list_(pa.int32()), [[], [1], [1, None, 3], [0, -1, 2, 5, 25], [None]]),
    "words": (pa.list_(pa.string()), [[], ["a"], ["é", None, "abc", ""], ["ABC", "a"]]),
    "listed": (pa.string(), ["[]", "[1, 2]", "[ 3,-4 , NULL]", "[1, x]", "1, 2", "[9223372036854775808]"]),
    "user": (
        pa.struct([("id", pa.int64()), ("Name", pa.string()), ("geo", pa.struct([("lat", pa.float64())]))]),
        [{"id": 7, "Name": "Åse", "geo": {"lat": 59.9}}, {"id": None, "Name": "", "geo": None}],
    ),
    "counts": (pa.map_(pa.string(), pa.int64()), [[], [("a", 1), ("é", None)], [("abc", -5), ("", 2), ("a", 3)]]),
    "context": (pa.string(), JSONS),
}


def table():
    """Every value of a column is in it, and so is null, each beside other values in the other columns."""
    chance = random.Random(0)
    columns = {"row": pa.array(range(ROWS)), "forced": pa.array([-1] * ROWS)}
    for name, (kind, values) in COLUMNS.items():
        cells = ([*values, None] * ROWS)[:ROWS]
        chance.shuffle(cells)
        columns[name] = pa.array(cells, kind)
    return pa.table(columns)


def _quoted(text):
    return "'" + text.replace("'", "''") + "'"


def _texts(*texts):
    return [_quoted(text) for text in texts]


# Integers compute as int64 and decimals as float64, and NaN is null.
_SMALL = [("i", "i::bigint"), *((f"({n})", f"({n})::bigint") for n in (0, 1, -1, 2, 3, -3, 7))]
_INTS = [*_SMALL, "big", "big", ("user.id", '"user".id'), ("9223372036854775807", "9223372036854775807::bigint")]
_FLOATS = ["f", "f", ("wild", "number(wild)"), ("user.geo.lat", '"user".geo.lat')]
_FLOATS += [(f"({n})", f"({n})::double") for n in ("0.0", "0.5", "-2.5", "1e3", "0.1")]
LEAVES = {
    "small": _SMALL,
    "int": _INTS,
    "float": _FLOATS,
    "text": ["s", "s", "s", "sep", "numeral", ("user.name", '"user".name'), *_texts("", "a", "é", "a,b", "it's")],
    "sep": ["sep", *_texts("", ",", "a", "é", " ")],
    "bool": ["b", "b", "true", "false"],
    "date": ["day", "date '2024-02-29'"],
    "timestamp": ["time", "time", "timestamp '2024-10-27 02:30:00'"],
    "instant": ["instant", "instant", "timestamptz '2024-03-31 03:00:00+02'"],
    "interval": [
        "interval 1 day",
        "interval '90 minutes'",
        "interval 1 month",
        "interval '1 month 23 hours'",
        "interval '-1 year 2 days 03:04:05'",
    ],
    "ints": [("ints", "ints::bigint[]")],
    "words": ["words"],
    # These kinds have nothing but leaves.
    "atom": _INTS,
    "zone": ["zone", *_texts(*ZONES)],
    "unit": _texts("year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"),
    "length": ["year", "month", "week", "days", "hour", "minutes", "second"],
    "part": ["year", "isoyear", "month", "week", "day", "dow", "isodow", "doy", "hour", "second", "millisecond"],
    "like": ["s", *_texts("%", "a%", "%c", "%a%", "_", "___", "%,%,%", "T_oms_", "%Ø", "%_%é", "", "%%b%")],
    "regex": _texts(r"\d+", r"(\w+)-(\d+)", "^a", "c$", r"(a)|(b)", "[^a-z]", r"\s", "(?i)ø", "(.)(.)", r"\bok", "a+?"),
    "format": _texts("%Y-%m-%d", "%H:%M:%S.%f", "%j %a %b %y", "%I %p %A %B", "%-d/%-m %w %%"),
    "path": _texts("$.a", "$.b.c", "$.b.d[1]", "$.b.d[#-1].e", "$.b", '$."odd key"', "$[0]", "$", "/b/d/0", "a", "$.z"),
    "narrow": ["tinyint", "smallint", "integer", "bigint", "utinyint"],
    "compare": ["=", "<>", "<", "<=", ">", ">=", "is distinct from", "is not distinct from"],
}

MACROS = """
set timezone = 'UTC';
pragma disable_optimizer;
create macro number(x) as nullif(x, 'nan'::double);
create macro above_zero(x) as case when x > 0 then x end;
create macro finite(x) as case when isfinite(x) then x end;
create macro within_one(x) as case when abs(x) <= 1 then x end;
"""

# Each is what it gives, our form, and DuckDB's if that differs. In DuckDB's, `{0}` is the first argument.
FORMS = []


def _add(kind, *forms):
    FORMS.extend((kind, *((form, None) if isinstance(form, str) else form)) for form in forms)


def _rounded(ours, theirs):
    """The last bit of a result that cannot be exact differs between maths libraries."""
    return f"{ours}::float::double", f"number({theirs})::float::double"


for _kind in ("int", "float", "text", "bool", "date", "timestamp", "instant"):
    _x = f"<{_kind}>"
    _add("bool", f"({_x} <compare> {_x})", f"({_x} is null)", f"({_x} is not null)")
    _add(_kind, f"case when <bool> then {_x} when <bool> then {_x} else {_x} end", f"case when <bool> then {_x} end")
    _add(_kind, f"coalesce({_x}, null, {_x})", f"nullif({_x}, {_x})", f"if(<bool>, {_x}, {_x})")
    _add("text", f"({_x})::varchar", f"concat({_x}, <text>)", f"(<text> || {_x})")
for _kind in ("int", "text", "timestamp"):
    _add(_kind, f"greatest(<{_kind}>, <{_kind}>)", f"least(<{_kind}>, <{_kind}>, <{_kind}>)")
_add(
    "bool",
    # A row that the first operand settles cannot fail in the second.
    ("(<bool> and <bool>)", "case when {0} is false then false else {0} and {1} end"),
    ("(<bool> or <bool>)", "case when {0} is true then true else {0} or {1} end"),
    *("(not <bool>)", "(<bool> is true)", "(<bool> is not false)", "(<int> <compare> <float>)"),
    *("(<int> between <atom> and <atom>)", "(<float> not between 0 and f)", "(<text> between 'a' and s)"),
    *("(<int> in (1, 2, 25))", "(<int> not in (0, null))", "(<int> in (<atom>, <atom>))", "(<text> in ('a', 'é', ''))"),
    *("(<date> <compare> <timestamp>)", "(<timestamp> <compare> <instant>)", "(<date> <compare> '2024-03-31')"),
    *("(<interval> <compare> <interval>)", "try_cast(numeral as boolean)", "(<int>)::boolean"),
    *("(<text> like <like>)", "(<text> not like <like>)", "(<text> ilike <like>)", "(<text> like '%!%%' escape '!')"),
    *("starts_with(<text>, <sep>)", "ends_with(<text>, <sep>)", "contains(<text>, <sep>)"),
    *("regexp_matches(<text>, <regex>)", "regexp_matches(<text>, 'ABC|x.y', 'is')", "json_valid(context)"),
    # For a null, DuckDB gives null, but false if all lists of its batch are empty.
    *(
        (f"list_contains({args})", "(list_contains({0}, {1}) or nullif({1} is null, true))")
        for args in ("<ints>, <int>", "<words>, <text>")
    ),
)
_add(
    "int",
    *("(<int> + <int>)", "(<int> - <int>)", "(<int> * <int>)", "(- <int>)", "abs(<int>)", "trunc(<int>)"),
    # Division by zero gives null.
    ("(<int> // <int>)", "({0} // nullif({1}, 0))"),
    ("(<int> % <int>)", "({0} % nullif({1}, 0))"),
    ("(<float> // <float>)", "trunc(number({0} / nullif({1}, 0)))::bigint"),
    ("round(<int>, <small>)", "round({0}, {1}::integer)"),
    ("sign(<float>)", "sign({0})::bigint"),
    *("(<float>)::<narrow>::bigint", "try_cast(<int> as <narrow>)::bigint", "cast(<bool> as bigint)"),
    *("cast(numeral as bigint)", "try_cast(numeral as <narrow>)::bigint", "try_cast(<float> as bigint)"),
    *("case <text> when 'a' then <int> when sep then <int> else <int> end", "length(<text>)", "strpos(<text>, <sep>)"),
    *(f"{name}(<timestamp>)" for name in ("year", "quarter", "month", "week", "day", "hour", "minute", "second")),
    *("dayofweek(<instant>)", "isodow(<date>)", "dayofyear(<date>)", "hour(<instant>)", "hour(<interval>)"),
    *("extract(<part> from <timestamp>)::bigint", "date_part('month', <instant>)::bigint", "(<date> - <date>)"),
    *("date_diff(<unit>, <timestamp>, <timestamp>)", "date_diff(<unit>, <date>, <date>)", "epoch_ms(<timestamp>)"),
    *("date_diff(<unit>, <instant>, <instant>)", "len(<ints>)", "len(<words>)", "(<ints>)[<small>]", "counts[<text>]"),
)
_add(
    "float",
    *((f"(<float> {sign} <{kind}>)", f"number({{0}} {sign} {{1}})") for sign in "+-*" for kind in ("float", "int")),
    ("(<float> / <float>)", "number({0} / nullif({1}, 0))"),
    ("(<int> / <int>)", "({0} / nullif({1}, 0))"),
    ("(<float> % <float>)", "number({0} % nullif({1}, 0))"),
    *("(- <float>)", "abs(<float>)", "floor(<float>)", "ceil(<float>)", "floor(<int>)", "trunc(<float>)", "pi()"),
    *("round(<float>)", "radians(<float>)", "(<int>)::double", "coalesce(<int>, <float>)", "greatest(<float>, 1)"),
    ("round(<float>, <small>)", "round({0}, {1}::integer)"),
    ("sqrt(<float>)", "sqrt(case when {0} >= 0 then {0} end)"),
    ("try_cast(numeral as double)", "number(try_cast(numeral as double))"),
    *(_rounded(f"{name}(<float>)", name + "(above_zero({0}))") for name in ("ln", "log2", "log10")),
    *(_rounded(f"{name}(<float>)", name + "(finite({0}))") for name in ("sin", "cos", "tan")),
    *(_rounded(f"{name}(<float>)", name + "(within_one({0}))") for name in ("asin", "acos")),
    _rounded("log(<float>)", "log(above_zero({0}))"),
    _rounded("log(3, <float>)", "log(3, above_zero({0}))"),
    _rounded("exp(<float>)", "exp({0})"),
    _rounded("atan2(<float>, <float>)", "atan2({0}, {1})"),
    _rounded("pow(<float>, <float>)", "pow(case when {0} <> 0 or {1} >= 0 then {0} end, {1})"),
    *("epoch(<timestamp>)", "epoch(<instant>)", "epoch(<date>)", "epoch(<interval>)"),
    ("list_inner_product([coalesce(f, 1), 2.5], [3, 4])", "(coalesce(f, 1) * 3 + 10)"),
    _rounded(
        "list_cosine_similarity([coalesce(f, 1), 2], [3, 4])", "list_cosine_similarity([coalesce(f, 1), 2], [3, 4])"
    ),
)
_add(
    "text",
    *("lower(<text>)", "upper(<text>)", "trim(<text>)", "ltrim(<text>)", "rtrim(<text>, <sep>)", "trim(<text>, <sep>)"),
    *("substring(<text>, <small>)", "substring(<text>, <small>, <small>)", "substring(<text> from 2 for <small>)"),
    *("left(<text>, <small>)", "right(<text>, <small>)", "nfc_normalize(<text>)", "concat_ws(<sep>, <text>, <int>)"),
    ("lpad(<text>, <small>, 'é0')", "lpad({0}, {1}::integer, 'é0')"),
    *("replace(<text>, <sep>, <text>)", "split_part(<text>, <sep>, <small>)", "(<words>)[<small>]"),
    *("regexp_extract(<text>, <regex>)", "regexp_extract(<text>, <regex>, 1)", "regexp_replace(<text>, <regex>, '-')"),
    *(r"regexp_replace(<text>, '(\w)(a|,)', '\2\1', 'g')", "strftime(<timestamp>, <format>)", "(<interval>)::varchar"),
    *("trim(both <sep> from <text>)", "trim(leading from <text>)", "trim(trailing 'c' from <text>)"),
    *("strftime(<format>, <date>)", "(context::json ->> 'a')"),
    *("json_extract_string(context, <path>)", "(context ->> <path>)"),
)
_add(
    "date",
    *("(<timestamp>)::date", "date(<timestamp>)", "(<instant>)::date", "try_cast(written as date)"),
    ("(<date> + <small>)", "({0} + {1}::integer)"),
    ("(<date> - <small>)", "({0} - {1}::integer)"),
)
_add(
    "timestamp",
    *("(<timestamp> + <interval>)", "(<timestamp> - <interval>)", "(<date> + <interval>)", "(<date>)::timestamp"),
    *("date_trunc(<unit>, <timestamp>)", "date_trunc(<unit>, <date>)", "epoch_ms(seconds * 1000 + <small>)"),
    *("timezone(<zone>, <instant>)", "timezone(<zone>, <instant>)", "(<instant> at time zone <zone>)"),
    "try_strptime(written, ['%Y-%m-%d', '%Y-%m-%d %H:%M:%S'])",
    *("strptime(dotted, '%d.%m.%Y %H:%M')", "try_strptime(written, '%Y-%m-%d %H:%M:%S')", "written::timestamp"),
)
_add(
    "instant",
    *("(<instant> + <interval>)", "(<instant> - <interval>)", "date_trunc(<unit>, <instant>)"),
    *("timezone(<zone>, <timestamp>)", "timezone(<zone>, <timestamp>)", "to_timestamp(seconds + f)"),
    *("try_cast(written as timestamptz)", "(<timestamp>)::timestamptz"),
)
_add(
    "interval",
    *("(<timestamp> - <timestamp>)", "(<interval> + <interval>)", "(- <interval>)", "(interval (<small>) <length>)"),
)
_add("ints", "[<int>, <int>]", "listed::bigint[]", "try_cast(listed as bigint[])", "coalesce(<ints>, <ints>)")
_add("words", "string_split(<text>, <sep>)", "[<text>, <text>]", "(<ints>)::varchar[]")

_BY_KIND = {kind: [form for form in FORMS if form[0] == kind] for kind in LEAVES}
_BRANCHES = re.compile(r"case |coalesce|if\(|\(<bool> (and|or) ")
_SLOT = re.compile(r"<([a-z]+)>")


def _expression(chance, kind, depth):
    if depth > 0 and _BY_KIND[kind] and chance.random() < 0.7:
        return _filled(chance, chance.choice(_BY_KIND[kind]), depth)
    leaf = chance.choice(LEAVES[kind])
    return (leaf, leaf) if isinstance(leaf, str) else leaf


def _filled(chance, form, depth):
    _, ours, theirs = form
    args = [_expression(chance, kind, depth - 1) for kind in _SLOT.findall(ours)]

    def with_side(side):
        rest = iter(args)
        return _SLOT.sub(lambda _: next(rest)[side], ours)

    theirs = with_side(1) if theirs is None else theirs.format(*(arg[1] for arg in args))
    values = [arg[1] for arg, kind in zip(args, _SLOT.findall(ours)) if _BY_KIND[kind]]
    if len(values) > 1 and not _BRANCHES.match(ours):
        # Row by row, as under `try`, DuckDB does not compute the arguments after a null one. In a batch it does.
        theirs = f"case when [{', '.join(f'{value} is null' for value in values)}] is not null then {theirs} end"
    return with_side(0), theirs


def expressions(seed, count):
    """Pairs of our form and DuckDB's. No column can hold every interval, so those stand only within others."""
    chance = random.Random(seed)
    roots = [form for form in FORMS if form[0] != "interval"]
    return [_filled(chance, roots[(seed * count + place) % len(roots)], chance.randint(1, 3)) for place in range(count)]
