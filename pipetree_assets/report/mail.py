"""What messages say, and sending one as an e-mail through Azure Communication Services."""

import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from html import escape
from typing import Any

from pipetree_assets.config.notifications import Email
from pipetree_assets.graph.dependencies import Graph
from pipetree_assets.graph.walking import reachable
from pipetree_assets.report.deadline import trouble_with
from pipetree_assets.report.digest import one_line, printable, shorten
from pipetree_assets.results import FAILED, UPSTREAM_FAILED, RunDigest

_MAX_MESSAGE = 500
_MAX_BLOCKED = 100


@dataclass(frozen=True)
class Mail:
    subject: str
    text: str
    html: str


@dataclass(frozen=True)
class _Section:
    heading: str
    lines: list[str]
    # Shown as it is, line breaks and all.
    quoted: str = ""


def run_mail(
    digest: RunDigest, graph: Graph, selection: str, run_error: str | None = None, recovered: Sequence[str] = ()
) -> Mail:
    """`selection` says in words what was run; `run_error` is why the run died, if it did."""
    results = [digest.results[fqn] for fqn in sorted(digest.results)]
    failed = [result for result in results if result.status == FAILED]
    blocked = {result.table_fqn for result in results if result.status == UPSTREAM_FAILED}
    succeeded = sum(result.has_succeeded for result in results)
    counts = f"{len(failed)} failed, {len(blocked)} blocked, {succeeded} succeeded"
    tables = {
        "FAILED": [*(result.table_fqn for result in failed), *digest.unpublished],
        "WARNED": [result.table_fqn for result in results if result.has_warning],
        "RECOVERED": recovered,
    }
    outcome = next((word for word, names in tables.items() if names), "FAILED")
    subject, names = f"Run {digest.execution_id} {outcome if run_error is None else 'DIED'}: {counts}", tables[outcome]
    sections = [_Section("Run", [f"Pipeline: {graph.pipeline.path.name}", f"Selection: {selection}", counts])]
    if run_error is not None:
        sections.append(_Section("The run died before it could finish", [], shorten(run_error, _MAX_MESSAGE)))
    for result in failed:
        lines = [f"Error: {result.error_type}", f"Attempts: {result.attempts}"]
        if below := sorted(reachable([result.table_fqn], graph.awaited_by, within=blocked) & blocked):
            rest = f" and {len(below) - _MAX_BLOCKED} more" if len(below) > _MAX_BLOCKED else ""
            lines.append(f"Blocked: {', '.join(below[:_MAX_BLOCKED])}{rest}")
        sections.append(
            _Section(f"{result.table_fqn} failed", lines, shorten(result.error_message or "", _MAX_MESSAGE))
        )
    if digest.publishing_error:
        sections.append(_Section("Nothing was published", [], shorten(digest.publishing_error, _MAX_MESSAGE)))
    for target in digest.failed_targets:
        quoted = shorten(target.error_message or "", _MAX_MESSAGE)
        sections.append(_Section(f"The target {target.system} failed", [f"Error: {target.error_type}"], quoted))
    if recovered:
        sections.append(_Section("Recovered", [f"{fqn} failed last time, and has succeeded" for fqn in recovered]))
    if notes := [f"{result.table_fqn}: {note}" for result in results for note in result.notes]:
        sections.append(_Section("Notes", notes))
    return _compose(f"{subject} ({_first_names(names)})" if names else subject, sections)


def freshness_mail(ages: Mapping[str, tuple[str, str]]) -> Mail:
    """Takes the status and the message of each table whose status has changed."""
    stale = [fqn for fqn, (status, _) in ages.items() if status != "fresh"]
    subject = f"Stale: {_first_names(stale)}" if stale else f"Fresh again: {_first_names(list(ages))}"
    return _compose(subject, [_Section("Freshness", [f"{fqn}: {message}" for fqn, (_, message) in ages.items()])])


def watch_mail(file: str, trouble: str, cause: str) -> Mail:
    """Tells of a failure of `--watch` that is no table's."""
    return _compose(f"Watching {file}: {trouble}", [_Section(trouble, [], shorten(cause, _MAX_MESSAGE))])


def late_run_mail(tag: str, tick: datetime, missing: list[str], runs_under_way: list[str]) -> Mail:
    """Tells that a tag's sensor still waits at the next tick, for sources or for other runs of its tables."""
    when = f"{tick:%Y-%m-%d %H:%M %Z}".strip()
    due = f"The tables tagged {tag} were due at {when}. The next run is due now,"
    if missing:
        reason, cause = f"{len(missing)} source(s) missing", f"{due} and their sources are still not new."
        listed = _Section("Sources that have not changed", missing)
    else:
        reason, cause = "another run has not ended", f"{due} and another run of those tables has not ended."
        listed = _Section("Terminate these in Dagster if they are dead", runs_under_way)
    return _compose(f"Run for tag {tag} of {when} did not start: {reason}", [_Section("Run", [cause]), listed])


def _first_names(names: Sequence[str]) -> str:
    return ", ".join([*names[:3], *["..."] * (len(names) > 3)])


def _compose(subject: str, sections: list[_Section]) -> Mail:
    text, html = [], []
    for section in sections:
        lines, quoted = [one_line(line) for line in section.lines], printable(section.quoted)
        indented = [f"  {line}" for line in lines] + [f"  > {line}" for line in quoted.splitlines()]
        text.append("\n".join([one_line(section.heading), *indented]))
        html.append(f"<h3>{escape(one_line(section.heading))}</h3><p>{'<br>'.join(map(escape, lines))}</p>")
        if quoted:
            html.append(f'<pre style="white-space:pre-wrap">{escape(quoted)}</pre>')
    return Mail(f"[pipetree] {one_line(subject)}", "\n\n".join(text), f"<html><body>{''.join(html)}</body></html>")


def send_mail(
    mail: Mail, email: Email, *, resolve: Callable[[Any], Any], credential: Callable[[], Any], key: str
) -> str | None:
    """Returns the warning to log if there was trouble.

    The same `key` gives the same operation id, by which the service knows a mail that it has been sent before.
    """
    secrets: list[str] = []

    def look_up(value: Any) -> list[str]:
        if isinstance(value, list):
            return [text for item in value for text in look_up(item)]
        texts = [text.strip() for text in re.split("[,;]", str(resolve(value))) if text.strip()]
        if isinstance(value, dict) and "secret" in value:
            secrets.extend(texts)
        return texts

    def send() -> None:
        from pipetree_assets.report.mail_service import submit

        settings = {name: look_up(getattr(email, name)) for name in ("endpoint", "sender", "to")}
        if empty := [name for name, texts in settings.items() if not texts]:
            raise ValueError(f"`notifications.email.{empty[0]}` is empty")
        message = {
            "senderAddress": settings["sender"][0],
            "recipients": {"to": [{"address": address} for address in dict.fromkeys(settings["to"])]},
            "content": {"subject": mail.subject, "plainText": mail.text, "html": mail.html},
        }
        operation_id = str(uuid.uuid5(uuid.NAMESPACE_URL, f"pipetree-assets:{key}"))
        submit(settings["endpoint"][0], credential(), message, operation_id)

    if (trouble := trouble_with(send)) is None:
        return None
    for secret in secrets:
        host = re.sub(r"^\w+://|(:\d+)?(/.*)?$", "", secret)
        trouble = re.sub(re.escape(host or secret), "***", trouble, flags=re.IGNORECASE)
    return f"The failure e-mail may not have been sent: {shorten(one_line(trouble), _MAX_MESSAGE)}"
