"""The tables and the chart of docs/performance.md."""

from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path

from benchmarks.cases import OURS, TARGETS, US, Case, Target
from benchmarks.results import Result, Results

_BEGIN, _END = "<!-- results: begin -->", "<!-- results: end -->"
_LINE, _BAR_LEFT, _BAR_WIDTH = 20, 170, 480
_OLDER = " †"
# For each quantity of a target: the attribute of a result, and its unit.
_QUANTITIES = {"time": ("seconds", "s"), "memory": ("gigabytes", "GB"), "written": ("megabytes_written", "MB written")}


def write_page(template: Path, page: Path, cases: Mapping[str, Case], results: Results) -> str:
    """Writes `template` to `page` with new text between its markers, and the chart beside it.

    Gives what the page leaves out: each contender's range, memory and bytes written, and the targets.
    """
    head, begun, rest = template.read_text(encoding="utf-8").partition(_BEGIN)
    _, ended, tail = rest.partition(_END)
    if not (begun and ended):
        raise SystemExit(f"{template} needs the lines {_BEGIN} and {_END}, between which the results go.")
    targets = _table("Case | Target | Measured | Verdict | Repeats", (_judge(t, cases, results) for t in TARGETS))
    figures = _table("Case | Contender | Time | Range | Peak memory | Written | Repeats", _figures(cases, results))
    chart = page.with_suffix(".svg")
    chart.write_text(_chart(cases, results), encoding="utf-8")
    summary = _table("Case | Time | Memory | Others", _summary(cases, results))
    parts = [f"![The time of each contender in each case]({chart.name})", summary, _circumstances(results)]
    page.write_text(head + "\n\n".join([_BEGIN, *parts, _END]) + tail, encoding="utf-8")
    return f"{figures}\n\n{targets}"


def _table(header: str, rows: Iterable[list[str]]) -> str:
    rule = "|---" * len(header.split("|")) + "|"
    return "\n".join([f"| {header} |", rule, *(f"| {' | '.join(row)} |" for row in rows)])


def _judge(target: Target, cases: Mapping[str, Case], results: Results) -> list[str]:
    attribute, unit = _QUANTITIES[target.quantity]
    keys = [(target.case, contender) for contender in [target.contender, *target.rivals]]
    wanted = f"{target.limit:.3g} {unit}"
    if target.rivals:
        rival = target.rivals[0] if len(target.rivals) == 1 else "the fastest peer"
        wanted, unit = f"{target.limit:.3g} × {rival}'s {target.quantity}", "×"
    elif target.other_case:
        keys.append((target.other_case, target.contender))
        wanted, unit = f'{target.limit:.3g} × our {target.quantity} in "{cases[target.other_case].title}"', "×"
    row = [cases[target.case].title + ("" if target.contender == US else ", with deletion vectors"), wanted]
    if any(key not in results for key in keys):
        return [*row, "", "not measured", ""]
    ours = results[keys[0]]
    finished = [key for key in keys[1:] if not results[key].failure]
    if ours.failure or (keys[1:] and not finished):
        return [*row, "a run failed", "**MISSED**" if ours.failure else "undecided", ""]
    if any(getattr(results[key], attribute) is None for key in [keys[0], *finished]):
        return [*row, "", "not measured", ""]
    best = sorted(finished, key=lambda key: getattr(results[key], attribute))[:1]
    others = [results[key] for key in best]
    if target.other_case and others[0].day != ours.day:
        # The code may have changed in between.
        return [*row, "measured on different days", "undecided", ""]
    value = getattr(ours, attribute) / (getattr(others[0], attribute) if others else 1)
    # A run that was stopped bounds the value from one side only.
    at_least, at_most = ours.stopped, any(other.stopped for other in others)
    if value <= target.limit:
        verdict = "undecided" if at_least else "met"
    else:
        verdict = "undecided" if at_most else "**MISSED**"
    measured = "" if at_least and at_most else f"{'over ' * at_least}{'under ' * at_most}{value:.3g} {unit}"
    measured += f" ({best[0][1]})" if len(target.rivals) > 1 else ""
    measured += _age(results, ours, *others)
    return [*row, measured, verdict, " and ".join(str(len(result.runs)) for result in [ours, *others])]


def _age(results: Results, *shown: Result) -> str:
    """The sign for a figure that rests on a measurement from before the latest day."""
    latest = max(result.day for result in results.values())
    return _OLDER if any(result.day < latest for result in shown) else ""


def _measured(name: str, case: Case, results: Results) -> dict[str, Result]:
    return {contender: results[name, contender] for contender in case.contenders if (name, contender) in results}


def _time(result: Result) -> str:
    return f"{'over ' * result.stopped}{result.seconds:.1f} s"


def _summary(cases: Mapping[str, Case], results: Results) -> Iterator[list[str]]:
    """One row for each case. Its first contender is always ours."""
    for name, case in cases.items():
        times = {
            contender: ("failed" if result.failure else _time(result)) + _age(results, result)
            for contender, result in _measured(name, case, results).items()
        }
        if (ours := results.get((name, case.contenders[0]))) is None:
            continue
        title = case.title + ("" if case.contenders[0] == US else ", with deletion vectors")
        memory = "" if ours.failure else f"{ours.gigabytes:.1f} GB"
        own_time = times.pop(case.contenders[0])
        yield [title, own_time, memory, ", ".join(f"{contender} {time}" for contender, time in times.items())]


def _figures(cases: Mapping[str, Case], results: Results) -> Iterator[list[str]]:
    for name, case in cases.items():
        for place, (contender, result) in enumerate(_measured(name, case, results).items()):
            row = ["" if place else case.title, contender + _age(results, result)]
            if result.failure:
                yield [*row, f"failed: {result.failure}", "", "", "", ""]
                continue
            times = [run.seconds for run in result.runs]
            spread = f"{min(times):.1f} to {max(times):.1f} s" if len(times) > 1 else ""
            written = result.megabytes_written
            size = "" if written is None else f"{written:,.{2 if written < 10 else 0}f} MB"
            yield [*row, _time(result), spread, f"{result.gigabytes:.2f} GB", size, str(len(times))]


def _circumstances(results: Results) -> str:
    versions: dict[tuple[str, str], set[str]] = {}
    for (_, contender), result in results.items():
        lead = f"{_OLDER.strip()} Older figures, measured" if _age(results, result) else "Measured"
        circumstances = (result.day, f"{lead} on {result.day} with {result.machine}")
        versions.setdefault(circumstances, set()).add(f"{contender} {result.version}")
    return "\n\n".join(
        f"{sentence}. Versions: {', '.join(sorted(names))}."
        for (_, sentence), names in sorted(versions.items(), reverse=True)
    )


def _chart(cases: Mapping[str, Case], results: Results) -> str:
    """A group of bars for each case with peers, scaled to its slowest contender."""
    shapes, y = [], 0
    for name, case in cases.items():
        bars = {contender: result for contender, result in _measured(name, case, results).items() if not result.failure}
        if len(bars) < 2:
            continue
        y += _LINE + 10
        shapes.append(f'<text x="10" y="{y}" font-weight="bold">{escape(case.title)}</text>')
        slowest = max(result.seconds for result in bars.values())
        for contender, result in sorted(bars.items(), key=lambda bar: bar[1].seconds):
            y += _LINE
            width = round(_BAR_WIDTH * result.seconds / slowest)
            colour = "#1f6feb" if contender in OURS else "#afb8c1"
            shapes += [
                f'<text x="{_BAR_LEFT - 8}" y="{y}" text-anchor="end">{contender}</text>',
                f'<rect x="{_BAR_LEFT}" y="{y - 12}" width="{width}" height="15" fill="{colour}"/>',
                f'<text x="{_BAR_LEFT + width + 6}" y="{y}">{_time(result)}{_age(results, result)}</text>',
            ]
    size = f'width="{_BAR_LEFT + _BAR_WIDTH + 100}" height="{y + _LINE}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="#1f2328">'
    return "\n".join([opening, f'<rect {size} fill="#fff"/>', *shapes, "</svg>\n"])
