"""Notifications: when they go, how often they are tried, and that no work depends on them."""

import asyncio
import threading

import msgspec
import pytest

from common.base.errors import NightcrewError
from common.bus.connection import connect
from common.bus.journal import Journal
from common.domain.mission.mission import Channel
from nightcrew.delivery.notify import outbox
from nightcrew.delivery.notify.notice_sender import NoticeSender
from nightcrew.delivery.notify.notices import Notice
from nightcrew.host.file_journal import FileJournal
from nightcrew.project.inputs import mission_file
from tests.loopback.inbox import Hooks, mail_server
from tests.loopback.roles import entry
from tests.project import wait_until
from tests.server import user_server

NOTICE = Notice("end-1", "end", "job", "job succeeded", "All is well.", 1.0)


@pytest.fixture
def hooks():
    with Hooks() as hooks:
        yield hooks


@pytest.mark.slow
def test_a_wait_and_the_end_are_told_once_and_a_failing_channel_falls_back(project, hooks):
    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    hooks.answers["/slack/T0/secret"] = [
        (429, {"retry-after": "1"}),
        *[(503, {"retry-after": "0"})] * 2,
    ]
    with mail_server() as (smtp, letters):
        project.env |= {
            "CHAT": hooks.url("/slack/T0/secret"),
            "HOOK": hooks.url("/h"),
            "MAIL": smtp,
        }
        project.mission(
            planner=project.task_file(entry("a"), entry("b", check="false <!channel> @here")),
            worker={"command": f"echo >> {project.shared}/trace; sed -i s/old/new/ {{paths}}"},
            approval={"paths": ["a.txt"]},
            budget={"human_wait": "1h"},
            notify=[
                {"kind": "slack", "url_env": "CHAT"},
                {"kind": "webhook", "url_env": "HOOK"},
                {"kind": "email", "url_env": "MAIL", "to": "team@example.com", "backup": True},
            ],
        )
        started = project.start("run", "--json")
        wait_until(lambda: letters, "the backup channel")
        project.cli("approve", "a")
        done = started.finish(1)
        project.run(code=1)

    chat = hooks.at("/slack/T0/secret")
    assert len(chat) == 4
    assert chat[1].at - chat[0].at >= 1
    assert len({post.headers["Idempotency-Key"] for post in chat[:3]}) == 1
    assert "&lt;!channel&gt; @\u2060here" in chat[3].body["text"]
    assert [post.body["kind"] for post in hooks.at("/h")] == ["person", "end"]
    assert [letter["subject"] for letter in letters] == ["nightcrew: job waits for 1 decision"]
    assert "nightcrew approve a" in letters[0].get_content()
    assert "slack CHAT did not take “job waits for 1 decision”: HTTP 503" in done.err
    assert len(project.trace()) == 2
    stored = b"".join(path.read_bytes() for path in project.home.rglob("*") if path.is_file())
    assert b"T0/secret" not in stored + done.err.encode()

    first = project.cli("notifications", "--json").json["notifications"][0]
    assert [(c["tries"], c["accepted"]) for c in first["channels"]] == [
        (3, False),
        (1, True),
        (1, True),
    ]
    after = project.cli("notifications", "--json", "--ack", first["key"]).json["notifications"]
    assert [notice["stage"] for notice in after] == ["acknowledged", "accepted"]


def test_a_budget_warning_and_the_breaker_are_told(project, hooks):
    project.numbered(4)
    notify = {"kind": "webhook", "url_env": "HOOK"}
    project.mission(notify=notify)
    assert "HOOK is not set. Export HOOK." in project.run(code=2).err

    project.env["HOOK"] = hooks.url("/h")
    project.mission(
        planner=project.task_file(*(entry(f"f0{n}", after=["f01"] * (n > 1)) for n in range(1, 5))),
        worker={
            "command": "[ {paths}$NIGHTCREW_ATTEMPT = f01.txt2 ] && echo new > {paths}",
            "attempts": 2,
        },
        budget={"breaker": 1, "retries": 4},
        notify=notify,
    )
    project.run("--workers", 1, code=3)

    assert [post.body["title"] for post in hooks.posts] == [
        "job has used 80% of budget.retries",
        "job stopped: breaker",
    ]


async def test_many_senders_send_once_and_a_dead_senders_try_is_repeated(
    tmp_path, hooks, monkeypatch
):
    monkeypatch.setenv("HOOK", hooks.url("/h"))
    with user_server(tmp_path, "-js", "-sd", ".") as url:
        async with connect(url, patience=10) as bus:
            journal = Journal(bus, "r", "outbox")
            box = outbox.Outbox(journal, [Channel("webhook", "HOOK")])

            async def send():
                await box.post([NOTICE])
                await box.flush()

            await asyncio.gather(*(send() for _ in range(5)))
            assert len(hooks.posts) == 1

            await box.post([Notice("end-2", "end", "job", "again", "", 2.0)])
            long_ago = outbox.Tried("end-2", "webhook HOOK", 1, at=1.0)
            await journal.append(msgspec.json.encode(long_ago), (await journal.read())[0])
            await box.flush()

            assert [post.body["key"] for post in hooks.posts] == ["end-1", "end-2"]
            assert (await box.read())[1].tries["webhook HOOK"].number == 2

            monkeypatch.setenv("LATER", hooks.url("/later"))
            await outbox.Outbox(journal, [Channel("webhook", "LATER")]).flush()
            assert not hooks.at("/later")


async def test_a_slow_channel_holds_up_no_other_channel_and_no_later_notice(
    tmp_path, hooks, monkeypatch
):
    for name in ("slow", "dead", "quick", "spare"):
        monkeypatch.setenv(name.upper(), hooks.url(f"/{name}"))
    routes = [Channel("webhook", name) for name in ("SLOW", "DEAD", "QUICK")]
    routes.append(Channel("webhook", "SPARE", backup=True))
    hooks.stalled["/slow"], hooks.answers["/dead"] = threading.Event(), [(404, {})]
    sender = NoticeSender(outbox.Outbox(FileJournal(tmp_path / "outbox"), routes))

    def keys(path):
        return [post.body["key"] for post in hooks.at(path)]

    async def arrival(*paths, count):
        # Within less than one try may take.
        there = lambda: all(len(keys(path)) == count for path in paths)  # noqa: E731
        await asyncio.to_thread(wait_until, there, paths, outbox.TRY_SECONDS - 5)

    await sender.post([NOTICE])
    await arrival("/slow", "/quick", "/spare", count=1)
    await sender.post([Notice("end-2", "end", "job", "again", "", 2.0)])
    await arrival("/quick", count=2)
    assert keys("/slow") == ["end-1"]

    hooks.stalled["/slow"].set()
    assert await sender.finish()
    assert keys("/slow") == keys("/dead") == keys("/quick") == ["end-1", "end-2"]
    assert keys("/spare") == ["end-1"]


@pytest.mark.parametrize(
    ("channel", "fault"),
    [
        ({"kind": "slack", "url_env": "https://hooks.example.com/secret"}, "name of a variable"),
        ({"kind": "email", "url_env": "MAIL"}, "Email needs notify.to"),
        ({"kind": "email", "url_env": "M", "to": "a@b.c\nBcc: x@y.z"}, "not one plain address"),
        ({"kind": "slack", "url_env": "CHAT", "backup": True}, "Every channel is a backup"),
        ({"kind": "slack", "url_env": "CHAT", "on": ["ended"]}, 'Did you mean "end"'),
    ],
)
def test_a_channel_that_cannot_work_is_refused(project, channel, fault):
    project.mission(notify=channel)
    with pytest.raises(NightcrewError, match=fault) as refusal:
        mission_file.load(project.root / "nightcrew.toml")
    assert "secret" not in str(refusal.value).rpartition("nightcrew.toml")[2]


def test_a_signal_after_the_work_is_over_lets_the_notice_go_out(project, hooks):
    project.numbered(1)
    project.env["HOOK"], hooks.answers["/h"] = hooks.url("/h"), [(429, {"retry-after": "2"})]
    project.mission(notify={"kind": "webhook", "url_env": "HOOK"})
    started = project.start("run", "--json")
    wait_until(lambda: hooks.posts, "the first try")
    started.process.terminate()

    assert started.finish(0).json["status"] == "succeeded"
    assert len(hooks.posts) == 2
