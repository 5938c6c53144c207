"""What is refused: a wrong `[schedule]`, a wrong signature, and a line that was cut short."""

import pytest

from common.base.errors import NightcrewError
from common.bus.connection import Overtaken
from nightcrew.host.file_journal import FileJournal
from nightcrew.server.schedule.served import Served
from nightcrew.server.schedule.service import scheduling
from nightcrew.server.schedule.signatures import verify, window_key

MISSION = """name = "job"
goal = "Tidy."
planner = { glob = "*" }
worker = { command = "true" }
judge = { gate = "true" }
sandbox = { env = ["SHARED"] }
"""


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ("", "does not say when to run"),
        ("[schedule]\nshadow = true", "does not say when to run"),
        ('[schedule]\ncron = "0 25 * * *"', "bad hour"),
        ('[schedule]\ncron = "@daily"', "wrong number of fields"),
        ('[schedule]\ncron = "0 2 30 2 *"', "bad day-of-month"),
        ('[schedule]\nonce = true\ntimezone = "berlin"', '"Europe/Berlin"'),
        ('[schedule]\nonce = true\ntimezone = "../../etc/passwd"', "no time zone"),
        ('[schedule]\nonce = true\ntimezone = "Europe"', "no time zone"),
        ('[schedule]\nonce = "tomorrow"', "not a time"),
        ('[schedule]\nonce = true\ncron = "0 2 * * *"', "Keep one"),
        ('[schedule]\nonce = true\ncatch_up = "soon"', "schedule.catch_up"),
        ('[schedule]\nonce = true\npool = "team"', "no limit"),
        ('[schedule]\nbranch = "release/*"', "not one branch"),
        ('[schedule]\nwebhook_secret_env = "s3cret-value"', "name of an environment variable"),
        ('[schedule]\nwebhook_secret_env = "s3cret0123456789abcdef"', "name of an environment"),
        ('[[notify]]\nkind = "slack"\nurl_env = "s3cret0123456789abcdef"', "name of a variable"),
        ('[schedule]\nonce = true\nprecheck = "grep \\bold f"', "is a backspace"),
        ('[schedule]\nwebhook_secret_env = "SHARED"', "give commands this secret"),
        ('[schedule]\nwebhook_secret_env = "NOT_SET_AT_ALL"', "holds no secret"),
        ('[schedule]\nonce = true\nheartbeat_url_env = "NOT_SET_AT_ALL"', "holds no http"),
    ],
)
def test_a_schedule_that_cannot_be_served_is_refused_with_the_fix(tmp_path, table, words):
    (file := tmp_path / "m.toml").write_text(MISSION + table)
    with pytest.raises(NightcrewError) as refusal:
        Served(file, fleet=False)
    assert words in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_the_examples_that_github_and_standard_webhooks_publish_verify():
    secret, body = "It's a Secret to Everybody", b"Hello, World!"
    digest = "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    github = {"x-hub-signature-256": f"sha256={digest}", "x-github-delivery": "../$(id)"}
    assert window_key(verify(github, body, secret, 0)).removeprefix("event-").isalnum()
    assert not verify(github, body + b" ", secret, 0)

    secret, body, sent = (
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        b'{"test": 2432232314}',
        1614265330,
    )
    standard = {
        "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
        "webhook-timestamp": str(sent),
        "webhook-signature": "v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
    }
    assert verify(standard, body, secret, sent + 60).id == standard["webhook-id"]
    assert not verify(standard, body, secret, sent + 600)
    assert not verify(standard | {"webhook-id": "another"}, body, secret, sent)
    for headers in ({}, {"x-gitlab-token": "é"}, {"webhook-signature": "v1,"}):
        assert not verify(headers, body, secret, sent)


async def test_a_journal_takes_one_of_two_writers_and_drops_a_line_that_was_cut_short(tmp_path):
    journal = FileJournal(path := tmp_path / "journal")
    position = await journal.append(b"one", 0)
    with pytest.raises(Overtaken):
        await journal.append(b"two", 0)
    path.write_bytes(b"one\nhal")
    assert await journal.read() == (position, [b"one"])
    await journal.append(b"two", position)
    assert (await journal.read())[1] == [b"one", b"two"]


async def test_a_folder_stands_for_its_missions_and_an_empty_one_is_said_to_be(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setenv("NIGHTCREW_HOME", str(tmp_path / "state"))
    (empty := tmp_path / "empty").mkdir()
    for name in ("a.toml", "b.toml", ".hidden.toml", "tasks.json"):
        (tmp_path / name).write_text(f"{MISSION}schedule.once = true".replace("job", name[0]))

    async with scheduling([tmp_path, empty], None) as (_, loops, _):
        assert len([schedule_loop.close() for schedule_loop in loops]) == 2
    assert f"{empty} holds no mission" in capsys.readouterr().err
