"""Work that does not fit in one context, and what long conversations cost."""

import itertools
import re

import pytest

from tests.loopback import call, say, steps
from tests.loopback.roles import DONE, bash, entry

pytestmark = pytest.mark.slow

WINDOW = 8192
HANDOFF_WANTED = "Write a brief handoff"


def test_300_steps_fit_a_small_window_and_the_task_is_restated_each_time(project, provider):
    def worker(seen):
        # It knows only what the request says, as a model does.
        reached = max(map(int, re.findall(r"reached (\d+)\.", seen.text)), default=0)
        if HANDOFF_WANTED in seen.last:
            return say(f"Done: reached {reached}. Next step: go on.")
        if reached == 300:
            return DONE
        # Every tenth step changes the file, and every seventh has long output.
        step = reached + 1
        change = f"echo {step} >> log.txt" if step % 10 == 0 else ":"
        return bash(f"{change}; seq {20 if step % 7 else 3000}; echo reached $(({step})).")

    goal, check = "Count to 300,  “exactly”.", "grep -qx 300 log.txt"
    project.commit({"log.txt": ""})
    project.mission(
        goal=goal,
        planner=project.task_file(entry("log", check=check)),
        worker={"model": project.model(provider, "m", worker, window=WINDOW, reasoning=True)},
    )

    done = project.run()

    assert project.on_branch("log.txt").split() == [str(n) for n in range(10, 301, 10)]
    assert done.tasks["log"]["attempts"] == 1
    assert not provider.refusals
    assert max(seen.usage.all_input + seen.max_output for seen in provider.requests) <= WINDOW
    first, *fresh = (seen for seen in provider.requests if seen.step == 0)
    assert len(fresh) >= 3
    assert len(provider.requests) == 301 + len(fresh)
    assert all(words in first.text for words in (goal, check, "- log.txt"))
    for seen in fresh:
        assert seen.system == first.system
        # The files as they were at the start would mislead by now.
        assert seen.prompt.startswith(first.prompt.partition("## File log.txt")[0])
        assert "## File log.txt" not in seen.prompt
        assert "Next step: go on." in seen.prompt
    shown = project.cli("show", "log").out
    assert all(f"| reached {n}.\n" in shown for n in range(1, 301))
    assert shown.count("| 1500\n") == 300 // 7


def test_long_output_is_cut_and_all_of_it_can_be_read_in_parts(project, provider):
    def worker(seen):
        if not seen.step:
            return bash("seq 1000")
        part = re.match(r"\[characters \d+ to (\d+) of (\d+)", seen.last)
        if part and part[1] == part[2]:
            return DONE
        return call("read_output", output=1, offset=int(part[1]) if part else 0)

    project.numbered(1)
    project.mission(worker={"model": project.model(provider, "m", worker, window=WINDOW)})

    project.run()

    cut, *parts = provider.requests[-1].results
    assert cut.startswith("1\n2\n")
    assert "1000\n" in cut
    assert "\n500\n" not in cut
    whole = "".join(part.partition("\n")[2] for part in parts)
    assert whole.split()[:1000] == [str(n) for n in range(1, 1001)]
    assert not provider.refusals


def test_a_guide_that_fills_most_of_the_window_still_leaves_room_to_work(project, provider):
    project.commit({"a.txt": "old\n", "guide.md": "Keep lines short.\n" * 950})
    script = steps(*(bash(f"echo {n} >> a.txt") for n in range(4)), DONE)
    model = project.model(provider, "m", script, window=WINDOW)
    project.mission(guides=["guide.md"], worker={"model": model}, budget={"model_calls": 10})

    project.run()

    assert [seen.step for seen in provider.requests] == [0, 1, 2, 3, 4]
    assert not provider.refusals


def test_a_window_smaller_than_the_mission_says_costs_a_context_and_no_attempt(project, provider):
    numbers = itertools.count(1)

    def worker(seen):
        number = next(numbers)
        return bash(f"echo {number} >> f01.txt; seq 1000") if number <= 6 else DONE

    project.numbered(1)
    table = {"context": 100_000, "max_output": 500}
    project.mission(
        worker={"model": project.model(provider, "m", worker, window=4000, table=table)}
    )

    assert project.run().tasks["t1"]["attempts"] == 1

    assert provider.refusals
    fresh = [seen for seen in provider.requests[1:] if seen.step == 0]
    assert len(fresh) == len(provider.refusals)
    assert "Your last calls were" in fresh[0].prompt
