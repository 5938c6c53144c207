"""A worktree that is reused from task to task.

It has two git directories: the host's, which is described in `host`, and the one that commands
see, which is described in `guest`.

Git can do all that is done here, at the price of several processes that each look at every file.
Where inotify or a scan tells what was touched and the edits are plain, no process is needed.
"""

import os
import stat
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Literal

from common.base import files
from common.domain.mission.run_spec import NOBODY
from common.domain.mission.scope import literal, within
from common.domain.mission.task import Change
from common.git import plain, set_up, submodules, untrusted
from common.git.cache import Cache
from common.git.command import GitError
from common.git.guest import Guest, GuestSettings
from common.git.host import Host
from common.git.incoming import Vet
from common.git.objects import FOLDER, SUBMODULE, TreeEntry
from common.git.recorder import Recorder
from common.git.scan import Scan
from common.git.trees import TreeEdit, edits, folders_of
from common.git.unlisted import unlisted
from common.git.watch import WriteWatcher

_OWNERS = {stat.S_IFREG: stat.S_IRUSR | stat.S_IWUSR, stat.S_IFDIR: stat.S_IRWXU}

# What tells which paths were written to.
Tracking = Literal["git", "scan", "inotify"]


class Worktree:
    def __init__(
        self,
        cache: Cache,
        folder: Path,
        carried: tuple[str, ...] = (),
        tracking: Tracking = "git",
        checkout: Path | None = None,
    ) -> None:
        """The `carried` paths come from the user's `checkout`, and are part of no change."""
        self.root, self.cache = folder / "tree", cache
        self.root.mkdir(parents=True)
        self._carried, self._checkout = carried, checkout
        self._host, self._guest = Host(cache, folder / "git", self.root), Guest(self.root, cache)
        self._recorder = Recorder(self.root, cache, self._host, self._guest, carried)
        # It takes effect at the next reset.
        self.likeness = GuestSettings()
        # The commit that the work started from.
        self.base = ""
        # What set-up made, and whether a change has taken any of that, which a reset then removes.
        self._kept = set_up.Output()
        self.took_from_set_up = False
        self._tracker = WriteWatcher(self.root) if tracking == "inotify" else Scan(self.root)
        if tracking == "git":
            self._tracker.close()
        # What may lie about beside the commit's files, unknown to the tracker.
        self._litter: Literal["nothing", "ignored", "anything"] = "nothing"

    @property
    def commit(self) -> str:
        """The commit that the files were last known as."""
        return self._host.commit

    def reset(self, base: str, *, keep_ignored: bool) -> None:
        self._start_at(base, base, self._suspects(), keep_ignored)

    def restore(self, commit: str, *, keep_ignored: bool = True) -> None:
        """Make the files those of `commit`. To a command, they are edits on top of the base."""
        suspects = self._suspects()
        if commit != self.commit or not self._staging_is_recorded():
            self._start_at(self.base, commit, suspects, keep_ignored)
            return
        # Only what happened since the last snapshot is undone, so a worker keeps its own commits.
        self._restore(commit, suspects, keep_ignored, None)
        self._recorder.note_restored()
        self._tracker.clear()

    def snapshot(self, label: str, vet: Vet = lambda _: None) -> str:
        """What git would record, as one commit on the base, or the base if they are equal.

        `vet` gets the new and edited files first, and can raise to keep them out of git.
        """
        suspects, staging = self._suspects(), self._guest.staging()
        if suspects is None or staging or self._recorder.staging:
            self._litter = "anything"
        self._exclude(staging.excludes)
        kept = frozenset(self._kept.paths)
        self.took_from_set_up |= any(within(os.fsdecode(path), kept) for path in staging.entries)
        tree = self._recorder.tree(None if suspects is None else [*suspects], staging, vet)
        if tree is None:
            return self.commit
        objects = self.cache.objects
        if tree == objects.tree_of(self.base):
            self._host.commit = self.base
        else:
            self._host.commit = objects.write_commit(tree, self.base, NOBODY, 0, label)
            self.cache.mark_complete(self.commit)
        self._tracker.clear()
        if suspects is None:
            self._host.index.save()  # An agent may now wait for minutes, and should not hold it.
        return self.commit

    def keep_untracked(self) -> None:
        """After set-up: what it made stays through resets, and is part of no change."""
        made, filled = set_up.output_of(self.root, self._host), []
        for path in self._host.index.submodules():
            if self._source_of(path) is None and untrusted.status(self.root, path + b"/.git"):
                # It leads into the guest, which is made anew.
                files.remove(self.root / os.fsdecode(path) / ".git")
                filled.append(os.fsdecode(path))
        self._kept = made._replace(paths=(*made.paths, *filled))

    @property
    def kept(self) -> set_up.Output:
        return self._kept

    def keep_copied(self, made: set_up.Output) -> None:
        """Like `keep_untracked`, for what set-up made in another worktree."""
        self._kept, self._litter = made, "anything"

    def forget_untracked(self) -> None:
        self._kept, self._litter, self.took_from_set_up = set_up.Output(), "anything", False

    def close(self) -> None:
        self._tracker.close()

    def _staging_is_recorded(self) -> bool:
        try:
            return self._guest.staging().says_the_same_as(self._recorder.staging)
        except GitError:
            return False

    def _start_at(
        self, base: str, commit: str, suspects: dict[bytes, TreeEntry] | None, keep_ignored: bool
    ) -> None:
        self._guest.discard_if_touched()
        self._exclude()
        self._restore(commit, suspects, keep_ignored, base)
        self.base, index = base, self._host.index
        restored = [] if commit == base else self.cache.edits(Change(base, commit))
        unstaged = self._plain_to_see(restored)
        if restored:
            index = index.draft()
        for path, _, new in restored:
            if new and new.mode == SUBMODULE:
                index.put(path, new, None)
        for path, old, _ in unstaged:
            if old:
                index.put(path, old, None)
            else:
                index.remove(path)
        self._guest.show(base, index, self._host.excludes, self.likeness)
        self._recorder.begin(base, restored)
        if len(unstaged) < len(restored):
            self._guest.reread()
        self._tracker.clear()

    def _plain_to_see(self, restored: list[TreeEdit]) -> list[TreeEdit]:
        """The edits that `git add -A` would find again. The others have to be staged."""
        ignored = set[bytes]()
        if any(not edit.old for edit in restored):
            ignored.update(self._host.listing("ls-files", "-zci", "--exclude-standard"))

        def hidden(path: bytes, old: TreeEntry | None, new: TreeEntry | None) -> bool:
            if any(entry and entry.mode == SUBMODULE for entry in (old, new)):
                return True
            if old and new:
                before, after = (b"\r\n" in self.cache.objects.read(e.sha) for e in (old, new))
                return before != after
            return path in ignored if new else untrusted.status(self.root, path) is not None

        staged = {edit.path for edit in restored if hidden(*edit)}
        return [e for e in restored if staged.isdisjoint([e.path, *folders_of(e.path)])]

    def _suspects(self) -> dict[bytes, TreeEntry] | None:
        """The files that were written to. None if that is not known, or if more has happened."""
        touched = self._tracker.touched()
        outer = {path for path in touched or () if path.partition(b"/")[0] != b".git"}
        if outer != touched:
            self._guest.note_touched()
        if touched is None or len(outer) > 4 * plain.MOST_FILES:
            return None
        suspects = {}
        for path, status in self._unlock(outer).items():
            entry = self.cache.entry(self.commit, os.fsdecode(path))
            if not (entry or status or path in self._tracker.deleted):
                continue  # A draft that was renamed over the real file.
            if not (entry and plain.is_file(entry) and status and stat.S_ISREG(status.st_mode)):
                return None
            if path.rpartition(b"/")[2] in plain.RULES:
                return None
            if status.st_nlink > 1:
                self._tracker.close()
                return None
            suspects[path] = entry
        return suspects

    def _unlock(self, paths: set[bytes]) -> dict[bytes, os.stat_result | None]:
        """What is at these paths, made writable: git would leave them read-only for ever."""
        found = {}
        for path in sorted(paths):
            status = found[path] = plain.status_of(self.root, path)
            usual = _OWNERS.get(stat.S_IFMT(status.st_mode), 0) if status else 0
            if status and ~status.st_mode & usual:
                real = os.path.join(os.path.realpath(self.root), os.fsdecode(path)).rstrip("/")
                tracked = not path or self.cache.entry(self.commit, os.fsdecode(path))
                if tracked and os.path.realpath(real) == real:
                    os.chmod(real, status.st_mode | usual)
        return found

    def _restore(
        self,
        commit: str,
        suspects: dict[bytes, TreeEntry] | None,
        keep_ignored: bool,
        base: str | None,
    ) -> None:
        """Git leaves the folders of submodules alone. With a `base` they start over from it."""
        host = self._host
        tidy = self._litter == "nothing" or (keep_ignored and self._litter == "ignored")
        if suspects is not None and tidy:
            changes = self._edits_to(commit, suspects)
            if changes is not None and plain.write(self.root, self.cache.objects, changes):
                host.note(changes)
                host.commit = commit
                return
        used = bool(self.commit)
        before = host.index.submodules()
        if base:
            self._empty(before)
        host.git("read-tree", "--reset", "-u", commit)
        host.commit = commit
        if base:
            host.spare_tracked()
            self._exclude()
        if used and keep_ignored:
            host.git("clean", "-ffdq")
        elif used:
            spared = (f"--exclude={literal(name)}" for name in self._kept.paths)
            host.git("clean", "-ffdqx", *spared)
            for name in set(unlisted(self.root, host)).difference(self._kept.paths):
                files.remove(self.root / name)
        self._kept.remake_folders(self.root)
        self._litter = "ignored" if used and keep_ignored else "nothing"
        if base:
            for name in self._empty(host.index.submodules()):
                source, pinned = self._source_of(os.fsencode(name)), self.cache.entry(base, name)
                if source and pinned and pinned.mode == SUBMODULE:
                    submodules.furnish(self.cache, self.root / name, source, pinned.sha)
        elif before:
            self._litter = "anything"

    def _source_of(self, submodule: bytes) -> Path | None:
        """Where the user has it checked out, if it is carried in on this host."""
        name = os.fsdecode(submodule)
        if self._checkout and name in self._carried and (self._checkout / name / ".git").exists():
            return self._checkout / name
        return None

    def _empty(self, linked: Iterable[bytes]) -> list[str]:
        """Empty the folders of these submodules, unless set-up filled them. Returns the emptied."""
        there = (os.fsdecode(path) for path in linked if untrusted.status(self.root, path))
        emptied = [name for name in there if name not in self._kept.paths]
        for name in emptied:
            files.make_empty(str(self.root / name))
        return emptied

    def _edits_to(self, commit: str, suspects: dict[bytes, TreeEntry]) -> list[TreeEdit] | None:
        """None if a folder would come or go."""
        objects = self.cache.objects
        moved = edits(objects, objects.tree_of(self.commit), objects.tree_of(commit))
        changes = {path: TreeEdit(path, entry, entry) for path, entry in suspects.items()}
        for edit in islice(moved, plain.MOST_FILES + 1):
            folder = os.fsdecode(edit.path).rpartition("/")[0]
            if folder and not (edit.old and edit.new):
                found = self.cache.entry(commit if edit.old else self.commit, folder)
                if not found or found.mode != FOLDER:
                    return None
            changes[edit.path] = edit
        return list(changes.values())

    def _exclude(self, by_commands: bytes = b"") -> None:
        self._host.exclude(map(literal, (*self._carried, *self._kept.paths)), by_commands)
