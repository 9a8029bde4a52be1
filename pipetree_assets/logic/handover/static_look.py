"""Tells from its text that Python logic needs Apache Spark, so that it need not be started twice."""

import ast
from collections.abc import Iterator

from pipetree_assets.engine.pyspark_private import JVM_ATTRIBUTES
from pipetree_assets.graph.python_code.scan import parse_python
from pipetree_assets.logic.handover.messages import Task

# What PySpark offers only with a JVM.
_ATTRIBUTES = {"rdd", "sparkContext", *JVM_ATTRIBUTES}
# What the embedded engine is never trusted with, whatever the arguments.
_ATTRIBUTES |= {"approx_count_distinct", "approx_percentile", "percentile_approx", "approxQuantile", "crosstab"}
_IMPORTS = ("pyspark.ml.", "pyspark.mllib.", "pyspark.SparkContext.", "pyspark.context.")


def needs_spark(task: Task) -> str | None:
    """Gives the first such name in the logic, or in the parts of its modules that it may use."""
    tree = parse_python(task.logic.text)
    unused: list[ast.FunctionDef | ast.ClassDef] = []
    used = list(tree.body)
    for statement in (statement for source in task.modules.values() for statement in _statements(source)):
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            unused.append(statement)
        elif not _is_main_guard(statement):
            used.append(statement)
    while used:
        nodes = [node for statement in used for node in ast.walk(statement)]
        if found := next((name for node in nodes for name in _spark_names(node)), None):
            return found
        mentioned = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "name")}
        used = [definition for definition in unused if definition.name in mentioned]
        unused = [definition for definition in unused if definition.name not in mentioned]
    return None


def _statements(source: bytes) -> list[ast.stmt]:
    """A module that does not parse fails when it is imported, on either engine."""
    try:
        return parse_python(source).body
    except SyntaxError:
        return []


def _is_main_guard(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and ast.unparse(statement.test) == "__name__ == '__main__'"


def _spark_names(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Attribute(attr=name) if name in _ATTRIBUTES:
            yield name
        case ast.Call(func=ast.Attribute(attr="master", value=owner)) if "builder" in ast.unparse(owner):
            yield "builder.master"
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (alias.name for alias in aliases if prefix.startswith("pyspark.") and alias.name in _ATTRIBUTES)
            yield from (prefix + alias.name for alias in aliases if f"{prefix}{alias.name}.".startswith(_IMPORTS))
