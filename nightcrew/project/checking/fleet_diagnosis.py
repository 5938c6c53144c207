"""Why set-up or a gate that may pass on a laptop fails on a fleet, from the command's output."""

import re
from collections.abc import Iterator

from common.base.text import one_line, some, uncoloured
from common.sandbox.hidden import line_to_add
from nightcrew.project.checking.closed_network import DENIED, NO_ROUTE, ClosedNetwork
from nightcrew.project.checking.diagnosis import MISSING
from nightcrew.project.checking.role_trial import Finished
from nightcrew.project.project import Project

_NO_LOGIN = re.compile(r"\bE?40[13]\b|Unauthorized|User for \S+:|ENEEDAUTH")
_NO_VENV = re.compile(r"ensurepip is not\s+available")
_OTHER_PYTHON = re.compile(r"requires a different Python|Requires-Python", re.IGNORECASE)


def diagnose(project: Project, failed: Finished) -> str:
    # The error of a planner's command quotes its output.
    output = uncoloured(failed.error if failed.output is None else failed.output)
    causes = [*_of_image(project, output)] if failed.kind else []
    if failed.in_set_up:
        causes = [*_of_set_up(project, output)] or causes
    elif failed.output is not None:
        causes = [*_of_gate(project, failed.kind, output)] or causes
    elif not causes:
        return ""
    heading = "If it passes on your machine, the likely cause:"
    if not causes:
        heading = "Its output names no cause. If it passes on your machine:"
        causes = [
            "The fleet has only its image's tools, and none of your untracked files or variables",
            f"Its sandbox is {failed.kind}. To try that here, "
            + line_to_add("sandbox", "kind", failed.kind),
        ]
    return "\n".join([heading, *(f"  - {cause}." for cause in causes)])


def _of_set_up(project: Project, output: str) -> Iterator[str]:
    if "nightcrew refused a connection" in output:
        yield "The host that is named above must be in sandbox.hosts, and in the operator's file"
    elif _NO_LOGIN.search(output) and (names := project.mission.repo.setup_env):
        yield f"The package index refuses the login in {some(names)}, which the operator sets"
    elif _NO_LOGIN.search(output):
        yield (
            "The package index wants a login. Name its variable in repo.setup_env, and have the "
            "operator set it and list it in the models file's setup_env"
        )
    elif NO_ROUTE.search(output) or "timed out" in output:
        yield "The fleet cannot reach the package index. The operator may need a NetworkPolicy"


def _of_gate(project: Project, kind: str, output: str) -> Iterator[str]:
    mission = project.mission
    closed = ClosedNetwork(kind, mission.sandbox, output, mission.judge.gate, here=False)
    for cause in closed.causes():
        yield f"{cause}. The operator's file must allow the same under its [sandbox]"
    denied = "\n".join(filter(DENIED.search, output.splitlines()))
    if kind == "landlock" and re.search(r"(?<![\w/])/tmp/(?!nightcrew-|.*/worktrees/)", denied):
        yield "Landlock closes /tmp. Have the tests use $TMPDIR"


def _of_image(project: Project, output: str) -> Iterator[str]:
    if _OTHER_PYTHON.search(output):
        yield "The image has another Python. Build it with --build-arg PYTHON_VERSION=X.Y"
    elif _NO_VENV.search(output):
        yield "The image's Python cannot make virtual environments. Add python3-venv to the image"
    elif missing := MISSING.search(output):
        carried = some(project.run_spec.source.carry)
        yield (
            f"The fleet has no {one_line(missing[missing.lastindex or 0])}"
            + f", and gets no {carried} from your checkout" * bool(carried)
            + ". Install it with repo.setup, or have the operator add it to the image"
        )
