"""Building from an empty commit."""

import os
import shutil

import pytest

from tests.loopback import call, calls, steps
from tests.loopback.roles import DONE, about, bash, by_task, verdict

BROWSE = """\
python -m http.server --bind 127.0.0.1 "$1" >/dev/null 2>&1 &
until python -c "import socket; socket.create_connection(('127.0.0.1', $1))" 2>/dev/null; do
    sleep 0.05
done
chromium --headless --no-sandbox --disable-gpu --disable-background-networking \\
    --dump-dom "http://127.0.0.1:$1/"
"""


def write(path, text):
    return call("write", path=path, text=text)


def feature(name, check, **more):
    return {"id": name, "title": f"Add {name}", "steps": [f"Try {name}"], "check": check} | more


def test_the_skeleton_and_its_feature_list_bind_the_workers(project, provider):
    features = [feature(name, f"sh checks/has {name}") for name in ("add", "cheat")]

    def submit(**changes):
        whole = {"setup": "mkdir -p build", "smoke": "test -d build && sh app.sh"}
        return call(
            "submit_project", **whole | {"features": features, "protect": ["checks/"]} | changes
        )

    planner = steps(
        submit(),
        calls(write("app.sh", "true\n"), write("checks/has", "test -e $1.sh\n")),
        submit(features=[feature("vague", "", steps=[])]),
        submit(smoke="echo broken; false"),
        submit(),
    )
    worker = by_task(
        {
            "add": steps(write("add.sh", "true\n"), DONE),
            "cheat": steps(call("edit", path="checks/has", old="test -e $1.sh", new="true"), DONE),
        }
    )
    project.commit()
    project.mission(
        planner={"model": project.model(provider, "planner", planner), "initialize": True},
        worker={"model": project.model(provider, "worker", worker), "attempts": 1},
        judge={"gate": "test ! -e app.sh || sh -n app.sh"},
    )
    provider.add("planner", by_task({None: planner, "cheat": steps(call("submit_plan", tasks=[]))}))

    done = project.run(code=1)

    assert done.states == {"skeleton": "accepted", "add": "accepted", "cheat": "failed"}
    assert done.tasks["cheat"]["cause"] == "protected"
    assert project.files_on_branch() == ["add.sh", "app.sh", "checks/has"]
    empty, _, _, vague, broken = about(provider.requests, None)[-1].results
    assert "not written a skeleton" in empty
    assert "no verification steps" in vague
    assert "needs a check" in vague
    assert "broken" in broken
    shown = project.cli("show", "add").out
    assert shown.index("The smoke test") < shown.index("Prompt:")
    assert not provider.refusals


@pytest.mark.slow
def test_a_web_feature_is_verified_in_a_real_browser_inside_the_sandbox(project, provider):
    if not shutil.which("chromium", path=project.env["PATH"]):
        assert not os.environ.get("CI"), "chromium is not installed"
        pytest.skip("chromium is not installed")

    def judge(seen):
        if "- Try answer" not in seen.prompt:
            return verdict("accept")
        if not seen.step:
            return bash("sh browse 8000 2>&1")
        return verdict("accept" if "<body>42" in seen.last else "retry", seen.last)

    planner = steps(
        calls(write("index.html", '<body><script src="app.js"></script>'), write("browse", BROWSE)),
        call(
            "submit_project",
            smoke="test -s index.html",
            features=[feature("answer", "", paths=["app.js"])],
            protect=["browse"],
        ),
    )
    worker = steps(write("app.js", "document.body.prepend(6 * 7)"), DONE)
    project.commit()
    project.mission(
        planner={"model": project.model(provider, "planner", planner), "initialize": True},
        worker={"model": project.model(provider, "worker", worker), "attempts": 1},
        judge={"gate": "true", "model": project.model(provider, "judge", judge)},
        sandbox={"kind": "bubblewrap"},
    )

    done = project.run()

    assert done.tasks["answer"]["verified"] == ["review", "gate"]
    assert "<body>42" in about(provider.requests, "answer", "judge")[1].last
    assert not provider.refusals
