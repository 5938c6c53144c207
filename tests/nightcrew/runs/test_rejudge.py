"""Choosing a judge on evidence: `rejudge`, the shadow judge, and a swap in mid-run."""

import re
import subprocess
from random import Random

import pytest

from common.base.statistics import mcnemar, wilson
from common.domain.mission.task import Change
from common.git.cache import Cache
from nightcrew.runs.rejudging.faults import plant
from tests.loopback import Fault, say, steps
from tests.loopback.roles import bash, task_of, verdict
from tests.project import BIN, wait_until

pytestmark = pytest.mark.slow

LENIENT = steps(verdict("accept", "Fine by me."))


def strict(seen):
    """Reads the files, and accepts only what the goal asked for."""
    if not seen.step:
        return bash("git diff --name-only HEAD^ | xargs cat")
    right = re.fullmatch(r"ready = True\n+\[exit code 0\]", seen.results[-1])
    return verdict("accept", "It is ready.") if right else verdict("retry", "It is not ready.")


def test_rejudge_tells_a_strict_judge_from_one_that_accepts_everything(project, provider):
    project.commit({f"m{n}.py": "ready = None\n" for n in range(8)} | {"z.py": "bad = None\n"})
    project.model(provider, "strict", strict)
    project.model(provider, "lenient", LENIENT)
    project.mission(
        planner={"glob": "*.py"},
        worker={"command": f"echo >> {project.shared}/trace; sed -i s/None/True/ {{paths}}"},
        judge={"gate": "! grep -q 'bad = True' z.py"},
    )
    project.run(code=1)
    before = project.fingerprint(), project.git("rev-parse", project.branch), project.trace()
    both = ("rejudge", "--model", "strict", "--model", "lenient")

    short = project.cli(*both, "--usd", "0.05", "--workers", "1", "--json", code=3).json
    assert "--usd is $0.05" in short["stopped"]
    assert 0 < short["spent_usd"] == pytest.approx(provider.usd)
    assert provider.usd <= 0.05
    assert short["comparisons"][0]["wrong_acceptances"]["better"] is None

    scores = project.cli(*both, "--json").json
    assert scores["cases"] == {"landed": 8, "planted": 8, "gate": 1}
    errors = {
        judge["model"]: (judge["wrong_acceptances"]["count"], judge["wrong_rejections"]["count"])
        for judge in scores["judges"]
    }
    assert errors == {"strict": (0, 0), "lenient": (9, 0)}
    (pair,) = scores["comparisons"]
    assert pair["wrong_acceptances"] == {
        "only_right": [9, 0],
        "p": 2 / 2**9,
        "better": "strict",
        "assumed": 8,
    }
    assert (pair["wrong_rejections"]["better"], pair["agreement"]["count"]) == (None, 8)
    assert len(scores["disagreements"]) == 9

    calls = len(provider.requests)
    text = project.cli(*both).out
    assert "9 of 9 (100%; 70% to 100%)" in text
    assert "`ready = True` became `ready = False`" in text
    assert "strict rejects: It is not ready.\n    lenient accepts: Fine by me." in text
    assert "acceptances, this sample cannot tell" in project.cli(*both, "--limit", "4").out
    assert len(provider.requests) == calls
    after = project.fingerprint(), project.git("rev-parse", project.branch), project.trace()
    assert after == before
    assert not project.worktrees()
    assert "--usd is nan" in project.cli(*both, "--usd", "nan", code=2).err
    assert "There is no model nope" in project.cli("rejudge", "--model", "nope", code=2).err


def test_intervals_and_p_values_match_their_textbook_values():
    assert wilson(0, 0) is None
    assert wilson(0, 10) == pytest.approx((0, 0.2775), abs=1e-4)
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert (mcnemar(0, 0), mcnemar(5, 0), mcnemar(1, 9)) == (1, 1 / 16, pytest.approx(22 / 1024))


def test_a_shadow_judge_is_heard_and_decides_nothing(project, provider):
    def shadow(seen):
        if task_of(seen) == "t3":
            return Fault(401)
        return verdict("end_iteration" if task_of(seen) == "t1" else "accept", "My view.")

    project.numbered(3)
    project.mission(judge={"gate": "true", "shadow": project.model(provider, "shadow", shadow)})

    done = project.run()

    assert len(project.landed()) == 3
    assert [row["role"] for row in done.json["usage"]["by_role"]] == ["shadow"]
    assert "t1: the shadow judge would refuse: My view." in done.err
    assert "The shadow judge gave no opinion on 1 of 3 changes" in done.err
    assert "t3: the shadow judge gives no opinion" in project.cli("logs").out


def test_marking_the_disagreements_makes_the_strict_judge_win(project, provider):
    def sharp(seen):
        return verdict("retry", "A bug.") if "+bug" in seen.prompt else verdict("accept")

    def guided(seen):
        return sharp(seen) if "Refuse bugs." in seen.system else verdict("accept")

    project.numbered(8)
    project.model(provider, "strict", sharp)
    project.model(provider, "mute", steps(say("Hm.")))
    mission = {
        "worker": {"command": "case {paths} in f08.txt) echo new;; *) echo bug;; esac > {paths}"},
        "judge": {"gate": "true", "model": project.model(provider, "lax", guided)},
    }
    project.mission(**mission)
    project.run()
    both = ("rejudge", "--model", "lax", "--model", "strict")

    assert "lax is better if 7 assumed labels can be trusted" in project.cli(*both).out
    assert "stays on the branch" in project.cli("mark", "f01.txt", "bad").err
    calls = len(provider.requests)
    asked = subprocess.run(
        [BIN / "nightcrew", *both, "--ask"],
        input="what\n" + "b\n" * 6 + "q\n",
        cwd=project.root,
        env=project.env,
        capture_output=True,
        text=True,
        check=True,
    )

    assert "+bug" in asked.stderr
    assert (
        "On wrong acceptances, strict is better: only lax was right on 0, only strict on 7"
        in asked.stdout
    )
    assert len(provider.requests) == calls

    project.write({"guide.md": "Refuse bugs.\n"})
    project.mission(**mission, guides=["guide.md"])
    few = ("rejudge", "--model", "lax", "--limit", 7, "--json")
    unguided = project.cli(*few)
    assert "add --guide guide.md" in unguided.err
    assert unguided.json["judges"][0]["wrong_acceptances"]["count"] == 7
    lax, mute = project.cli(*few, "--guide", "guide.md", "--model", "mute").json["judges"]
    assert (lax["wrong_acceptances"]["count"], lax["wrong_acceptances"]["of"]) == (0, 7)
    assert (mute["unreadable"]["count"], mute["wrong_acceptances"]["of"]) == (7, 0)


def test_a_judge_is_swapped_in_mid_run_and_each_verdict_names_its_model(project, provider):
    project.numbered(2)
    first, second = (project.model(provider, name, LENIENT) for name in ("first", "second"))
    wait = f"case {{paths}} in f02.txt) {project.hold()};; esac"
    worker = {"command": f"{wait}; sed -i s/old/new/ {{paths}}"}
    project.mission(worker=worker, judge={"gate": "true", "model": first})
    started = project.start("run", "--json")
    started.wait_for("t1: landed")

    models = {"other": provider.table(second, "chat", "OTHER_KEY")}
    project.mission(worker=worker, judge={"gate": "true", "model": "other"}, models=models)
    refused = project.cli("reload", env={"OTHER_KEY": provider.key}, code=2)
    assert "OTHER_KEY is not set" in refused.err
    project.mission(worker=worker, judge={"gate": "true", "model": second})
    assert 'judge.model: "first" -> "second"' in project.cli("reload").err
    wait_until(lambda: "mission version 2" in started.err)
    project.release()

    tasks = started.finish(0).tasks
    assert [tasks[name]["judged_by"]["model"] for name in ("t1", "t2")] == [first, second]
    assert "second now reviews changes, after first" in started.err
    assert re.fullmatch(r"review-[0-9a-f]{8}", tasks["t1"]["judged_by"]["prompt"])


def test_no_fault_is_planted_in_a_comment_or_a_string(project):
    text = 'def f(a):\n    """One and\n    two or 3."""\n    # a + 1\n    return a == "x and y"\n'
    first, second = project.commit({"m.py": ""}), project.commit({"m.py": text})
    cache = Cache(project.root / ".git")

    faults = {plant(cache, Change(first, second), Random(seed)).fault for seed in range(20)}

    assert faults == {'m.py:5: `return a == "x and y"` became `return a != "x and y"`'}
    cache.close()
