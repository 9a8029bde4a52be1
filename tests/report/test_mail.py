import logging
import threading
from datetime import UTC, datetime

import pytest

from pipetree_assets.config.notifications import Email
from pipetree_assets.report import deadline
from pipetree_assets.report.mail import Mail, late_run_mail, run_mail, send_mail
from tests.config.files import graph_of
from tests.report.runs import RUN, digest_of, result
from tests.support.credential import FakeCredential
from tests.support.mail import HANG, serve_mail

MAIL = Mail("Subject", "text", "<p>html</p>")


def send(service, mail=MAIL, key="run", **overrides):
    email = Email(endpoint={"secret": "url"}, sender="from@example.com", to=["a@example.com", {"env": "TO"}])
    values = {"url": service.url, "TO": overrides.pop("to", "b@example.com, a@example.com")}

    def resolve(value):
        return values[next(iter(value.values()))] if isinstance(value, dict) else value

    return send_mail(mail, email, key=key, **{"resolve": resolve, "credential": FakeCredential, **overrides})


def failed(fqn, message="broken"):
    return result(fqn, "failed", attempts=3, error_type="SourceError", error_message=message)


def test_what_the_mail_says(tmp_path):
    parents = {"a": [], "b": [], "c": [], "d": [], "e": ["a"], "f": ["e", "b"], "g": ["c"], "h": ["g", "a"], "i": []}
    graph = graph_of(tmp_path, {f"s.{name}": {"depends_on": names} for name, names in parents.items()})
    digest = digest_of(
        *(failed("s.a", "x" * 600), failed("s.b"), failed("s.c"), failed("s.d")),
        *(result(f"s.{name}", "upstream_failed") for name in "efh"),
        *(result("s.g", "skipped"), result("s.i", "succeeded", notes=["1 duplicate row(s) dropped"])),
    )
    mail = run_mail(digest, graph, "--tag daily")
    assert mail.subject == f"[pipetree] Run {RUN} FAILED: 4 failed, 3 blocked, 1 succeeded (s.a, s.b, s.c, ...)"
    assert (
        f"s.a failed\n  Error: SourceError\n  Attempts: 3\n  Blocked: s.e, s.f, s.h\n  > {'x' * 500}...\n" in mail.text
    )
    assert "s.c failed\n  Error: SourceError\n  Attempts: 3\n  > broken\n" in mail.text
    for body in (mail.text, mail.html):
        assert "Selection: --tag daily" in body and "s.i: 1 duplicate row(s) dropped" in body and "Blocked: s.f" in body


def test_a_run_that_died(tmp_path):
    mail = run_mail(digest_of(), graph_of(tmp_path, {"s.a": {}}), "all", run_error="killed by signal 9")
    assert f"Run {RUN} DIED" in mail.subject and "killed by signal 9" in mail.text


def test_missing_sources():
    mail = late_run_mail("daily", datetime(2026, 3, 1, 2, tzinfo=UTC), ["shop/<a>", "shop/b"], [])
    assert mail.subject == "[pipetree] Run for tag daily of 2026-03-01 02:00 UTC did not start: 2 source(s) missing"
    assert "  shop/<a>\n  shop/b" in mail.text and "shop/&lt;a&gt;<br>shop/b" in mail.html


def test_errors_arrive_as_text(tmp_path, monkeypatch):
    error = "<img src=x> é & \udce9\r\nBcc: other@example.com"
    mail = run_mail(digest_of(failed("s.a", error)), graph_of(tmp_path, {"s.a": {}}), error, run_error=error)
    with serve_mail(monkeypatch) as service:
        assert send(service, mail) is None
    [received] = service.mails
    assert "<img" not in received.html and "&lt;img src=x&gt; é &amp; \nBcc:" in received.html
    assert "  > <img src=x> é & \n  > Bcc:" in received.text and received.subject.isprintable()


def test_a_mail_goes_out_with_a_token_and_an_id_of_its_key(monkeypatch, caplog):
    credential = FakeCredential()
    caplog.set_level(logging.INFO)
    with serve_mail(monkeypatch) as service:
        assert [send(service, key=key, credential=lambda: credential) for key in ("a", "a", "b")] == [None] * 3
    first, again, other = service.mails
    assert first == again and first.operation_id != other.operation_id
    assert (first.sender, first.to) == ("from@example.com", ["a@example.com", "b@example.com"])
    assert (first.subject, first.text, first.html) == (MAIL.subject, MAIL.text, MAIL.html)
    assert first.authorization == "Bearer fake-token"
    assert set(credential.scopes) == {"https://communication.azure.com//.default"}
    assert service.url not in caplog.text


def test_brief_throttling_is_sat_out(monkeypatch):
    with serve_mail(monkeypatch, replies=[429]) as service:
        assert send(service) is None
    assert service.requests == service.mails * 2 and len(service.mails) == 1


@pytest.mark.parametrize(
    ("behaviour", "requests", "cause"),
    [
        ({"replies": [403]}, 1, "The service says 403"),
        ({"replies": [429] * 9}, 3, "The service says 429"),
        ({"replies": [429], "retry_after": "3600"}, 1, "The service says 429"),
        ({"verdict": "Failed"}, 1, "No recipient is left"),
    ],
)
def test_a_refusal_is_one_warning(monkeypatch, behaviour, requests, cause):
    with serve_mail(monkeypatch, **behaviour) as service:
        warning = send(service)
    assert cause in warning and "\n" not in warning
    assert len(service.requests) == requests


def test_an_untrusted_server_gets_nothing_and_a_secret_endpoint_is_not_shown(monkeypatch):
    with serve_mail(monkeypatch) as service, serve_mail(monkeypatch):
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        warning = send(service)
    assert "certificate" in warning.lower() and "127.0.0.1" not in warning and service.requests == []


@pytest.mark.parametrize("culprit", ["service", "credential", "resolve"])
def test_whatever_hangs_is_given_up_on(monkeypatch, culprit):
    assert deadline.DEADLINE_SECONDS < 30
    monkeypatch.setattr(deadline, "DEADLINE_SECONDS", 0.3)
    released = threading.Event()

    def hang(*arguments):
        released.wait()
        raise RuntimeError("released")

    with serve_mail(monkeypatch, replies=[HANG]) as service:
        warning = send(service, **({} if culprit == "service" else {culprit: hang}))
    released.set()
    assert warning == "The failure e-mail may not have been sent: no answer within 0.3 seconds"


@pytest.mark.parametrize("culprit", ["credential", "resolve"])
def test_a_failing_callback_is_a_warning(monkeypatch, culprit):
    def fail(*arguments):
        raise SystemExit("not\nsigned in")

    with serve_mail(monkeypatch) as service:
        assert send(service, **{culprit: fail}).endswith("SystemExit: not signed in")
