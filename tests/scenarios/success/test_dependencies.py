"""A gate that runs with other dependencies than a change declares has verified nothing."""

import json

import pytest

from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Rung, SandboxSpec
from common.domain.mission.run_spec import RunSpec, Source
from common.test_sources.revision import Revision
from judge.dependencies.comparison import compare
from judge.dependencies.installed import satisfies

INSTALLED = {
    ".venv/pyvenv.cfg": "",
    ".venv/lib/python3.11/site-packages/packaging-21.3.dist-info/METADATA": "",
    ".venv/lib/python3.11/site-packages/typing_extensions-4.9.0.dist-info/METADATA": "",
    "node_modules/left-pad/package.json": '{"version": "1.3.0"}',
}


def pyproject(*wanted, more=""):
    return f"[project]\ndependencies = {json.dumps(wanted)}\n{more}"


def package(wanted, **more):
    return json.dumps({"dependencies": {"left-pad": wanted}, **more})


def lock(version, own):
    return (
        f'[[package]]\nname = "packaging"\nversion = "{version}"\n'
        f'[[package]]\nname = "app"\nversion = "{own}"\nsource = {{ editable = "." }}\n'
    )


def npm_lock(version, own):
    return json.dumps({"packages": {"": {"version": own}, "node_modules/left-pad": version}})


MISMATCHED = [
    ("requirements.txt", "packaging==21.3", "packaging==24.2"),
    ("requirements/dev.txt", "packaging", "packaging\r\nrequests\r\n"),
    ("requirements.txt", "packaging\ntyping-extensions", "packaging"),
    ("requirements.txt", "packaging", "packaging @ git+https://example.invalid/packaging"),
    ("requirements.txt", "-r a.txt", "-r b.txt"),
    ("pyproject.toml", pyproject("packaging>=21"), pyproject("packaging>=24")),
    ("pyproject.toml", pyproject("packaging"), "[project"),
    ("pyproject.toml", *(f'[tool.poetry.dependencies]\npackaging = "^{v}"' for v in (21, 24))),
    ("pyproject.toml", *(f'tool.hatch.envs.a.dependencies = ["packaging<{v}"]' for v in (22, 21))),
    ("requirements/test/base.txt", "packaging==21.3", "packaging==24.2"),
    ("setup.cfg", *(f"[options]\ninstall_requires =\n  packaging>={v}" for v in (21, 24))),
    ("setup.py", *(f"R = ['packaging>={v}']\nsetup(install_requires=R)" for v in (21, 24))),
    ("uv.lock", lock("21.3", 1), lock("24.2", 1)),
    ("packages/a/package.json", package("^1.3.0"), package("^2.0.0")),
    ("package.json", package("1.3.0"), package("1.3.0", overrides={"a": "2"})),
    ("package-lock.json", *(npm_lock({"version": v}, "1") for v in ("1.3.0", "1.3.1"))),
    ("pnpm-lock.yaml", "  left-pad@1.3.0: {}", "  left-pad@1.3.1: {}"),
]
MATCHING = [
    ("requirements.txt", "packaging==21.3\nmock", "# Sorted.\nmock\nPackaging == 21.3  # old"),
    ("requirements.txt", "packaging==21.3", "packaging>=21\ntyping_extensions"),
    ("requirements.txt", "packaging==20.0", "packaging==21.3 \\\n  --hash=sha256:00"),
    ("docs/requirements.txt", "sphinx==6", "sphinx==7\nfuro"),
    ("pyproject.toml", pyproject("packaging"), pyproject("packaging", more='version = "2"')),
    ("pyproject.toml", '[tool.poetry.dependencies]\npackaging = "^21"', pyproject("packaging<22")),
    ("setup.py", "setup(name='a')", 'setup(name="a", packages=["packaging"])'),
    ("uv.lock", lock("21.3", 1), lock("21.3", 2)),
    ("package.json", package("1.3.0"), package("^1.2", version="2.0.0", scripts={"a": "b"})),
    ("package-lock.json", *(npm_lock({"version": "1.3.0"}, own) for own in "12")),
]


@pytest.fixture
def compared(tmp_path, monkeypatch):
    for name, text in INSTALLED.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)

    def compared(edit, carry=(), **box):
        roles = {"planner": PlannerSpec(), "worker": (Rung(),), "judge": JudgeSpec("t")}
        mission = Mission("m", "Goal.", sandbox=SandboxSpec(**box), **roles)
        source = Source("base", checkout=str(tmp_path), carry=carry)
        return compare(RunSpec(mission, source), [Revision(*edit)])

    return compared


@pytest.mark.parametrize("edit", [*MISMATCHED, *MATCHING])
def test_only_an_edit_that_the_carried_folder_does_not_match_is_refused(compared, edit):
    assert bool(compared(edit, (".venv", "node_modules")).rejection) == (edit in MISMATCHED)


@pytest.mark.parametrize("active", [True, False])
def test_an_environment_that_is_active_or_in_sandbox_read_counts_as_a_carried_one(
    compared, tmp_path, monkeypatch, active
):
    venv = str(tmp_path / ".venv")
    monkeypatch.setenv("VIRTUAL_ENV", venv * active)
    read, unknown = (venv,) * (not active), ("requirements.txt", "mock==1", "mock==2")

    assert f"those in {venv}" in compared(MISMATCHED[0], read=read).rejection.reason
    assert compared(MATCHING[1], read=read) == (None, ())
    assert compared(unknown, read=read) == (None, ("requirements.txt",))
    assert compared(MISMATCHED[0], read=read, network=True) == (None, ("requirements.txt",))


@pytest.mark.parametrize(
    ("wanted", "good", "bad"),
    [
        ("^1.2.3", "1.9.0", "2.0.0"),
        ("^0.2.3", "0.2.9", "0.3.0"),
        ("~1.2.3", "1.2.9", "1.3.0"),
        ("1.x", "1.4.0", "2.0.0"),
        (">=1.2 <2 || 3.0.0", "3.0.0", "2.1.0"),
        ("1.0.0-next.1", "1.0.0-next.1", "1.0.0-next.2"),
    ],
)
def test_versions_are_compared_as_their_tools_do(wanted, good, bad):
    assert satisfies(good, wanted)
    assert not satisfies(bad, wanted)


@pytest.mark.slow
def test_a_bump_lands_only_once_set_up_installs_it_and_is_warned_of_if_nothing_does(project):
    files = {"requirements.txt": "packaging==21.3\n", "a/requirements.txt": "packaging # old\n"}
    project.commit({".gitignore": ".venv\nnode_modules\n"} | files)
    project.write(INSTALLED)
    bump = {"command": "sed -i 's/21.3/24.2/; s/old/new/' {paths}"}
    keys = {"planner": {"glob": "**/requirements.txt"}, "worker": bump}
    project.mission(**keys)

    done = project.run(code=1)

    assert done.paths("accepted") == ["a/requirements.txt"]
    (reason,) = (task["reason"] for task in done.tasks.values() if task["cause"] == "dependencies")
    assert "repo.setup" in reason
    assert "packaging ==24.2 is wanted, and 21.3 is installed" in reason

    project.mission(**keys, repo={"setup": "true"})
    project.cli("retry")
    assert project.run().json["warnings"] == []

    project.mission(**keys, repo={"carry": []})
    assert "the dependencies in requirements.txt have changed" in project.run("--fresh").err
