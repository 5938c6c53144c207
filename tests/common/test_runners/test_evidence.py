"""The failure itself comes first, however long the output and however often it is shortened."""

import re

import pytest

from common.base.text import clip
from common.domain.mission.task import EVIDENCE_BYTES
from common.test_runners.evidence import evidence, failing_in, foremost, shorten, whole_and_alone
from tests.runners import PYTEST, workspace_of


def tap(count, failing):
    lines = (
        f"not ok {n} - case {n}\n# own words" if n == failing else f"ok {n} - case {n}"
        for n in range(1, count + 1)
    )
    return "\n".join([f"1..{count}", *lines])


async def refusal(project, files, command):
    async with workspace_of(project, files, gate="true") as workspace:
        return await workspace.require("check", "check", command), workspace.commands[-1].output


@pytest.mark.parametrize("limit", [300, 1500, EVIDENCE_BYTES])
def test_a_failure_in_the_middle_of_tap_comes_first(limit):
    assert shorten(evidence(tap(800, 401)), limit).startswith("Failed: case 401\n# own words\n")


async def test_a_failure_in_the_middle_of_megabytes_is_found_and_all_of_them_are_stored(project):
    noise = "seq 400000"
    command = f"{noise}; printf 'not ok 1 - lost\\n# own words\\nok 2\\n'; {noise}; false"
    rejection, stored = await refusal(project, {}, command)
    assert rejection.output.startswith("Failed: lost\n# own words")
    assert len(stored) > 5_000_000
    assert "left out" not in stored


async def test_warnings_and_captured_output_do_not_displace_the_assertion(project):
    test = (
        "import warnings\ndef test_it():\n"
        + "    padding = 'a long test'\n" * 300
        + "    for n in range(300): warnings.warn(f'old {n}'); print('chatter', n)\n"
        "    assert 6 * 9 == 42\n"
    )
    rejection, _ = await refusal(project, {"test_a.py": test}, PYTEST)
    for limit in (600, EVIDENCE_BYTES):
        shown = shorten(rejection.output, limit)
        assert shown.startswith("Failed: test_a.py::test_it\n")
        assert "E       assert (6 * 9) == 42" in shown


async def test_many_failures_share_the_room_and_each_is_shown_named_or_counted(project):
    tests = "".join(f"def test_{n}():\n    assert {n} < 0, 'own words ' * 20\n" for n in range(47))
    rejection, _ = await refusal(project, {"test_a.py": tests}, PYTEST)
    shown = rejection.output
    assert all(re.search(rf"::test_{n}$", shown, re.MULTILINE) for n in range(47))
    assert len(failing_in(shown)) >= 8
    for limit in (EVIDENCE_BYTES, 3000, 1500, 600):
        shown = shorten(shown, limit)
        assert len(shown) <= limit
        assert shown.count("AssertionError: own words") >= len(failing_in(shown)) > 0
        assert f"Also failed: {47 - len(failing_in(shown))}\n" in shown
        counted = sum(map(int, re.findall(r"and (\d+) more", shown)))
        assert len(set(re.findall(r"::test_\d+", shown))) + counted == 47


def test_a_second_cut_counts_what_the_first_left_out():
    text = "x" * 57_000
    for limit in (6000, 5990, 3000, 600):
        text = clip(text, limit)
        (left_out,) = re.findall(r"([\d,]+) bytes left out", text)
        assert text.count("x") + int(left_out.replace(",", "")) == 57_000


@pytest.mark.parametrize("heading", ["", "Failed: test_it\n"])
@pytest.mark.parametrize("limit", [500, 1500])
def test_a_cut_keeps_the_failure_of_the_whole_before_that_of_one_change(heading, limit):
    whole = heading + "a frame\n" * 200 + "ValueError: of the whole"
    alone = heading + "a frame\n" * 200 + "ValueError: of one change"

    shown = shorten(whole_and_alone(whole, alone, "j7"), limit)

    assert "ValueError: of the whole" in foremost(shown)
    assert ("ValueError: of one change" in shown) == (limit == 1500)
    assert len(shown) <= limit + 100
