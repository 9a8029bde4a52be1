"""Gives the SQL file for a model, a snapshot or a test: its own text if that will do, and else a translation."""

from dataclasses import dataclass, field

from pipetree_assets.commands.converting.draft import DraftProject, DraftTable
from pipetree_assets.commands.converting.manifest import Node, label, parents_of
from pipetree_assets.commands.converting.null_order import with_null_order
from pipetree_assets.commands.converting.own_text import NotRenderable, OwnTexts
from pipetree_assets.commands.converting.report import Topic
from pipetree_assets.commands.converting.sources import is_external
from pipetree_assets.commands.converting.sql.translation import Translation, Untranslatable, translate
from pipetree_assets.commands.converting.variables import jinja_behind, report_frozen, secrets_in


@dataclass(frozen=True)
class QueryFile:
    text: str
    translation: Translation
    is_own_text: bool
    variables: set[str] = field(default_factory=set)


class Queries:
    def __init__(self, draft: DraftProject) -> None:
        self._draft, self.own_texts = draft, OwnTexts(draft)

    def translate(self, node: Node, compiled: str) -> Translation:
        """Raises `Untranslatable`."""
        draft = self._draft
        if secrets := secrets_in(jinja_behind(draft.manifest, node)):
            raise Untranslatable(f"its SQL may hold the secret `{secrets[0]}`, which must not be written to a file")
        if missing := [parent for parent in draft.parents_of(node) if not parent.is_declared]:
            raise Untranslatable(f"it reads {label(missing[0].node)}, which was not carried over")
        for source in filter(None, map(draft.manifest.section("sources").get, parents_of(node))):
            if is_external(source):
                compiled = compiled.replace(source["relation_name"], f'"{source["schema"]}"."{source["identifier"]}"')
        return translate(compiled, draft.manifest.adapter, draft.find)

    def file_for(
        self, node: Node, translation: Translation, own: str | None, this: DraftTable | None = None
    ) -> QueryFile:
        """`own` is the node's Jinja, if it has some that is worth keeping. The report gets what there is to say."""
        report = self._draft.report
        for doubt in translation.doubts:
            report.add(Topic.CHECK, label(node), f"{doubt}.")
        if own is not None:
            try:
                text, rendered = self.own_texts.adapt(node, with_null_order(own, self._draft.manifest.adapter), this)
                if translation.means_the_same_as(rendered.text):
                    self.own_texts.keep(node)
                    return QueryFile(text, translation, is_own_text=True, variables=rendered.variables)
                report.add(Topic.TRANSLATED, label(node), "Its own text is not Spark SQL of the same meaning.")
            except NotRenderable as fault:
                report.add(Topic.TRANSLATED, label(node), str(fault))
        report_frozen(self._draft, node)
        return QueryFile(translation.template(), translation, is_own_text=False)
