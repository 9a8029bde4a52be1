"""Real PostgreSQL and MariaDB servers, each in a temporary folder and on a free port of 127.0.0.1."""

import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import duckdb
import psutil

from tests.support.servers import free_ports, serving
from tests.support.tls import write_certificate

PASSWORD = "s3cret/p@ss"
# Neither server runs as root.
_AS_NOBODY = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"] if os.geteuid() == 0 else []


class Server:
    """The database `shop`, which the user `loader` may read."""

    program: str | None

    def __init__(self, folder):
        self.folder, (self.port,), self._running = folder, free_ports(1), ExitStack()

    @classmethod
    @contextmanager
    def started(cls):
        with tempfile.TemporaryDirectory() as folder:
            os.chmod(folder, 0o777)
            server = cls(Path(folder))
            subprocess.run([*_AS_NOBODY, *server.install], check=True, capture_output=True, cwd=folder)
            try:
                server.start()
                server.set_up()
                yield server
            finally:
                server.kill()

    @property
    def url(self):
        return f"{self.scheme}://loader:s3cret%2Fp%40ss@127.0.0.1:{self.port}/shop"

    def is_query_asleep(self):
        return self.execute(self.asleep) != "0"

    def start(self):
        wait_until = self._running.enter_context(serving([*_AS_NOBODY, *self.serve], self.folder / "log"))
        wait_until(lambda: self._ask("select 1", None).returncode == 0)

    def kill(self):
        """PostgreSQL's processes each have a group of their own."""
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.cwd().startswith(str(self.folder)):
                    process.kill()
        self._running.close()

    def execute(self, sql, database="shop"):
        done = self._ask(sql, database)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @contextmanager
    def open_transaction(self, sql):
        """The statement has run, and is committed only at the end."""
        with subprocess.Popen(self.client("shop"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as client:
            print(f"begin; {sql}; select 'done';", file=client.stdin, flush=True)
            assert client.stdout.readline().strip() == "done"
            yield
            client.communicate("commit;\n")

    def _ask(self, sql, database):
        return subprocess.run(self.client(database), input=sql, capture_output=True, text=True)


class Postgres(Server):
    scheme = "postgresql"
    asleep = "select count(*) from pg_stat_activity where usename = 'loader' and wait_event = 'PgSleep'"
    program = max(glob.glob("/usr/lib/postgresql/*/bin/postgres"), default=None)

    @property
    def install(self):
        initdb = Path(self.program).with_name("initdb")
        signing_in = ["-U", "admin", "--auth-local=trust", "--auth-host=scram-sha-256"]
        return [initdb, "-D", "data", "-E", "UTF8", "--no-locale", "--no-sync", *signing_in]

    @property
    def serve(self):
        # A zone of its own shows whether the reader sets one.
        settings = ["-c", "fsync=off", "-c", "timezone=Asia/Tokyo", "-c", "max_wal_size=4GB"]
        return [self.program, "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", self.folder, *settings]

    def client(self, database):
        place = ["-h", str(self.folder), "-p", str(self.port), "-U", "admin", database or "postgres"]
        return [Path(self.program).with_name("psql"), "-XqAt", "-v", "ON_ERROR_STOP=1", *place]

    def set_up(self):
        self.execute(f"create database shop; create user loader password '{PASSWORD}' in role pg_read_all_data", None)


class LoggingPostgres(Postgres):
    """Its log can be captured. `loader` may replicate, and owns the database and the tables that `as_loader` makes."""

    # Settings of its own show whether the reader sets them.
    output_settings = ("datestyle=German", "intervalstyle=sql_standard", "extra_float_digits=-3")

    @property
    def serve(self):
        settings = ["wal_level=logical", "max_replication_slots=50", "track_commit_timestamp=on", *self.output_settings]
        return [*super().serve, *(part for setting in settings for part in ("-c", setting))]

    def set_up(self):
        super().set_up()
        self.execute("alter role loader replication; alter database shop owner to loader")

    def reset(self):
        self.execute(r"""
            select pg_drop_replication_slot(slot_name) from pg_replication_slots where not temporary;
            select 'drop publication ' || pubname from pg_publication \gexec
            set client_min_messages = warning; drop schema public cascade; create schema public authorization loader
        """)

    def as_loader(self, sql):
        return self.execute(f"set role loader; {sql}")


class MariaDb(Server):
    scheme = "mysql"
    asleep = "select count(*) from information_schema.processlist where user = 'loader' and state = 'User sleep'"
    program = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")

    @property
    def _settings(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=8M", "--skip-name-resolve"]

    @property
    def install(self):
        return ["mariadb-install-db", *self._settings, "--auth-root-authentication-method=normal", "--skip-test-db"]

    @property
    def serve(self):
        place = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        tls = [f"--ssl-cert={self.certificate}", f"--ssl-key={self.folder}/key.pem"]
        return [self.program, *self._settings, *place, *tls, "--default-time-zone=+09:00"]

    @cached_property
    def certificate(self):
        return write_certificate(self.folder)[0]

    def client(self, database):
        place = [f"--socket={self.folder}/socket", "-uroot", *filter(None, [database])]
        return ["mariadb", "--no-defaults", "-NBn", "--default-character-set=utf8mb4", *place]

    def set_up(self):
        grant = f"grant select on shop.* to loader@'127.0.0.1' identified by '{PASSWORD}'"
        self.execute(f"create database shop character set utf8mb4; {grant}", None)


class Sqlite:
    """The file `shop.db` beside a pipeline file, with a server's methods."""

    url = "sqlite:///shop.db"

    def __init__(self, folder):
        self._file = folder / "shop.db"

    def execute(self, sql):
        with closing(sqlite3.connect(self._file)) as connection:
            connection.executescript(sql)


class DuckDb:
    """The file `shop.duckdb` beside a pipeline file, with a server's methods."""

    url = "duckdb:///shop.duckdb"

    def __init__(self, folder):
        self.file = folder / "shop.duckdb"

    def execute(self, sql):
        with duckdb.connect(self.file) as connection:
            connection.execute(sql)


def declare(project, database, **tables):
    """Each table is the keys of its `source`, beside its other keys. It is an scd2 table by `id` by default."""

    def declared(object, incremental=None, capture=None, **keys):
        source = {"system": "db", "object": object, "incremental": incremental, "capture": capture}
        return {"source": source, "strategy": "scd2", "business_key": ["id"]} | keys

    lake = {"tables": {name: declared(**table) for name, table in tables.items()}}
    project.pipeline({"systems": {"db": {"type": "sql", "url": database.url}}, "lake": lake})
