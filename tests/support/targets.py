"""Real targets of `publish_to`, read as their users would read them."""

import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager
from itertools import count

import duckdb
import psycopg2

import pipetree_assets

_numbers = count()


class PostgresReader:
    """A new database of the server, which `loader` owns."""

    def __init__(self, server):
        self._server, self._name = server, f"target_{next(_numbers)}"
        server.execute(f"create database {self._name} owner loader", None)
        self.url, self.port = server.url.removesuffix("shop") + self._name, server.port

    def connect(self):
        connection = psycopg2.connect(host=self._server.folder, port=self._server.port, user="admin", dbname=self._name)
        connection.autocommit = True
        return connection

    def sql(self, statement, role="loader"):
        with closing(self.connect()) as connection, connection.cursor() as cursor:
            cursor.execute(f"set role {role}; {statement}")
            return cursor.fetchall() if cursor.description else None


class DuckDbReader:
    # The file has the name of the tests' schema, which makes that name ambiguous.
    url = "duckdb:///out/lake.duckdb"

    def __init__(self, folder):
        self.file = folder / "out/lake.duckdb"

    def sql(self, statement):
        self.file.parent.mkdir(exist_ok=True)
        with duckdb.connect() as connection:
            connection.execute(f"attach '{self.file}' as other; use other")
            if (result := connection.sql(statement)) is None:
                return None
            rows = result.to_arrow_table()
            return list(zip(*(column.to_pylist() for column in rows.columns), strict=True))

    @contextmanager
    def held_open(self):
        """Another process reads the file."""
        code = f"import duckdb; c = duckdb.connect({str(self.file)!r}, read_only=True); print(flush=True); input()"
        with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            reader.stdout.readline()
            yield
            reader.communicate(b"\n")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def columns_of(target, fqn):
    """Gives each column's type by its name, without our hash. A table that is not there has none."""
    schema, name = fqn.split(".")
    where = f"table_schema = '{schema}' and table_name = '{name}' and column_name <> '_pipetree_row'"
    return dict(target.sql(f"select column_name, data_type from information_schema.columns where {where}"))


def assert_published(project, target, *names):
    """The target's copies have the columns and rows that a query of the published state gives."""
    for fqn in names:
        published = pipetree_assets.query(f"select * from `{fqn.replace('.', '`.`')}`", project.config)
        assert columns_of(target, fqn).keys() == set(published.column_names), fqn
        columns, table = ", ".join(map(quoted, published.column_names)), ".".join(map(quoted, fqn.split(".")))
        expected = zip(*(column.to_pylist() for column in published.columns), strict=True)
        assert Counter(target.sql(f"select {columns} from {table}")) == Counter(expected), fqn


def declare(project, target, **tables):
    """Like `project.tables`, with `publish_to: [bi]` as the layer's default."""
    declared = {
        name: table if "logic" in table else {"source": {"system": "files", "object": name}, **table}
        for name, table in tables.items()
    }
    systems = {"files": {"type": "parquet", "path": "data/{object}.parquet"}, "bi": {"type": "sql", "url": target.url}}
    project.pipeline({"systems": systems, "lake": {"defaults": {"publish_to": ["bi"]}, "tables": declared}})


def send(project, **options):
    """A run that must succeed. Gives what it says of the target."""
    digest = project.run(**options)
    assert digest.succeeded, [each.error_message for each in [*digest.results.values(), *digest.targets.values()]]
    return digest.targets["bi"]
