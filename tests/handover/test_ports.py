"""The embedded engine and its token endpoint serve this process alone. A test calls only its own server."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pyspark.sql import SparkSession

from pipetree_assets.engine import embedded, loopback
from pipetree_assets.engine.token_endpoint import offering
from pipetree_assets.storage import Tokens
from tests.support.credential import FakeCredential


@pytest.fixture
def engine():
    with closing(embedded.EmbeddedEngine(1 << 30, verbose=False)) as engine:
        yield engine


def address():
    host, port = os.environ["SPARK_REMOTE"].removeprefix("sc://").split(":")
    return host, int(port)


def test_the_port_takes_no_new_connection_while_sessions_go_on(engine):
    with pytest.raises(TimeoutError):
        socket.create_connection(address(), timeout=0.3)

    def count(rows):
        with engine.private_session() as session:
            return session.range(rows).count()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(count, range(8))) == list(range(8))


def test_logic_can_make_a_session_of_its_own(engine):
    session = SparkSession.builder.remote(os.environ["SPARK_REMOTE"]).create()
    assert session.range(3).count() == 3
    session.stop()


def test_a_lost_connection_is_made_again_and_the_port_closed_again(engine):
    assert engine.session.range(1).count() == 1
    with loopback._own_sockets() as sockets:
        (served,) = (each for (local, peer), each in sockets.items() if local == address() and peer)
        served.shutdown(socket.SHUT_RDWR)
    wait_until_closed()
    assert engine.session.range(2).count() == 2
    wait_until_closed()


def wait_until_closed():
    for _ in range(100):
        try:
            socket.create_connection(address(), timeout=0.3).close()
        except TimeoutError:
            return
    pytest.fail("The port stays open.")


def test_a_program_that_connects_while_the_engine_starts_is_cut_off(monkeypatch):
    script = (
        "import socket, sys\nline = socket.create_connection(('127.0.0.1', sys.argv[1]), 60)\nprint(flush=True)\n"
        "while line.recv(100): pass"
    )
    others = []

    def only_for(channel, server):
        others.append(subprocess.Popen([sys.executable, "-c", script, str(server[1])], stdout=subprocess.PIPE))
        others[0].stdout.readline()
        return loopback.only_for(channel, server)

    monkeypatch.setattr(embedded, "only_for", only_for)
    with closing(embedded.EmbeddedEngine(1 << 30, verbose=False)) as engine, others[0] as other:
        assert other.wait(30) == 0
        assert engine.session.range(2).count() == 2


def test_another_process_gets_no_token_even_with_the_url():
    script = "import sys, urllib.request as r\nr.build_opener(r.ProxyHandler({})).open(sys.argv[1])"
    with offering(Tokens(FakeCredential("lent"))) as url:
        done = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True)
    assert "HTTP Error 404" in done.stderr
