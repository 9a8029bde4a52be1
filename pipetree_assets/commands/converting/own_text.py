"""Adapts a model's own text and its macros to our templates, and renders the result.

The edits are few and by pattern. They can be, since the text is kept only if it then means what dbt compiled.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, parents_of
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.variables import ENV_VAR, from_environment
from pipetree_assets.config.names import TableNames
from pipetree_assets.config.variables import Variables
from pipetree_assets.graph.parse_cache import ParseCache
from pipetree_assets.graph.templates import Rendered, TemplateFault, Templates

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_TAG = re.compile(rf"(?s)\{{#.*?#\}}|\{{\{{(?:{_QUOTED}|.)*?\}}\}}|\{{%(?:{_QUOTED}|.)*?%\}}")
_CONFIG = re.compile(r"\{\{-?\s*config\s*\(")
_CALL = re.compile(rf"{_QUOTED}|(?<![\w.])(?:(\w+)\.)?(\w+)(?=\s*\()")
_DISPATCH = re.compile(r"""\badapter\.dispatch\(\s*(?:macro_name\s*=\s*)?['"](\w+)['"][^()]*\)""")
_TABLE = re.compile(
    r"""\b(ref|source)\(\s*(?:['"]([^'"]+)['"]\s*,\s*)?['"]([^'"]+)['"]\s*(?:,\s*v\w*\s*=\s*['"]?([\w.]+)['"]?\s*)?\)"""
)
_ADAPTER_CALL = re.compile(r"\b(?:api\.Column|adapter)\.(translate_type|quote)\b")
_ONLY_IN_DBT = re.compile(r"(?<![\w.'\"])(adapter|target|run_query|statement|graph|modules|api|flags)\s*[.(\[]")
# Our own versions of dbt's cross-database macros, one a line.
_CROSS_DATABASE = {
    line.split("(")[0].removeprefix("{% macro "): line
    for line in Path(__file__).with_name("cross_database.sql").read_text("utf-8").splitlines()
}


class NotRenderable(Exception):
    """The message is the cause, for the report."""


class OwnTexts:
    def __init__(self, draft: DraftProject) -> None:
        self._draft, self._manifest = draft, draft.manifest
        self._macros = {(m["package_name"], m["name"]): m for m in self._manifest.section("macros").values()}
        self._named = {_key(node): node for node in self._manifest.nodes("seed", "model", "snapshot", "source")}
        # What `var()` gives, which is a variable's default where the project asks the environment.
        self._values = {name: _default(value) for name, value in draft.variables.items()}
        self._from_environment: dict[str, dict[str, str]] = {}
        self._names = TableNames(table.fqn for table in draft.tables)
        self._templates = Templates(Variables(self._values, {}), self._names, ParseCache(Path(), tables=0))
        # By our name of a macro: its file and text, or why it can't be used; and the macros that it calls.
        self._adapted: dict[str, tuple[str, str] | NotRenderable] = {}
        self._calls: dict[str, set[str]] = {}
        self._used: set[str] = set()

    def adapt(self, node: Node, text: str, this: DraftTable | None) -> tuple[str, Rendered]:
        """Gives the text for our templates, and what that renders."""
        calls = self._calls[node["unique_id"]] = set()
        text = _in_tags(text, lambda tag: "" if _CONFIG.match(tag) else self._adapt_tag(tag, node, calls, this))
        for name in self._behind(calls):
            if isinstance(fault := self._adapted[name], NotRenderable):
                raise fault
        try:
            return text.strip() + "\n", self._templates.render(text, "model")
        except TemplateFault:
            raise NotRenderable("Its Jinja needs more than templates have here.") from None

    def keep(self, node: Node) -> None:
        self._used |= self._behind(self._calls[node["unique_id"]])

    def write_macros(self) -> None:
        """Writes the macros that the kept texts call, and the variables that stand for their `env_var()`."""
        files: dict[str, list[str]] = {}
        for name, adapted in self._adapted.items():
            if name in self._used and isinstance(adapted, tuple):
                files.setdefault(adapted[0], []).append(adapted[1])
        for file, texts in files.items():
            self._draft.add_file(file, "\n\n".join(texts) + "\n")
        kept = "".join(text for text in self._draft.files.values() if isinstance(text, str))
        self._draft.variables |= {
            name: keys for name, keys in self._from_environment.items() if f"var('{name}')" in kept
        }
        for package, name in self._macros:
            if package == self._manifest.name and name not in self._used:
                self._draft.report.add(Topic.LEFT, name, "A macro that no file here calls. What it gave is in the SQL.")

    def _behind(self, names: set[str]) -> set[str]:
        found, pending = set(names), list(names)
        while pending:
            new = self._calls.get(pending.pop(), set()) - found
            found |= new
            pending += new
        return found

    def _adapt_tag(self, tag: str, owner: Node, calls: set[str], this: DraftTable | None) -> str:
        def dispatched(found: re.Match[str]) -> str:
            """The manifest says which of a macro's variants dbt has chosen."""
            chosen = [name for name in owner["depends_on"]["macros"] if name.endswith(f"__{found[1]}")]
            return chosen[0].removeprefix("macro.") if chosen else found[0]

        def call(found: re.Match[str]) -> str:
            if not found[2] or not (name := self._macro(found[1], found[2], owner)):
                return found[0]
            calls.add(name)
            return name

        tag = _ADAPTER_CALL.sub(r"dbt.\1", _DISPATCH.sub(dispatched, tag))
        if found := _ONLY_IN_DBT.search(tag):
            raise NotRenderable(f"It or its macros use dbt's `{found[1]}`.")
        tag = ENV_VAR.sub(self._variable_for, _TABLE.sub(lambda found: self._table(found, owner), tag))
        tag = re.sub(r"^(\{\{-?\s*)this(\s*-?\}\})$", rf"\1{this.ref}\2", tag) if this else tag
        return _CALL.sub(call, tag)

    def _variable_for(self, call: re.Match[str]) -> str:
        self._from_environment[call[1]], self._values[call[1]] = from_environment(call), call[3]
        return f"var('{call[1]}')"

    def _table(self, call: re.Match[str], owner: Node) -> str:
        """A call stays as it is where it names the right table here too."""
        function, group, name, version = call.groups()
        candidates = [self._manifest.section("nodes").get(parent) for parent in parents_of(owner)]
        node = self._named.get((group, name, None)) if function == "source" else None
        for other in (other for other in candidates if other and other["name"] == name and function == "ref"):
            if group in (None, other["package_name"]) and str(other.get("version")) == str(
                version or other.get("latest_version")
            ):
                node = other
        if (node := node or self._named.get((None, name, version))) is None:
            return call[0]
        table = self._draft.read_as[node["unique_id"]]
        is_found = name == table.short_name or (function == "source" and f"{group}.{name}" == table.fqn)
        return call[0] if is_found and (function == "source" or not (group or version)) else table.ref

    def _macro(self, package: str | None, name: str, owner: Node) -> str | None:
        """Gives our name of a macro, if the call is of one. That of a package has the package's name in front."""
        packages = [package] if package else [owner["package_name"], self._manifest.name]
        macro = next((self._macros[one, name] for one in packages if (one, name) in self._macros), None)
        if macro is None or self._manifest.is_built_in(macro):
            if package not in (None, "dbt") or (ours := f"dbt_{name}") not in _CROSS_DATABASE:
                return None
            if ours not in self._adapted:
                self._add(ours, "macros/dbt.sql", _CROSS_DATABASE[ours])
            return ours
        is_own = macro["package_name"] == self._manifest.name
        ours = name if is_own else f"{macro['package_name']}_{name}"
        if ours not in self._adapted:
            self._adapted[ours], calls = NotRenderable("Its Jinja needs more than templates have here."), set[str]()
            self._calls[ours] = calls
            file = self._draft.place_of(macro).removeprefix("macros/") if is_own else f"{macro['package_name']}.sql"
            try:
                text = _in_tags(macro["macro_sql"], lambda tag: self._adapt_tag(tag, macro, calls, None))
                self._add(ours, f"macros/{file}", self._comment_above(macro) + text)
            except NotRenderable as fault:
                self._adapted[ours] = fault
        return ours

    def _add(self, name: str, file: str, text: str) -> None:
        with suppress(TemplateFault):
            self._templates.add_macros(text, name)
            self._adapted[name] = file, text

    def _comment_above(self, macro: Node) -> str:
        """The manifest has a macro without the comment that introduces it."""
        with suppress(OSError, UnicodeDecodeError):
            text = (self._manifest.package_folder(macro) / macro["original_file_path"]).read_text("utf-8-sig")
            above = text.partition(macro["macro_sql"])[0].rstrip()
            if above.endswith("#}") and macro["macro_sql"] in text:
                return above[above.rfind("{#") :] + "\n"
        return ""


def _in_tags(text: str, edit: Callable[[str], str]) -> str:
    return _TAG.sub(lambda found: found[0] if found[0].startswith("{#") else edit(found[0]), text)


def _key(node: Node) -> tuple[str | None, str, str | None]:
    is_latest = node.get("version") == node.get("latest_version")
    return node.get("source_name"), node["name"], None if is_latest else str(node["version"])


def _default(value: object) -> object:
    return value.get("default") if isinstance(value, dict) and "env" in value else value
