"""Variables, and SQL files as Jinja."""

import random

import dagster as dg
import pytest

from pipetree_assets import ConfigError, UsageError, build_definitions
from pipetree_assets.graph.dependencies import load_graph
from tests.support.code_location import QUIET


def declare(project, variables="{}", **files):
    tables = {name: f"{{logic: {name}.sql, strategy: replace}}" for name in files}
    listed = ", ".join(f"{name}: {keys}" for name, keys in tables.items())
    project.pipeline(f"defaults: {{templates: true}}\nvars: {variables}\nlake: {{tables: {{{listed}}}}}")
    for name, text in files.items():
        project.write(f"{name}.sql", text)


def rendered(project, *arguments):
    result = project.invoke("show", "t", "--logic", *arguments)
    return result.output.strip()


def test_parents_and_versions_come_from_the_rendered_text(project):
    project.write("macros/a.sql", "{% macro doubled(x) %}{{ times(x, 2) }}{% endmacro %}")
    project.write("macros/more/b.sql", "{% macro times(x, n) %}({{ x }} * {{ n }}){% endmacro %}")
    child = "select {{ doubled('n') }} as n from {{ ref(var('parent')) }} -- not {{ ref('b') }}"
    declare(project, "{parent: a, unused: 1}", a="select 1 as n", b="select 5 as n", t=child)

    project.build()
    assert (project.rows("lake.t", "n"), load_graph(project.config).parents["lake.t"]) == ([(2,)], ["lake.a"])
    project.write("t.sql", "{# Why #}" + child)
    assert project.build(vars={"unused": 2})["lake.t"].up_to_date
    results = project.build(vars={"parent": "b"})
    assert (project.rows("lake.t", "n"), results["lake.a"].up_to_date) == ([(10,)], True)


def test_a_macro_returns_a_value_and_source_names_a_table(project):
    first_even = "{% for n in numbers %}{% if n is even %}{{ return([n, n]) }}{% endif %}{% endfor %}none"
    project.write("macros/a.sql", "{% macro first_even(numbers) %}" + first_even + "{% endmacro %}")
    text = "select {{ first_even([1, 4, 6]) | sum }}, '{{ first_even([1]) }}' from {{ source('shop', 'a') }}"
    declare(project, a="select 1 as n", t=text)

    assert rendered(project) == "select 8, 'none' from lake.a"


def test_the_cache_of_a_large_project_is_never_stale(project, monkeypatch, tmp_path):
    def text_and_parents(**variables):
        graph = load_graph(project.config, variables)
        return graph.logic["lake.t"].text, graph.parents["lake.t"]

    monkeypatch.setenv("PIPETREE_CACHE_DIR", str(tmp_path / "cache"))
    project.write("macros/m.sql", "{% macro value() %}1{% endmacro %}")
    template, others = "select {{ value() }} from {{ ref(var('p')) }}", {f"p{n}": f"select {n}" for n in range(60)}
    declare(project, "{p: {env: PARENT, default: p0}}", t=template, **others)
    assert text_and_parents() == ("select 1 from lake.p0", ["lake.p0"])
    with monkeypatch.context() as patch:
        patch.delattr("pipetree_assets.graph.logic_files._parse")
        patch.delattr("pipetree_assets.graph.templates.Templates._compile")
        assert text_and_parents() == ("select 1 from lake.p0", ["lake.p0"])

    assert text_and_parents(p="p1") == ("select 1 from lake.p1", ["lake.p1"])
    with pytest.raises(ConfigError, match=r"t\.sql:1.*no table is named `q`"):
        text_and_parents(p="q")
    monkeypatch.setenv("PARENT", "p2")
    project.write("macros/m.sql", "{% macro value() %}(select 2 from p3){% endmacro %}")
    assert text_and_parents() == ("select (select 2 from p3) from lake.p2", ["lake.p2", "lake.p3"])
    project.write("t.sql", "select * from {{ ref('p4') }}")
    assert text_and_parents() == ("select * from lake.p4", ["lake.p4"])

    (file,) = (tmp_path / "cache").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert text_and_parents() == ("select * from lake.p4", ["lake.p4"])
    monkeypatch.setenv("PIPETREE_CACHE_DIR", str(project.config / "not a folder"))
    assert text_and_parents() == ("select * from lake.p4", ["lake.p4"])


def test_any_text_stays_text_as_a_literal(project):
    draw, pieces = random.Random(1), ["'", '"', "\\", "--", ";", "{{", "}}", "${x}", "\n", "/*", "`", "é", "%", " "]
    texts = ["".join(draw.choices(pieces, k=6)) for _ in range(40)]
    declare(project, t="select explode(array({{ var('texts') | literal }})) as v, 1-{{ -1 | literal }} as two")
    project.build(vars={"texts": texts})
    assert project.rows("lake.t", "v", "two") == sorted((text, 2) for text in texts)


@pytest.mark.parametrize(
    ("declared", "given", "expected"),
    [
        ("{v: 007}", None, "select '007'"),
        ("{v: 1.10}", None, "select 1.10"),
        ("{v: north}", "12", "select '12'"),
        ("{v: 5}", "6", "select 6"),
        ("{v: true}", "FALSE", "select false"),
        ("{v: [a]}", "[b, 'c,d', 3]", "select 'b', 'c,d', 3"),
        ("{v: {env: CHOSEN, default: 1}}", None, "select 2"),
        ("{v: {env: CHOSEN, default: 1}}", "3", "select 3"),
        ("{}", "a=b", "select 'a=b'"),
        ("{v: 5}", "1,5", "the variable `v` is a number, not `1,5`"),
        ("{v: true}", "0", "the variable `v` is `true` or `false`, not `0`"),
        ("{v: true}", "no", "could be text or a boolean"),
        ("{v: }", None, "the variable `v` has no value"),
    ],
)
def test_a_value_from_the_command_line_takes_the_type_of_the_declared_one(
    project, monkeypatch, declared, given, expected
):
    monkeypatch.setenv("CHOSEN", "2")
    declare(project, declared, t="select {{ var('v') | literal }}")
    assert expected in rendered(project, *(["--var", f"v={given}"] if given else []))


def test_a_misspelt_variable_is_refused(project):
    declare(project, t="select {{ var('limit', 3) }} as n")
    assert rendered(project) == "select 3 as n"
    with pytest.raises(UsageError, match="Did you mean `limit`"):
        project.run(vars={"limt": 4})


def test_python_logic_and_a_dagster_run_get_variables(project):
    project.write("t.py", "names = [var for var in 'ab']\nresult = spark.range(var('count'))")
    project.write("u.sql", "select * from {{ ref(var('parent', 't')) }}")
    project.write("v.sql", "select 1 as id")
    project.pipeline("""
defaults: {templates: true}
vars: {count: 1, other: 1}
lake: {defaults: {strategy: replace}, tables: {t: {logic: t.py}, u: {logic: u.sql}, v: {logic: v.sql}}}
""")
    versions = [
        load_graph(project.config, given).code_version("lake.t")
        for given in ({}, {"other": 2, "count": 1}, {"count": "1"})
    ]
    assert versions[0] == versions[1] != versions[2]

    job = build_definitions(project.config, vars={"count": 2}).resolve_job_def("all_tables")
    for given, rows in [({}, 2), ({"count": 3}, 3)]:
        job.execute_in_process(QUIET | {"resources": {"pipetree_run": {"config": {"vars": given}}}})
        assert len(project.rows("lake.u")) == rows
    with pytest.raises(dg.DagsterError) as error:
        job.execute_in_process(QUIET | {"resources": {"pipetree_run": {"config": {"vars": {"parent": "v"}}}}})
    assert "other parents" in str(error.value.__cause__)


LONG_LOOP = "{% for n in range(9) %}\n  {{ n }},\n{% endfor %}"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("select\n{% if x %}", 2, "does not parse"),
        ("select 1\nfrom {{ ref('tt') }}", 2, "no table is named `tt`. Did you mean `t`?"),
        ("\n\n{{ config(materialized='table') }}", 3, "`config` is dbt's own"),
        ("select\n{{ return(1) }}", 2, "only for a macro"),
        ("select\n{{ broken() }}", 2, "macros/m.sql:2)"),
        ("select\n{{ nothing }}", 2, "`nothing` is not defined"),
        (f"select {LONG_LOOP}\n1 as a\nfrom ‘x’", 5, "curly quote"),
        ("{#\n\n\n#}{% if true -%}\n\nselect 1;\n{%- endif %}\ndrop table x; select 1", 8, "is not allowed"),
        ("{{ ''.__class__.__mro__ }}", 1, "SecurityError"),
        ("{% include '../pipeline.yaml' %}", 1, "reads no other file"),
        ("{% set l = [1] %}\n{% for x in l %}{% do l.append(x) %}{% endfor %}", 2, "loop go on for ever"),
        ("{% set r = range(99999) %}{% for a in r %}{% for b in r if 0 %}{% endfor %}{% endfor %}", 1, "for ever"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", 1, "calls itself"),
        ("{{ 9 ** (9 ** 9) }}", 1, "past the limit"),
        ("{{ 'a' * 10 ** 12 }}", 1, "past the limit"),
        ("select {{ 'a' | center(50000000) | length }}", 1, "past the limit"),
        ("select {{ 'a'.ljust(10 ** 12) | length }}", 1, "past the limit"),
        ("select {{ ('a' * 9999) | replace('a', 'b' * 9999) | length }}", 1, "past the limit"),
        ("select {{ range(9999) | map('string') | join('b' * 9999) | length }}", 1, "past the limit"),
        ("select {{ (['a' * 9999] * 9999) | string | length }}", 1, "past the limit"),
        ("select {{ ('%50000000d' % 1)[:1] }}", 1, "past the limit"),
        ("{% set s = 'a' * 9000000 %}select {{ (s ~ s)[:1] }}", 1, "past the limit"),
        ("{% set n = namespace(s='a') %}{% for _ in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}", 1, "the limit"),
    ],
)
def test_a_fault_is_reported_at_the_templates_line(project, text, line, cause):
    project.write("macros/m.sql", "{% macro broken() %}\n{{ 1 / 0 }}{% endmacro %}")
    declare(project, t=text)
    with pytest.raises(ConfigError) as error:
        load_graph(project.config)
    assert f"t.sql:{line}: lake.tables.t.logic: " in str(error.value) and cause in str(error.value)


def test_two_macros_cannot_have_one_name(project):
    for file in "ab":
        project.write(f"macros/{file}.sql", "{% macro m() %}1{% endmacro %}")
    declare(project, t="select {{ m() }}")
    assert "macros/b.sql:1: the macro `m` is already defined at" in rendered(project)
