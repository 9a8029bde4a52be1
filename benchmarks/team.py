"""Times `validate` on 1,000 templated tables in 50 files, and `test` on 100 cases. Run: python -m benchmarks.team"""

import os
import sys
import tempfile
from pathlib import Path
from statistics import median

import yaml

from benchmarks.process import timed

_MACRO = "{% macro euros(column) %}round({{ column }} / 100, 2){% endmacro %}"
_MODEL = """{% set kinds = ['card', 'cash', 'coupon'] %}
with recent as (select * from {{ ref('PARENT') }} where year >= {{ var('first_year') | literal }} and id <> NUMBER)
select id, year, kind, sum(cents) as cents,
  {% for kind in kinds -%}
  sum(case when kind = {{ kind | literal }} then {{ euros('cents') }} else 0 end) as {{ kind }}_euros,
  {% endfor -%}
  count(*) as payments
from recent
group by id, year, kind
"""


def write_project(folder: Path) -> None:
    source = {"source": {"system": "files", "object": "payments"}, "strategy": "replace"}
    files: dict[str, object] = {
        "macros/euros.sql": _MACRO,
        "pipeline.yaml": {
            "defaults": {"templates": True},
            "vars": {"first_year": 2020},
            "include": ["models/*.yaml"],
            "systems": {"files": {"type": "csv", "path": "{object}.csv"}},
            "raw": {"tables": {"payments": source}},
        },
    }
    for area in range(50):
        names = [f"t{area}_{place}" for place in range(20)]
        tables = {name: {"logic": f"{name}.sql"} for name in names}
        files[f"models/area{area}.yaml"] = {f"area{area}": {"defaults": {"strategy": "replace"}, "tables": tables}}
        for place, (parent, name) in enumerate(zip(["payments", *names], names, strict=False)):
            files[f"models/{name}.sql"] = _MODEL.replace("PARENT", parent).replace("NUMBER", f"-{area * 20 + place}")
    for area in range(20):
        cases = [
            {
                "name": f"case {n}",
                "given": {
                    "payments": [{"id": 1, "year": year, "kind": "card", "cents": n * 100} for year in (2019, 2020)]
                },
                "expect": [{"year": 2020, "card_euros": n, "cash_euros": 0}],
            }
            for n in range(5)
        ]
        files[f"tests/area{area}.yaml"] = {"table": f"t{area}_0", "cases": cases}
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_project(folder := Path(scratch))
        environment = {**os.environ, "PIPETREE_CACHE_DIR": str(folder / "cache")}
        for command, repeats in (("validate", 1), ("validate", 3), ("test", 3)):
            line = [sys.executable, "-m", "pipetree_assets", command]
            runs = [timed(line, folder, environment, folder / "log", 120) for _ in range(repeats)]
            outcome = (folder / "log").read_text().splitlines()[-1]
            title = command if repeats > 1 else f"{command}, with an empty cache"
            print(f"{title}: {median(run.seconds for run in runs):.1f} s; {outcome}")


if __name__ == "__main__":
    main()
