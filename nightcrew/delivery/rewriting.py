"""Signs or squashes the gated commits, on the host that delivers them. Their trees stay the same.

A signature differs each time that it is made. So the commits go into the run's log, and every
later command, on any host, delivers those.
"""

import tempfile
from pathlib import Path

from common.base.errors import NightcrewError
from common.base.text import one_line
from common.base.threads import blocking
from common.bus.log import Log
from common.domain.mission.run_spec import NOBODY, RunSpec
from common.domain.protocol.events import Rewritten
from common.domain.state.state import State
from common.git.cache import Cache
from common.git.command import GitError
from common.git.repository import Repository
from common.runtime.transfer.bundles import Bundles
from judge.gate.stack import message_for

_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"


def require_means(repository: Repository, run_spec: RunSpec) -> None:
    """Find out before the run what would otherwise be found out after it."""
    spec, source = run_spec.mission.commit, run_spec.source
    committer = source.committer or source.author
    if spec.signoff and committer == NOBODY:
        raise NightcrewError(
            "commit.signoff needs your name and address, and git has none. "
            "Set them with `git config user.name` and `git config user.email`."
        )
    if spec.sign:
        who = f"{committer} 0 +0000"
        trial = f"tree {_EMPTY_TREE}\nauthor {who}\ncommitter {who}\n\nA trial"
        with tempfile.TemporaryDirectory() as objects:
            signed(repository, trial.encode(), Path(objects))


async def rewrite(repository: Repository, state: State, bundles: Bundles) -> None:
    """Returns once the head has its commit, with no pause in which another could land."""
    log = Log(bundles.bus, bundles.run)
    while state.awaits_rewriting:
        head, base = state.gated_branch_head, state.branch_base
        tasks = [task for landing in state.branch_landings for task in landing.tasks]
        await bundles.fetch(head)
        commits = await blocking(_made, repository, bundles.cache, state, head, base, tasks)
        await log.report(Rewritten(commits))
        # Another follower of the run may have been first.
        latest = await log.load()
        assert latest
        state.delivered.update(latest.delivered)


def store(cache: Cache, state: State, gated: str) -> str:
    """Put the commit that stands for a gated head, which the cache has, beside that."""
    if (head := state.as_delivered(gated)) != gated:
        for known in list(state.delivered.values()):
            cache.objects.write("commit", known.text)
        if cache.objects.tree_of(head) != cache.objects.tree_of(gated):
            raise NightcrewError(f"The log's commit {head} has a tree that did not pass the gate.")
    return head


def _made(
    repository: Repository, cache: Cache, state: State, head: str, base: str, tasks: list[str]
) -> tuple[tuple[str, bytes], ...]:
    run_spec, objects, spec = state.run_spec, cache.objects, state.mission.commit
    chain, parent = list[tuple[str, bytes]](), head
    while parent != base and parent not in state.delivered:
        chain.append((parent, text := objects.read(bytes.fromhex(parent))))
        parent = text.split(b"\n", 2)[1].removeprefix(b"parent ").decode()
        if spec.squash:
            message = message_for(run_spec, one_line(run_spec.mission.goal), tasks)
            chain, parent = (
                [(head, b"%s\n\n%s\n" % (text.partition(b"\n\n")[0], message.encode()))],
                base,
            )
    parent, made = store(cache, state, parent), []
    for gated, text in reversed(chain):
        text = with_parent(text, parent)
        parent = objects.write("commit", text).hex()
        if spec.sign:
            parent = signed(repository, text, cache.path / "objects")
        made.append((gated, objects.read(bytes.fromhex(parent))))
    return tuple(made)


def with_parent(commit: bytes, parent: str) -> bytes:
    tree, _, rest = commit.split(b"\n", 2)
    return b"\n".join([tree, f"parent {parent}".encode(), rest])


def signed(repository: Repository, commit: bytes, objects: Path) -> str:
    try:
        return repository.signed(commit, objects)
    except GitError as error:
        raise NightcrewError(
            f"commit.sign is set, but git could not sign here: {one_line(str(error), 400)}. "
            "Make `git commit -S` work in this repository, with user.signingkey and gpg.format."
        ) from None
