"""What logic may use and still run embedded without a doubt: the lines of `proven.txt`.

While the rewriter reads logic, it names each thing that the logic uses, such as `upper(string)`, `QUALIFY` or
`the DataFrame step fill_na`. A use is listed only if tests show that it agrees with Apache Spark, or fails, on every
awkward value. A line such as `abs|sign(decimal|double)` stands for each combination.
"""

import re
from collections.abc import Iterable, Iterator
from importlib.resources import files
from itertools import combinations_with_replacement, product

from pipetree_assets.engine.dialect.datatypes import family, nests_floats
from pipetree_assets.engine.dialect.rules.dates import TAKES_UNIT
from pipetree_assets.engine.dialect.rules.registry import words
from pipetree_assets.engine.dialect.terms import Call, Sail, Term
from pipetree_assets.engine.pyspark_private.plans import registered_functions

PROVEN = frozenset(
    "".join(choice)
    for line in files(__package__).joinpath("proven.txt").read_text("utf-8").splitlines()
    for choice in product(
        *(part.split("|") if n % 2 else [part] for n, part in enumerate(re.split(r"(\w+(?:\|\w+)+)", line)))
    )
)

# These bring their operands to one type, so each pair of types is a use.
_COMMON_TYPE = {
    **dict.fromkeys(words("= != <=> in equal_null nullif"), "equality of"),
    **dict.fromkeys(words("< <= > >= between greatest least"), "the order of"),
    **dict.fromkeys(words("coalesce nvl ifnull when if nvl2 array"), "the common type of"),
}
_ANY_TYPE = words("struct named_struct count isnull isnotnull grouping grouping_id typeof")
_ANY_NUMBER_OF_ARGUMENTS = words("concat concat_ws hash xxhash64 map format_string printf stack")
# By name and number of arguments, the position of a unit or the like, which is proven value by value.
_UNIT_AT = {
    **{(name, 2): 1 for name in words("trunc sha2 encode decode")},
    **{(name, 2): 0 for name in words("date_part datepart extract date_trunc")},
    **{(name, 3): 0 for name in TAKES_UNIT},
}
_HAS_TIME_PATTERN = words("""
    date_format from_unixtime to_date try_to_date to_timestamp try_to_timestamp to_timestamp_ntz to_timestamp_ltz
    unix_timestamp to_unix_timestamp
""")
_OPERATORS = words("+ - * / % div & | ^ and or like ilike rlike")


def is_proven(use: str) -> bool:
    return use in PROVEN


def unproven_uses(sail: Sail) -> list[str]:
    """Call it once the logic has been read. It may ask Sail for types."""
    return [use for use in dict.fromkeys(use for uses in sail.uses for use in uses) if not is_proven(use)]


def report(sail: Sail, unproven: Iterable[str]) -> None:
    for use in unproven:
        sail.doubt(f"{use} is not shown to agree with Spark")


def key_uses(keys: Iterable[Term]) -> Iterator[str]:
    return (f"grouping or sorting by {family(key.type)}{' of doubles' * nests_floats(key.type)}" for key in keys)


def call_uses(call: Call) -> Iterator[str]:
    name, args = call.name, call.args
    yield from (f"`{name}` with {modifier}" for modifier in call.modifiers)
    if name in registered_functions(call.sail.session):
        yield "a registered Python function"
    elif name in _ANY_TYPE:
        yield f"`{name}`"
    elif name in _COMMON_TYPE:
        if name in ("when", "if", "nvl2"):
            args = [*args[1::2], *args[-1:]]
        pairs = combinations_with_replacement(sorted({family(arg.type) for arg in args}), 2)
        yield from (f"{_COMMON_TYPE[name]} {left} and {right}" for left, right in pairs)
    elif name in _ANY_NUMBER_OF_ARGUMENTS:
        yield from (f"`{name}` of {family(arg.type)}" for arg in args)
    elif name in ("cast", "try_cast"):
        yield f"`{name}({family(args[0].type)} AS {family(call.to)})`"
    else:
        shown = [_argument(call, position) for position in range(len(args))]
        yield f"`{f' {name} '.join(shown)}`" if name in _OPERATORS and shown[1:] else f"`{name}({', '.join(shown)})`"
    if name in _HAS_TIME_PATTERN and len(args) == 2:
        yield from _pattern_uses("writing" if name in ("date_format", "from_unixtime") else "reading", call.value(1))


def _argument(call: Call, position: int) -> str:
    arg = call.args[position]
    if isinstance(arg.value, tuple):
        return "lambda"
    is_unit = _UNIT_AT.get((call.name, len(call.args))) == position
    return str(arg.value).lower() if is_unit and arg.value is not None else family(arg.type)


def _pattern_uses(verb: str, pattern: object) -> Iterator[str]:
    if not isinstance(pattern, str):
        yield f"{verb} times by a computed pattern"
        return
    for field in re.finditer(r"([A-Za-z\[])\1*", re.sub("'[^']*'", " ", pattern)):
        yield f"{verb} times with `{field[0]}`"
