"""Carries variables over, and finds the values that dbt's compiler has put into a query for good."""

import re

from pipetree_assets.commands.converting.draft import DraftProject
from pipetree_assets.commands.converting.manifest import Manifest, Node, label
from pipetree_assets.commands.converting.report import Topic

ENV_VAR = re.compile(r"""\benv_var\(\s*['"](\w+)['"]\s*(?:,\s*(?:default\s*=\s*)?(['"])(.*?)\2\s*)?\)""")
_ENV_NAME = re.compile(r"""\benv_var\(\s*['"](\w+)""")
_VAR = re.compile(r"""\bvar\(\s*['"]([^'"]+)['"]\s*[,)]""")
_SECRET = re.compile(
    r"(?i)secret|passw|pwd|credential|salt|pepper|(api|access|auth|private|encryption|hash)_?(key|token)"
)
# A variable with such a name may be about a column, as `customer_key` is. In the environment it is likely a secret.
_SECRET_IN_ENVIRONMENT = re.compile(r"(?i)token|(^|_)(key|pass)($|_)")
_FROZEN = {
    "the result of a query": r"\b(run_query|load_result|statement)\s*\(",
    "the tables and columns that the database had": r"\badapter\.(get_|list_)|\bload_relation\b",
    "the time or id of that run": r"\b(run_started_at|invocation_id|modules\.datetime)\b",
    "the target's name or schema": r"\btarget\.(name|schema|database|user)\b",
}


def carry_variables(draft: DraftProject) -> None:
    """Here all tables share one set of variables. As in dbt, one that is set for a package wins."""
    packages = {draft.manifest.name, *(table.node["package_name"] for table in draft.tables)}
    for name, value in _written(draft.manifest, packages).items():
        found = isinstance(value, str) and ENV_VAR.fullmatch(
            value.strip().removeprefix("{{").removesuffix("}}").strip()
        )
        if _SECRET.search(name) or secrets_in(str(value)):
            draft.report.add(Topic.LEFT, name, "A variable that looks like a secret, which no variable can be here.")
        elif found:
            draft.variables[name] = from_environment(found)
        elif re.search(r"\{[{%]", str(value)) or (isinstance(value, dict) and value.keys() & {"env", "secret"}):
            draft.report.add(Topic.LEFT, name, "A variable whose value is Jinja, or has the key `env` or `secret`.")
        else:
            draft.variables[name] = value


def _written(manifest: Manifest, packages: set[str]) -> dict[str, object]:
    """The project's variables win over those with which a package comes."""
    found: dict[str, object] = {}
    for package in [*sorted(packages - {manifest.name}), manifest.name]:
        written = manifest.variables_of(package)
        scopes = [name for name in sorted(packages, key=manifest.name.__eq__) if isinstance(written.get(name), dict)]
        found |= {name: value for name, value in written.items() if name not in scopes}
        found |= {name: value for scope in scopes for name, value in written[scope].items()}
    return found


def from_environment(call: re.Match[str]) -> dict[str, str]:
    return {"env": call[1]} | ({} if call[3] is None else {"default": call[3]})


def jinja_behind(manifest: Manifest, node: Node) -> str:
    """Gives the text of the node, its arguments and its macros, and of the variables that those ask for."""
    texts = [
        node["raw_code"],
        str(node.get("test_metadata") or ""),
        *(m["macro_sql"] for m in manifest.macros_behind(node)),
    ]
    text, written = "\n".join(texts), _written(manifest, {node["package_name"]})
    return "\n".join([text, *(str(written.get(name, "")) for name in set(_VAR.findall(text)))])


def secrets_in(jinja: str) -> list[str]:
    names = {*filter(_SECRET.search, [*_ENV_NAME.findall(jinja), *_VAR.findall(jinja)])}
    return sorted({*names, *filter(_SECRET_IN_ENVIRONMENT.search, _ENV_NAME.findall(jinja))})


def frozen_values(jinja: str) -> list[str]:
    return [what for what, pattern in _FROZEN.items() if re.search(pattern, jinja)]


def report_frozen(draft: DraftProject, node: Node) -> None:
    """Names what the node's compiled SQL may have taken from outside its own files."""
    jinja = jinja_behind(draft.manifest, node)
    if "flags.WHICH" in jinja and not draft.manifest.is_from_build:
        sentence = "Its SQL may depend on the dbt command that compiles it. Run `dbt build` last, and convert again."
        draft.report.add(Topic.DECIDE, label(node), sentence)
    names = sorted(set(_ENV_NAME.findall(jinja)))
    for value in frozen_values(jinja) + [f"the environment variable `{name}`" for name in names]:
        draft.report.add(Topic.FROZEN, label(node), f"The SQL may depend on {value}, and will not follow a change.")
    for name in sorted(set(_VAR.findall(jinja))):
        draft.report.add(Topic.FROZEN, name, "A variable whose value is part of some translated SQL.")
