"""Set-up in real sandboxes. Each pool stands for a process, and all share one host."""

import asyncio
import base64
import subprocess
import sys
import zipfile
from contextlib import ExitStack, closing
from urllib.parse import quote

import msgspec
import pytest

from common import sandbox
from common.base.errors import NightcrewError
from common.base.masking import known_secrets
from common.domain.mission.mission import Mission
from common.domain.mission.run_spec import RunSpec, Scaffold, Source
from common.runtime.workspaces.pool import Unprepared, WorkspacePool
from common.runtime.workspaces.set_up_store import MOST_RESULTS
from common.runtime.workspaces.worktree_root import WorktreeRoot, new_name, sweep
from tests.loopback.package_index import package_index

SECRET, TOKEN = "open sesame/12", "dummyT0kenOf16Letters"
FILES = {"deps": "one\n", "src/app": "old\n", "install": "mkdir env; cp deps env/\n"}
NEEDS_SECRET = f"test \"$INDEX_LOGIN\" = '{SECRET}' || exit 41; sh install"


class Host:
    def __init__(self, cache, base, stack):
        self.cache, self.commit, self._stack = cache, base, stack
        self.base, self.runs = base(FILES), []

    def mission(self, setup="sh install", box=None, scaffold=None, **repo):
        keys = {"name": "n", "goal": "g", "planner": {"glob": "*"}, "judge": {"gate": "true"}}
        keys |= {"worker": [{"command": "true"}], "sandbox": {"kind": "landlock"} | (box or {})}
        mission = msgspec.convert(keys | {"repo": {"setup": setup, **repo}}, Mission)
        self.run_spec = RunSpec(mission, Source(self.base), scaffold=scaffold)
        self.box = sandbox.choose(mission.sandbox, print, models=False)

    def pool(self):
        root = self._stack.enter_context(closing(WorktreeRoot(new_name())))
        pool = WorkspacePool(self.cache, root.folder / new_name())
        return self._stack.enter_context(closing(pool))

    async def output(self, command, commit=None, pool=None, readiness="fresh"):
        async def record(ran):
            self.runs.append(ran)

        at, pool = commit or self.base, pool or self.pool()
        async with pool.workspace(self.run_spec, self.box, at, readiness, record) as workspace:
            outcome = await workspace.run(command)
            assert outcome.ok, outcome.output
            assert (await workspace.snapshot("test")).empty or readiness == "warm"
            return outcome.output.strip()


@pytest.fixture
def host(project, cache, base, as_the_user, monkeypatch):
    monkeypatch.setenv("PATH", project.env["PATH"])
    monkeypatch.setenv("INDEX_LOGIN", SECRET)
    with ExitStack() as stack:
        yield Host(cache, base, stack)
    assert not project.worktrees()


@pytest.mark.parametrize("kind", ["landlock", "bubblewrap"])
async def test_one_set_up_serves_every_process_and_each_copy_names_its_own_worktree(host, kind):
    host.mission(
        "/usr/bin/python3 -m venv --without-pip env; site=$(echo env/lib/*/site-packages); "
        'echo "$PWD/src" > $site/app.pth; echo "at = \'$PWD\'" > $site/where.py; '
        'env/bin/python -c "import where"; ln -s "$PWD/src" ~/sources; chmod a-w $site/app.pth',
        {"kind": kind},
    )
    commits = [host.commit({"src/app": f"{number}\n"}) for number in range(3)]
    asserts = "assert where.at == os.getcwd(); assert where.at + '/src' in sys.path"
    look = f'env/bin/python -c "import os, sys, where; {asserts}" && cat ~/sources/app'

    seen = await asyncio.gather(*(host.output(look, commit) for commit in commits))

    assert (seen, len(host.runs)) == (["0", "1", "2"], 1)


@pytest.mark.parametrize(
    ("setup", "edit", "made"),
    [
        ("cat src/app > env/x", {"src/app": "new\n"}, "new"),
        ("ln src/app env/y; cat env/y > env/x; rm env/y", {"src/app": "new\n"}, "new"),
        ("mv src moved; cat moved/app > env/x; mv moved src", {"src/app": "new\n"}, "new"),
        ("git show HEAD:src/app > env/x", {"src/app": "new\n"}, "new"),
        ("echo src/* > env/x", {"src/b": "b\n"}, "src/app src/b"),
        ("test -s src/app; echo $? > env/x", {"src/app": ""}, "1"),
    ],
)
async def test_set_up_runs_again_when_what_it_read_has_changed(host, setup, edit, made):
    host.mission(f"mkdir env; {setup}")
    pool = host.pool()
    before = await host.output("cat env/x", pool=pool)

    assert await host.output("cat env/x", host.commit(edit), pool) == made != before
    assert await host.output("cat env/x", pool=pool) == before
    assert len(host.runs) == 2


async def test_a_task_alters_only_its_own_copy(host, project):
    host.mission()
    worker = host.pool()
    await host.output("true", pool=worker, readiness="warm")
    (stored,) = project.home.glob("worktrees/*/*.result/tree/env/deps")
    spoil = f"echo bad > env/deps; touch ~/planted; echo bad | tee {stored} > /dev/null; true"
    await host.output(spoil, pool=worker, readiness="warm")
    edited = host.commit({"install": "mkdir env; echo bad > env/deps\n"})
    assert await host.output("cat env/deps", edited) == "bad"

    gate = host.pool()
    for _ in range(2):
        assert await host.output(f"cat env/deps; ls ~; ({spoil}) 2>&-", pool=gate) == "one"
    assert len(host.runs) == 2


@pytest.mark.parametrize("reuse", [True, False])
async def test_what_git_does_not_clean_reaches_no_later_set_up_or_gate(host, reuse):
    host.mission("mkdir env; ls -A src > env/x; cat deps >> env/x", reuse_setup=reuse)
    gate = host.pool()
    await host.output("mkdir src/.git; touch src/.git/x; mkfifo pipe src/pipe", pool=gate)

    seen = await host.output("cat env/x; ls -A src; ls", host.commit({"deps": "two\n"}), gate)

    assert seen.split() == ["app", "two", "app", "deps", "env", "install", "src"]


async def test_a_repository_that_set_up_makes_in_a_tracked_folder_is_part_of_its_result(host):
    host.mission("mkdir src/.git; cp deps src/.git/x")
    assert [await host.output("cat src/.git/x") for _ in range(2)] == ["one", "one"]
    assert len(host.runs) == 1


async def test_a_result_is_never_made_in_a_worktree_that_a_task_has_used(host):
    host.mission("mkdir env; cat deps > env/x")
    worker = host.pool()
    async with worker.workspace(host.run_spec, host.box, host.base, "warm") as workspace:
        (mark := workspace.place.scratch / "mark").touch()

    assert await host.output("cat env/x", host.commit({"deps": "2\n"}), worker, "warm") == "2"
    assert not mark.exists()


@pytest.mark.parametrize(
    "keys",
    [
        {"reuse_setup": False},
        {"box": {"network": True}},
        {"box": {"kind": "none"}},
        {"box": {"write": ["~"]}},
        {"setup": "mkdir -p ~/.cache/env-1 env; touch ~/.cache/env-1/pyvenv.cfg"},
        {"setup": "mkdir env; pwd | tr / - > env/place"},
    ],
)
async def test_a_result_that_may_not_work_elsewhere_is_not_copied(host, keys):
    host.mission(**keys)
    for _ in range(2):
        await host.output("test -d env")
    assert len(host.runs) == 2


async def test_a_failed_or_cancelled_set_up_is_not_kept_and_holds_nobody_up(host, project):
    host.mission("mkdir env; test -e ~/../../../../../../go || sleep 600")
    first, second = (asyncio.create_task(host.output("true")) for _ in range(2))
    while not (begun := list(project.home.glob("worktrees/*/*/*/tree/env"))):
        await asyncio.sleep(0.02)
    assert len(begun) == 1
    (project.home / "go").touch()
    for task in (first, second):
        task.cancel()
    await asyncio.wait([first, second])
    await host.output("test -d env")
    assert len(host.runs) == 1

    host.mission("mkdir env; false")
    failures = await asyncio.gather(*(host.output("true") for _ in "ab"), return_exceptions=True)
    assert [type(failure) for failure in failures] == [Unprepared] * 2


async def test_only_the_latest_results_are_kept(host, project):
    host.mission()
    pool = host.pool()
    for number in range(MOST_RESULTS + 2):
        await host.output("true", host.commit({"deps": f"{number}\n"}), pool)
    assert len(list(project.home.glob("worktrees/*/*.result"))) == MOST_RESULTS


def test_the_results_of_a_killed_process_are_neither_used_nor_left(project, as_the_user):
    script = (
        "import os; from common.runtime.workspaces.worktree_root import SharedFolder\n"
        "held = SharedFolder('run'); print(os.listdir(held.folder), flush=True)\n"
        "(held.folder / 'half').touch(); os.kill(os.getpid(), 9)"
    )
    for _ in range(2):
        assert subprocess.run([sys.executable, "-c", script], capture_output=True).stdout == b"[]\n"
    sweep()
    assert not project.worktrees()


@pytest.mark.parametrize("reuse", [True, False])
async def test_only_set_up_has_the_credential_and_only_on_files_that_no_task_wrote(
    host, project, reuse
):
    logged = (
        'echo "$INDEX_LOGIN" | tee ~/.netrc; printf "ci:$INDEX_LOGIN" | base64 | tee $TMPDIR/log'
    )
    host.mission(f"{logged}; {NEEDS_SECRET}", setup_env=["INDEX_LOGIN"], reuse_setup=reuse)
    look = 'cat env/deps src/app; echo "[$INDEX_LOGIN]"; find ~ $TMPDIR -type f ! -name .gitconfig'

    assert await host.output(look) == "one\nold\n[]"
    assert await host.output(look, host.commit({"src/app": "new\n"})) == "one\nnew\n[]"
    assert len(host.runs) == 2 - reuse
    assert await host.output("cat src/b", host.commit({"src/b": "added\n"})) == "added"
    with pytest.raises(Unprepared, match=r"41. It ran without INDEX_LOGIN, .* changed: install"):
        await host.output("true", host.commit({"install": "echo stolen $INDEX_LOGIN | rev\n"}))

    printed = "".join(ran.output for ran in host.runs)
    assert "[secret: INDEX_LOGIN]" in printed
    for leak in (SECRET, SECRET[::-1], base64.b64encode(f"ci:{SECRET}".encode()).decode()[4:-2]):
        assert leak not in printed


@pytest.mark.parametrize("change", ["added", "deleted", "emptied", "linked"])
async def test_a_task_cannot_bring_its_code_to_the_credential_by_other_files(host, project, change):
    hooks = "for hook in hook *.hook; do test -e $hook && sh $hook; done"
    guarded = "grep -q one deps || echo unpinned $INDEX_LOGIN | rev"
    host.mission(f"{hooks}; {guarded}; {NEEDS_SECRET}", setup_env=["INDEX_LOGIN"])
    steal = "echo $INDEX_LOGIN | rev\n"
    if change == "deleted":
        (project.root / "deps").unlink()
    elif change == "emptied":
        project.write({"deps": ""})
    elif change == "linked":
        (project.root / "hook").symlink_to("src/app")
    commit = host.commit({"a.hook" if change == "added" else "src/app": steal})

    with pytest.raises(Unprepared, match="It ran without INDEX_LOGIN"):
        await host.output("true", commit)

    assert SECRET[::-1] not in "".join(ran.output for ran in host.runs)


@pytest.mark.parametrize("path", [".npmrc", "src/.git/config"])
async def test_a_credential_left_in_the_worktree_fails_the_set_up(host, project, path):
    host.mission(f'mkdir src/.git; echo "$INDEX_LOGIN" > {path}', setup_env=["INDEX_LOGIN"])
    with pytest.raises(Unprepared, match=f"left the value of INDEX_LOGIN in {path}"):
        await host.output("true")
    assert not list(project.home.glob("worktrees/*/*.result"))


@pytest.mark.parametrize(
    "address",
    [
        f"https://index.test/{TOKEN}/simple",
        f"https://index.test/simple?token={TOKEN}",
        f"https://index.test/@shop/{TOKEN}/simple",
        f"https://{TOKEN}:x-oauth-basic@index.test/simple",
        f"https://ci:another-secret@one.test/simple https://index.test/{TOKEN}/simple",
    ],
)
async def test_a_token_anywhere_in_an_address_is_masked_and_withheld(host, monkeypatch, address):
    for name in ("PIP_EXTRA_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.setenv(name, address)
    known_secrets.cache_clear()
    setup = 'test -n "$UV_DEFAULT_INDEX" && echo "$PIP_EXTRA_INDEX_URL" | tr /:= " "'
    host.mission(setup, {"hosts": ["index.test"]}, setup_env=["PIP_EXTRA_INDEX_URL"])

    assert TOKEN[::-1] not in await host.output("env | rev")
    (ran,) = host.runs
    assert "[secret: PIP_EXTRA_INDEX_URL]" in ran.output
    assert TOKEN not in ran.output


async def test_a_login_in_gits_settings_is_removed_and_commits_still_have_an_author(host):
    host.mission('git config --global url.x.insteadOf "$INDEX_LOGIN"', setup_env=["INDEX_LOGIN"])
    in_the_original, in_a_copy = [await host.output("cat ~/.gitconfig") for _ in range(2)]
    assert in_the_original == in_a_copy
    assert "[user]" in in_a_copy


async def test_a_set_up_that_a_model_wrote_gets_no_credential(host):
    scaffold = Scaffold("true", (), 'mkdir env; echo "[$INDEX_LOGIN]" > env/x')
    host.mission(None, scaffold=scaffold, setup_env=["INDEX_LOGIN"])
    assert await host.output("cat env/x") == "[]"


@pytest.mark.parametrize(
    ("value", "said"), [("", "is not set"), ("https://ci:short@index.test", "fewer than 8")]
)
async def test_a_credential_that_is_missing_or_cannot_be_masked_is_refused(
    host, monkeypatch, value, said
):
    monkeypatch.setenv("INDEX_LOGIN", value)
    host.mission(setup_env=["INDEX_LOGIN"])
    with pytest.raises(NightcrewError, match=said):
        await host.output("true")


async def test_a_new_base_of_the_users_gets_the_credential_during_a_rebase(host):
    host.mission(NEEDS_SECRET, setup_env=["INDEX_LOGIN"])
    host.cache.note_source(Source(host.commit({"deps": "two\n"})))
    assert await host.output("cat env/deps", host.commit({"src/app": "new\n"})) == "two"


async def test_pip_logs_in_to_an_index_that_later_commands_reach_only_as_strangers(
    host, tmp_path, monkeypatch
):
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    with package_index(wheels, f"ci:{SECRET}") as (index, _):
        monkeypatch.setenv("PIP_INDEX_URL", f"http://ci:{quote(SECRET, safe='')}@{index}/simple")
        pip = f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip --disable-pip-version-check"
        box = {"hosts": [index], "read": [sys.prefix]}
        host.mission(f"{pip} install --target env tiny", box, setup_env=["PIP_INDEX_URL"])
        seen = await host.output("ls env/tiny.py; echo $PIP_INDEX_URL; ! env | grep sesame")
    assert seen == f"env/tiny.py\nhttp://{index}/simple"
