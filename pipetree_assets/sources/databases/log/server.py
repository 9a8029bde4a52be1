"""The connection over which a slot and its publication are made, read and released."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from pipetree_assets.errors import SourceError, missing_extra
from pipetree_assets.sources.databases.postgres import SETTINGS, Postgres
from pipetree_assets.table.state.model import new_token

# We queue for a lock no longer than this, since others may queue behind us.
_LOCK_SECONDS = 60
_OWN_SETTINGS = ("statement_timeout = 0", "idle_in_transaction_session_timeout = 0", "standard_conforming_strings = on")
_NO_RIGHT, _LOCK_TIMEOUT, _IN_USE = "42501", "55P03", "55006"
_PEEK = "pg_logical_slot_peek_binary_changes(%s, %s, %s, 'proto_version', '1', 'publication_names', %s)"
_ORIGIN = """
    SELECT concat_ws(' ', system_identifier, left(pg_walfile_name(pg_current_wal_lsn()), 8),
        (SELECT oid FROM pg_database WHERE datname = current_database()),
        (SELECT oid FROM pg_publication WHERE pubname = %s))
    FROM pg_control_system()
"""
_SLOT = """
    SELECT confirmed_flush_lsn - '0/0', pg_current_wal_lsn() - restart_lsn, wal_status = 'lost'
    FROM pg_replication_slots WHERE slot_name = %s AND database = current_database()
"""
# Binary COPY puts a header before its first row, and the number of fields and the length before each.
_COPY_HEADER, _ROW_HEADER = 19, 6


class NoRight(SourceError):
    """The user may not do that."""


@dataclass(frozen=True)
class ReplicationSlot:
    # It will not deliver the commits before this position again.
    confirmed: int
    # How much of the log the server keeps for it.
    held_bytes: int
    is_lost: bool


class LogServer:
    def __init__(self, database: Postgres, slot: str) -> None:
        self.database, self.slot_name = database, slot

    @contextmanager
    def connected(self) -> Iterator[None]:
        with self._connection() as self._cursor:
            yield

    @contextmanager
    def _connection(self, **options: str) -> Iterator[Any]:
        try:
            import psycopg2
        except ImportError:
            raise missing_extra("postgres", "Reading PostgreSQL's log") from None
        with self._our_errors(), closing(psycopg2.connect(self.database.address, **options)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            settings = [*SETTINGS, *_OWN_SETTINGS, f"lock_timeout = '{_LOCK_SECONDS}s'"]
            cursor.execute("; ".join(f"SET {setting}" for setting in settings))
            yield cursor

    @contextmanager
    def _our_errors(self) -> Iterator[None]:
        import psycopg2

        try:
            yield
        except psycopg2.Error as error:
            text = str(error).partition("\nLINE ")[0].strip()
            if error.pgcode == _NO_RIGHT:
                raise NoRight(text) from None
            if error.pgcode == _LOCK_TIMEOUT:
                text = f"another transaction stayed open for {_LOCK_SECONDS} s. Run again when it has ended ({text})"
            # A killed run's process on the server may hold the slot for another moment.
            passes = error.pgcode == _IN_USE or bool(error.cursor and error.cursor.connection.closed)
            raise self.database.failure(text, is_lost=passes) from None

    def ask(self, sql: str, *values: Any) -> list[Any]:
        with self._our_errors():
            self._cursor.execute(sql, values or None)
            return self._cursor.fetchall() if self._cursor.description else []

    def lock(self, pause: Callable[[float], None]) -> None:
        """Waits until no other process works with the slot, on any machine. The lock ends with the connection."""
        key = int.from_bytes(hashlib.sha256(self.slot_name.encode()).digest()[:7])
        while not self.ask("SELECT pg_try_advisory_lock(%s)", key)[0][0]:
            pause(0.02)

    def require_log(self) -> None:
        ((level, is_standby, version, user, may_replicate),) = self.ask(
            "SELECT current_setting('wal_level'), pg_is_in_recovery(), current_setting('server_version_num')::int, "
            "quote_ident(rolname), rolreplication OR rolsuper OR EXISTS (SELECT FROM pg_roles WHERE "
            "rolname = 'rds_replication' AND pg_has_role(oid, 'usage')) FROM pg_roles WHERE rolname = current_user"
        )
        system = self.database.request.system.name
        if is_standby or version < 130000:
            raise SourceError(f"`capture: log` needs the primary server, PostgreSQL 13 or later, as system `{system}`.")
        needed = ["ALTER SYSTEM SET wal_level = logical; (and restart the server)"] * (level != "logical")
        needed += [f"ALTER ROLE {user} REPLICATION;"] * (not may_replicate)
        if needed:
            raise SourceError(f"The log of system `{system}` can't be read. {for_administrator(' '.join(needed))}")

    def origin(self) -> str:
        return self.ask(_ORIGIN, self.slot_name)[0][0]

    def flushed(self) -> int:
        return int(self.ask("SELECT pg_current_wal_flush_lsn() - '0/0'")[0][0])

    def clock(self) -> int:
        """Returns the server's time in microseconds since 1970."""
        return int(self.ask("SELECT extract(epoch FROM clock_timestamp()) * 1000000")[0][0])

    def slot(self) -> ReplicationSlot | None:
        for confirmed, held_bytes, is_lost in self.ask(_SLOT, self.slot_name):
            return ReplicationSlot(int(confirmed or 0), int(held_bytes or 0), bool(is_lost) or confirmed is None)
        return None

    def drop_slot(self) -> None:
        if self.slot():
            self.ask("SELECT pg_drop_replication_slot(%s)", self.slot_name)

    @contextmanager
    def snapshot(self, *, is_new_slot: bool) -> Iterator[tuple[int, str]]:
        """Gives a position in the log, and the name of a snapshot that sees exactly the commits before it.

        Only making a slot gives such a pair, so beside a slot that exists this makes a temporary one.
        """
        slot = self.slot_name if is_new_slot else f"pipetree_copy_{new_token()} TEMPORARY"
        with self._connection(replication="database") as cursor:
            cursor.execute(f"CREATE_REPLICATION_SLOT {slot} LOGICAL pgoutput EXPORT_SNAPSHOT")
            _, position, snapshot, _ = cursor.fetchone()
            high, low = position.split("/")
            yield int(high, 16) << 32 | int(low, 16), snapshot

    def peek(self, until: int, limit: int | None, take: Callable[[bytes], None]) -> int:
        """Passes on whole transactions, until there have been `limit` messages, and counts those. It consumes none."""
        messages = _Messages(take)
        call = self._cursor.mogrify(_PEEK, (self.slot_name, _lsn(until), limit, self.slot_name)).decode()
        with self._our_errors():
            self._cursor.copy_expert(f"COPY (SELECT data FROM {call}) TO STDOUT (FORMAT binary)", messages)
        return messages.count

    def confirm(self, position: int) -> None:
        self.ask("SELECT pg_replication_slot_advance(%s, %s)", self.slot_name, _lsn(position))


class _Messages:
    """The file that COPY writes to. The server sends each row by itself."""

    def __init__(self, take: Callable[[bytes], None]) -> None:
        self._take, self._start, self.count = take, _COPY_HEADER + _ROW_HEADER, 0

    def write(self, row: bytes) -> None:
        if message := row[self._start :]:
            self._take(message)
            self._start, self.count = _ROW_HEADER, self.count + 1


def for_administrator(sql: str) -> str:
    return f"Ask an administrator to run: {sql}"


def releasing_sql(slot: str) -> str:
    return f"SELECT pg_drop_replication_slot('{slot}'); DROP PUBLICATION {slot};"


def _lsn(position: int) -> str:
    return f"{position >> 32:X}/{position & 0xFFFFFFFF:X}"
