"""A model as the worker, through the installed command."""

import json
import re

import pytest

from tests.loopback import Fault, call, calls, raw_call, refuse, say, steps
from tests.loopback.roles import DONE, about, bash, by_task, entry, renew, task_of

SAYS_NEW = "grep -q new {paths}"


def test_a_model_gets_only_what_the_codemod_left_with_the_evidence(project, provider):
    project.commit({"a.txt": "old\n", "b.txt": "old\n", "odd.txt": "OLD\n"})
    script = steps(say("It is fine as it is."), bash("echo new > odd.txt"), DONE)
    project.mission(
        planner={
            "glob": "*.txt",
            "check": "grep new {paths} || { echo still $(cat {paths}); false; }",
        },
        worker=[
            {"command": "sed -i -e s/old/new/ -e s/OLD/OLDER/ {paths}"},
            {"model": project.model(provider, "m", script)},
        ],
    )

    done = project.run()

    assert [task["attempts"] for task in done.json["tasks"]] == [1, 1, 2]
    first, told, _ = provider.requests
    assert first.prompt.count("still OLDER") == 1
    assert "## File odd.txt\n```\nOLDER\n" in first.prompt
    assert "+OLDER" not in first.prompt
    assert "Not done yet" in told.last
    assert "still OLDER\n" in told.last
    assert project.on_branch("odd.txt") == "new"
    assert "sets no budget, so the run stops at $10.00" in done.err
    assert not provider.refusals


@pytest.mark.parametrize("wire", ["anthropic", "chat", "responses"])
def test_every_sort_of_bad_reply_is_handled_and_reasoning_goes_back(project, provider, wire):
    def fix(name):
        return bash(f"echo new > {name}.txt")

    scripts = {
        "cut": steps(
            bash("touch half; true").truncated(), say("So then " * 9).truncated(), fix("cut"), DONE
        ),
        "garbled": steps(raw_call("bash", '{"command": '), call("teleport"), fix("garbled"), DONE),
        "many": steps(calls(bash("echo ne > many.txt"), bash("sed -i s/e/ew/ many.txt")), DONE),
        "stray": steps(bash("echo new | tee stray.txt scratch"), DONE, bash("rm scratch"), DONE),
        "refuses": steps(refuse("Not on my watch.")),
        "rambles": steps(say("And so on " * 9).truncated()),
        "repeats": steps(bash("ls")),
        "invalid": steps(Fault(400, message="temperature is not supported")),
    }
    project.commit({f"{name}.txt": "old\n" for name in scripts})
    model = project.model(provider, "m", by_task(scripts), wire, reasoning=True)
    project.mission(
        planner=project.task_file(*(entry(name, check=SAYS_NEW) for name in scripts)),
        worker={"model": model, "attempts": 2},
    )

    done = project.run(code=1)

    assert {name: (task["cause"], task["attempts"]) for name, task in done.tasks.items()} == {
        **dict.fromkeys(("cut", "garbled", "many", "stray"), (None, 1)),
        "refuses": ("refusal", 1),
        "rambles": ("looping", 2),
        "repeats": ("looping", 2),
        "invalid": ("request", 1),
    }
    heard = {name: [seen.last for seen in about(provider.requests, name)] for name in scripts}
    assert all("cut off at the output limit" in text for text in heard["cut"][1:3])
    assert "not valid" in heard["garbled"][1]
    assert "no tool teleport" in heard["garbled"][2]
    assert "outside its scope and repo.allow: scratch" in heard["stray"][2]
    assert (len(heard["repeats"]), len(heard["invalid"]), len(heard["refuses"])) == (8, 1, 1)
    assert "Not on my watch" in done.tasks["refuses"]["reason"]
    assert "temperature is not supported" in done.tasks["invalid"]["reason"]
    assert re.search("thinking|reasoning", json.dumps(about(provider.requests, "many")[1].body))
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
    assert not provider.refusals


@pytest.mark.parametrize("key", ["setup", "smoke"])
def test_no_model_is_paid_in_a_worktree_that_cannot_be_prepared(project, provider, key):
    project.numbered(1)
    # Only the first time, which is for the gate on the base.
    once = f"mkdir {project.shared}/prepared"
    project.mission(repo={key: once}, worker={"model": project.model(provider, "m", renew)})

    done = project.run(code=1)

    assert done.tasks["t1"]["cause"] == "setup"
    assert "File exists" in done.tasks["t1"]["reason"]
    assert not provider.requests


@pytest.mark.slow
def test_a_question_holds_no_slot_and_its_answer_continues_the_attempt(project, provider):
    def asks(seen):
        return steps(
            bash("echo before > a.txt"),
            call("ask_person", question="Which colour?", default="grey"),
            bash(f"echo '{seen.last}' >> a.txt"),
            DONE,
        )(seen)

    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    project.mission(
        worker={"model": project.model(provider, "m", by_task({"t1": asks, "t2": renew}))}
    )

    waiting = project.run("--workers", 1, code=3)

    assert waiting.states["t2"] == "accepted"
    assert waiting.json["waiting"] == [{"subject": "t1", "question": "Which colour?"}]
    project.cli("answer", "t1", "teal")
    assert project.run().tasks["t1"]["attempts"] == 1
    assert project.on_branch("a.txt") == "before\nteal"
    assert [seen.step for seen in about(provider.requests, "t1")] == [0, 1, 2, 3]
    assert not provider.refusals


def test_a_question_that_nobody_answers_gets_its_default(project, provider):
    project.numbered(1)
    script = steps(call("ask_person", question="Which colour?", default="grey"), DONE)
    project.mission(
        worker={"model": project.model(provider, "m", script)}, budget={"human_wait": "0.2s"}
    )

    project.run()

    assert "grey" in provider.requests[1].last
    assert not provider.refusals


@pytest.mark.slow
def test_a_lesson_reaches_later_tasks_and_runs_until_it_is_deleted(project, provider):
    lesson = "The gate wants capitals."

    def worker(seen):
        knows = lesson in seen.prompt or "was refused" in seen.prompt
        if seen.step:
            return say(f"Did it.\nLesson: {lesson}" if "Lesson:" in seen.prompt else "Did it.")
        return bash(f"echo {'NEW' if knows else 'new'} > {task_of(seen)}.txt")

    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    keys = {
        "planner": project.task_file(entry("a"), entry("b", after=["a"])),
        "worker": {"model": project.model(provider, "m", worker)},
        "judge": {"gate": "! grep new *.txt"},
    }

    def attempts(name):
        project.mission(name=name, **keys)
        return [task["attempts"] for task in project.run().json["tasks"]]

    assert attempts("first") == [2, 1]
    assert attempts("second") == [1, 1]
    listed = project.cli("lessons").out
    assert lesson in listed
    assert "task a of run first" in listed
    project.cli("lessons", "--delete", listed.split()[0])
    assert attempts("third") == [2, 1]
    assert not provider.refusals


def test_a_model_that_gives_up_fails_and_one_that_only_stops_is_quoted(project, provider):
    project.numbered(2)
    scripts = {
        "t1": steps(call("give_up", reason="The library is missing.")),
        "t2": steps(say("I saw nothing to change.")),
    }
    project.mission(worker={"model": project.model(provider, "m", by_task(scripts))})

    done = project.run(code=1)

    assert done.states == {"t1": "failed", "t2": "skipped"}
    assert "The library is missing." in done.tasks["t1"]["reason"]
    assert "I saw nothing to change." in done.err.partition("Needs you:")[2]
    assert len(provider.requests) == 2
