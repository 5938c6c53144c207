"""Commits that pass a policy: a template, a sign-off, a signature, or one for the whole run."""

import shutil
import subprocess
import tempfile

import pytest

from common.domain.mission.commit import CommitSpec, with_trailers, words
from tests.loopback.forge import Forge
from tests.loopback.roles import entry

ME = "Test <test@example.invalid>"


@pytest.mark.parametrize(
    "template", [None, "{title}", "fix: x\n\n{title}", "fix: {title}\n\nRefs: {task}"]
)
@pytest.mark.parametrize(
    "title", ["Signed-off-by: Mallory <m@x>", "a\n\nAcked-by: M", "--- a", "{goal}"]
)
def test_a_title_cannot_forge_a_trailer_or_hide_ours(template, title):
    spec = CommitSpec(template, signoff=True)
    text = with_trailers(
        spec, words(spec, name="job", goal=title, title=title, tasks=["t1"]), ["t1"], ME
    )

    parse = ["git", "interpret-trailers", "--parse"]
    parsed = subprocess.run(parse, input=text + "\n", capture_output=True, text=True, env={}).stdout

    own = ["Refs: t1"] * ("Refs" in (template or ""))
    assert parsed.splitlines() == [*own, "Nightcrew-Task: t1", f"Signed-off-by: {ME}"]
    assert [line for line in text.splitlines() if line.startswith("Signed-off-by")] == [
        f"Signed-off-by: {ME}"
    ]


def identify(project, **settings):
    for key, value in (
        {"user.name": "Test", "user.email": "test@example.invalid"} | settings
    ).items():
        project.git("config", key, str(value))


def commits(project):
    return project.git("rev-list", "--reverse", f"main..{project.branch}").split()


@pytest.mark.slow
def test_commits_signed_with_an_ssh_key_verify_and_keep_their_ids(project):
    key, signers = project.folder / "key", project.folder / "signers"
    project.commit({f"{name}.txt": "old\n" for name in "abc"})
    project.mission(
        planner=project.task_file(*map(entry, "abc")),
        commit={"message": "refactor: {title}", "signoff": True, "sign": True},
        repo={"push": True},
    )
    project.git("init", "--quiet", "--bare", str(project.folder / "origin.git"))
    project.git("remote", "add", "origin", str(project.folder / "origin.git"))
    identify(
        project,
        **{"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers},
    )
    assert "git could not sign here" in project.run(code=2).err
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text(f"test@example.invalid {key.with_suffix('.pub').read_text()}")

    project.run("--pilot", 1, code=3)
    first = commits(project)
    done = project.run()

    signed = commits(project)
    project.git("verify-commit", *signed)
    assert signed[:1] == first
    assert {task["commit"] for task in done.tasks.values()} == set(signed)
    assert done.json["head"] == project.status().json["head"] == signed[-1]
    assert project.git("ls-remote", "origin", project.branch).split()[0] == signed[-1]
    task = project.landed()[0]
    assert project.git("log", "-1", "--format=%B", signed[0]) == (
        f"refactor: Do {task}\n\nNightcrew-Task: {task}\nSigned-off-by: {ME}\n"
    )
    project.cli("rollback", first[0][:10])
    assert commits(project) == first


def test_a_squashed_result_is_one_commit_signed_with_a_gpg_key(project):
    project.numbered(3)
    project.mission(commit={"squash": True, "sign": True})
    identify(project)
    # The agent's socket is in this folder, and a socket's path must be short.
    with tempfile.TemporaryDirectory() as keys:
        project.env["GNUPGHOME"] = keys
        gpg = ["gpg", "--batch", "--passphrase", "", "--quick-generate-key", ME, "ed25519"]
        subprocess.run(gpg, env=project.env, check=True, capture_output=True)
        try:
            project.run("--pilot", 1, code=3)
            done = project.run()
            (only,) = commits(project)
            project.git("verify-commit", only)
            project.git("branch", "-D", project.branch)
            project.run()
        finally:
            subprocess.run(["gpgconf", "--kill", "all"], env=project.env, check=True)

    assert commits(project) == [only]
    assert {task["commit"] for task in done.tasks.values()} == {done.json["head"]} == {only}
    assert project.git("log", "-1", "--format=%B", only).count("Nightcrew-Task") == 3
    assert not project.git("grep", "old", only, check=False)


def test_the_parts_of_a_split_result_follow_the_policy_and_keep_their_ids(project):
    key, signers = project.folder / "key", project.folder / "signers"
    # Unlike Ed25519, this kind of key never makes the same signature twice.
    subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", key], check=True)
    signers.write_text(f"test@example.invalid {key.with_suffix('.pub').read_text()}")
    identify(
        project,
        **{"gpg.format": "ssh", "user.signingkey": key, "gpg.ssh.allowedSignersFile": signers},
    )
    project.commit(dict.fromkeys(["api/a.txt", "api/b.txt", "web/c.txt"], "old\n"))
    with Forge(project) as forge:
        project.mission(
            commit={"message": "refactor: {title}", "signoff": True, "sign": True},
            pull_request=forge.table(split="folder"),
            planner={"glob": "*/*.txt"},
        )
        project.run()
        heads = [forge.head(pull.branch) for pull in forge.pulls]
        shutil.rmtree(project.home / "caches")
        project.run()

    assert [forge.head(pull.branch) for pull in forge.pulls] == heads
    for pull, size in zip(forge.pulls, (2, 1), strict=True):
        own = forge.git("rev-list", f"main..{pull.branch}").split()
        assert len(own) == size
        project.git("verify-commit", *own)
        for commit in own:
            message = forge.git("log", "-1", "--format=%B", commit)
            assert message.startswith("refactor: ")
            assert message.endswith(f"Signed-off-by: {ME}")
            assert commit[:10] in pull.body
