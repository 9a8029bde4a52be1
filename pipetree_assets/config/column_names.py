"""Column names that Delta forbids in a table without column mapping."""

import re

_FORBIDDEN = re.compile(r"[ ,;{}()=\t\n]+")


def is_safe(name: str) -> bool:
    return not _FORBIDDEN.search(name)


def safe_name(name: str) -> str:
    """`Order Date` becomes `Order_Date`, and `Price (net)` becomes `Price_net`."""
    return "_".join(filter(None, _FORBIDDEN.split(name))) or "_"


def folded(name: str) -> str:
    """Gives one spelling for a column, whatever its letter case and `column_names`."""
    return safe_name(name).lower()


def require_safe(name: str) -> str:
    if not is_safe(name):
        raise ValueError(f"Delta forbids spaces and `,;{{}}()=` in a column name. Write `{safe_name(name)}`")
    return name


def own_column(purpose: str) -> str:
    """Returns a name for a working column that travels beside a user's, and so must be one that nobody would choose."""
    return f"pipetree_{purpose}_4f1c9e"
