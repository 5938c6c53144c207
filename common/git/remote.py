"""A remote repository, reached with the user's own credentials, which no message repeats."""

import asyncio
import os
import re
import signal
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from common.git.command import GitError, as_the_user

# A first push can be large, but a remote that never answers must not hold a command for ever.
LOOK_SECONDS, PUSH_SECONDS = 60, 900

# Greedy, because people leave an `@` in a password unescaped.
_LOGIN = re.compile(r"(?<=://)(\S*)@")


def without_login(text: str, url: str) -> str:
    """`text` without the login in `url`. A user name that stands alone may be a token."""
    text = _LOGIN.sub("", text)
    if found := _LOGIN.search(url):
        user, _, password = found[1].partition(":")
        secret = password or (user if url.startswith("http") else "")
        # With an unescaped `@` or `/`, git takes a piece of the password for the host.
        pieces = (piece for piece in re.split("[@/]", secret) if len(piece) > 3)
        for form in filter(None, (secret, unquote(secret), *pieces)):
            text = text.replace(form, "***")
    return text


class Remote:
    def __init__(self, folder: Path, url: str, name: str | None = None) -> None:
        """`folder` is the repository that pushes, and `name` what it calls the remote."""
        self._folder, self._target = folder, name or url
        # It may hold a password.
        self.url = url
        # Safe to show.
        self.address = name or _LOGIN.sub("", url)

    async def branch(self, name: str) -> str | None:
        ref = f"refs/heads/{name}"
        listing = await self._git(LOOK_SECONDS, "ls-remote", "--", self.url, ref)
        rows = (line.partition("\t") for line in listing.splitlines())
        return next((commit for commit, _, found in rows if found == ref), None)

    async def move_branch(self, name: str, new: str, old: str | None) -> None:
        """Fails, and changes nothing, unless the branch is still at `old`."""
        ref = f"refs/heads/{name}"
        # The user's settings could otherwise send tags and submodules along, or ask for a key.
        options = ("--quiet", "--no-follow-tags", "--recurse-submodules=no", "--no-signed")
        lease = f"--force-with-lease={ref}:{old or ''}"
        await self._git(PUSH_SECONDS, "push", *options, lease, "--", self._target, f"{new}:{ref}")

    async def _git(self, seconds: int, *args: str) -> str:
        """Not on a thread, where a stalled connection could not be interrupted."""
        process = await asyncio.create_subprocess_exec(
            *("git", "-c", "core.hooksPath=/dev/null", "-c", "color.ui=false", *args),
            cwd=self._folder,
            env=as_the_user(self._folder, self.url),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        try:
            output, errors = await asyncio.wait_for(process.communicate(), seconds)
        except TimeoutError:
            raise GitError(f"git {args[0]} did not end within {seconds} seconds") from None
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        if process.returncode:
            raise GitError(without_login(errors.decode(errors="replace").strip(), self.url))
        return os.fsdecode(output)
