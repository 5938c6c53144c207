"""Works out the tree that git would record, for one job's worth of commands in a worktree."""

import hashlib
import os
import stat
from pathlib import Path

from common.domain.mission.scope import within
from common.domain.mission.task import Change
from common.git import incoming, plain, staging, untrusted
from common.git.cache import Cache
from common.git.command import GitError
from common.git.guest import Guest, Staging
from common.git.host import Differences, Host
from common.git.incoming import Incoming, Vet
from common.git.objects import FOLDER, SUBMODULE, TreeEntry
from common.git.trees import TreeEdit, edited, entry_at


class Recorder:
    """The host's index follows the last snapshot, so that the next one reads only what is new.

    What git would record depends on the guest's index, though, and not on earlier snapshots.
    Where the two can differ, the host's index is first made to track what the guest's tracks.
    """

    def __init__(
        self, root: Path, cache: Cache, host: Host, guest: Guest, carried: tuple[str, ...]
    ) -> None:
        self._root, self._cache, self._host, self._guest = root, cache, host, guest
        self._carried = carried
        self.begin("")

    def begin(self, base: str, restored: list[TreeEdit] | None = None) -> None:
        """After the files and the guest were made anew."""
        self._base = base
        self._began = self._settled = self._host.now()
        self._written = {edit.path for edit in restored or ()}
        # What the last snapshot took from the guest, and where it overruled the files.
        self.staging, self._overruled = Staging({}), set[bytes]()
        # Entries of the host's index that a refused snapshot left behind.
        self._unfinished = set[bytes]()

    def note_restored(self) -> None:
        """What the host has written so far is no command's doing."""
        self._settled = self._host.now()

    def tree(self, suspects: list[bytes] | None, now: Staging, vet: Vet) -> bytes | None:
        """None if nothing has changed since the last snapshot.

        `suspects` are the only files that can differ from that snapshot, if that is known.
        """
        host, objects = self._host, self._cache.objects
        seen = host.differences(self._base) if suspects is None else Differences([], suspects, {})
        found = seen._replace(present=[p for p in seen.present if not self._as_in(host.commit, p)])
        self._written.update(set(found.paths()) - self._overruled)
        so_far = Change(self._base, host.commit)
        earlier = [] if so_far.empty else self._cache.edits(so_far)
        # Git does not list a file that has come back if a rule ignores it.
        back = any(not edit.new and self._is_back(edit) for edit in earlier)
        exact = not (back or self._unfinished)
        if exact and not found.paths() and now == self.staging:
            return None
        if exact and not (now or self.staging):
            # Files that were only touched are stored already, and just their entries are stale.
            noted = seen.present[: plain.MOST_FILES + 1]
            known = {path: self._cache.entry(host.commit, os.fsdecode(path)) for path in noted}
            vet(self._incoming(found))
            simple = not (found.gone or found.submodules)
            if simple and (changes := plain.read(self._root, objects, known)):
                host.note(changes)
                return edited(objects, objects.tree_of(host.commit), changes)
            if not earlier:
                self._unfinished.update(found.paths())
                host.add(found)
                return self._finish(found.present)
        return self._from_the_base(earlier, now, vet)

    def _from_the_base(self, earlier: list[TreeEdit], now: Staging, vet: Vet) -> bytes:
        host, objects = self._host, self._cache.objects
        self._refuse_carried(now)
        self._written.update(filter(self._is_written, now.entries))
        given = staging.StagingInputs(
            self._root,
            objects,
            self._in_base,
            self._is_written,
            self._began,
            None if now.emptied else self._guest.commits_on_base(),
        )
        plan = staging.plan(now.entries, given)
        stale = {*(edit.path for edit in earlier), *self._overruled, *self._unfinished}
        self._unfinished = stale | plan.tracked.keys()
        host.put({path: self._in_base(path) for path in stale} | plan.tracked)

        dropped = [path for path, entry in plan.tracked.items() if not entry]
        seen = host.differences(self._base, dropped)
        edited_files = (
            p for p in seen.present if p in now.entries or not self._as_in(self._base, p)
        )
        # Git may find a file equal to its stand-in, and it has to be vetted all the same.
        staged = (path for path, entry in plan.tracked.items() if entry and self._is_file(path))
        found = seen._replace(present=list(dict.fromkeys([*edited_files, *staged])))
        found = found.without(plan.standing.__contains__)
        self._unfinished.update(found.paths())
        unfiled = [
            (entry, incoming.from_index(self._root, objects, path, entry))
            for path, entry in plan.standing.items()
            if entry and entry != self._in_base(path)
        ]
        linked = (p for p, e in plan.tracked.items() if e and e.mode == SUBMODULE)
        names = [Incoming(os.fsdecode(path), 0, bytes) for path in linked]
        vet([*names, *self._incoming(found), *(file for _, file in unfiled)])

        for entry, file in unfiled:
            if entry.mode != SUBMODULE:
                objects.write("blob", file.contents())
        host.put(plan.standing)
        host.add(found)
        if plan.modes:
            tree = host.write_tree()
            stored = ((path, entry_at(objects, tree, path)) for path in plan.modes)
            host.put({path: TreeEntry(plan.modes[path], e.sha) for path, e in stored if e})
        tree = self._finish([*found.present, *(os.fsencode(file.path) for _, file in unfiled)])
        self.staging, self._overruled = now, {*plan.standing, *plan.modes}
        return tree

    def _finish(self, wanted: list[bytes]) -> bytes:
        """`git update-index` passes over a path that it does not allow, and reports success."""
        tree = self._host.write_tree()
        for path in wanted:
            if entry_at(self._cache.objects, tree, path) is None:
                raise GitError(f"git does not record {os.fsdecode(path)}. Give it another name")
        self._unfinished = set()
        return tree

    def _refuse_carried(self, now: Staging) -> None:
        for path, staged in now.entries.items():
            new = staged and staged.entry.mode != SUBMODULE and not self._in_base(path)
            if new and within(os.fsdecode(path), self._carried):
                raise GitError(
                    f"{os.fsdecode(path)} was added, but is carried in from your checkout. "
                    "Leave it out of `git add`, or out of repo.carry"
                )

    def _incoming(self, found: Differences) -> list[Incoming]:
        names = (Incoming(os.fsdecode(path), 0, bytes) for path in found.submodules)
        return [*names, *(incoming.from_disk(self._root, path) for path in found.present)]

    def _in_base(self, path: bytes) -> TreeEntry | None:
        found = self._cache.entry(self._base, os.fsdecode(path))
        return found if found and found.mode != FOLDER else None

    def _is_file(self, path: bytes) -> bool:
        found = untrusted.status(self._root, path)
        return found is not None and not stat.S_ISDIR(found.st_mode)

    def _is_back(self, deletion: TreeEdit) -> bool:
        if deletion.old and deletion.old.mode == SUBMODULE:
            return untrusted.status(self._root, deletion.path) is not None
        return self._is_file(deletion.path)

    def _is_written(self, path: bytes) -> bool:
        if path in self._written:
            return True
        found = untrusted.status(self._root, path)
        return found is not None and found.st_ctime_ns > self._settled

    def _as_in(self, commit: str, path: bytes) -> bool:
        """Git calls a file modified if its line ends predate `.gitattributes`.

        It normalises them once the file is written to, and otherwise only by an accident of timing.
        """
        entry, file = self._cache.entry(commit, os.fsdecode(path)), self._root / os.fsdecode(path)
        status = file.lstat()
        if not (entry and entry.mode == plain.mode_of(status) and stat.S_ISREG(status.st_mode)):
            return False
        digest, returns = hashlib.sha1(b"blob %d\0" % status.st_size), False
        with file.open("rb") as opened:
            while chunk := opened.read(65536):
                digest.update(chunk)
                returns = returns or b"\r" in chunk
        if digest.digest() != entry.sha:
            return False
        return not (returns and self._is_written(path) and plain.converted(self._root, path, b"\r"))
