"""Whether Python gives the same rows whenever its tables hold the same rows. When in doubt, it does not."""

import ast
import re
from collections.abc import Iterable

from pipetree_assets.graph.python_code.scan import parse_python

# The words by which PySpark, or SQL inside it, reaches the clock, chance, the session or anything but a table.
_VOLATILE = re.compile(
    r"current_?\w+|curdate|now|today|tomorrow|yesterday|localtimestamp|(session_)?user|unix_timestamp"
    r"|rand(n|om|omsplit|str)?|uniform|uuid|shuffle|(table)?sample(by)?|monotonically_increasing_id|spark_partition_id"
    r"|input_file_\w+|_metadata|read|readstream|conf|catalog|sparkcontext|(try_)?reflect|java_method|__\w+__"
)
_VOLATILE_BUILT_INS = {"open", "input", "eval", "exec", "getattr", "globals", "hash", "id", "__import__", "run"}


def is_pure_python(text: str, words: Iterable[str], *, on_one_day: bool) -> bool:
    """`words` has those of its views and variables too. Logic that imports anything but `pyspark.sql` is not pure."""
    nodes = list(ast.walk(parse_python(text)))
    modules = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    imported = {node.name for node in nodes if isinstance(node, ast.alias)}
    said = {word.lower() for word in [*words, *imported, *(names if "*" in imported else ())]}
    said -= {"current_date", "curdate"} if on_one_day else set()
    # `spark.read.table` reads a table like any other, but no other reader does.
    readers = sum(isinstance(node, ast.Attribute) and node.attr == "read" for node in nodes)
    said -= {"read"} if readers == text.count(".read.table(") else set()
    is_pyspark = all(f"{module}.".startswith("pyspark.sql.") for module in modules)
    return is_pyspark and names.isdisjoint(_VOLATILE_BUILT_INS) and not any(map(_VOLATILE.fullmatch, said))
