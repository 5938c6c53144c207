"""Tools that change a file exactly, with no shell quoting in between."""

import difflib
import os
from pathlib import Path

from msgspec import Struct

from common.agent.tool import Tool, ToolError
from common.base.threads import blocking
from common.domain.protocol.conversation import ToolCall
from common.runtime.workspaces.workspace import Workspace

MAX_FILE_BYTES = 16_000_000


class Edit(Struct):
    """Replace the one place in a file that reads exactly `old` with `new`."""

    path: str
    old: str
    new: str
    every: bool = False


class Write(Struct):
    """Create a file, or replace all that it holds."""

    path: str
    text: str


def edit(workspace: Workspace) -> Tool[Edit]:
    async def act(arguments: Edit, _: ToolCall) -> str:
        return await blocking(_edit, _locate(workspace, arguments.path), arguments)

    return Tool("edit", Edit, act)


def write(workspace: Workspace) -> Tool[Write]:
    async def act(arguments: Write, _: ToolCall) -> str:
        await blocking(_save, _locate(workspace, arguments.path), arguments.text)
        return f"Wrote {arguments.path}."

    return Tool("write", Write, act)


def _locate(workspace: Workspace, name: str) -> Path:
    """These tools run outside the sandbox, so this is all that keeps them in the worktree.

    No command is running meanwhile, so no link can change between this check and the write.
    """
    root, source = workspace.worktree.root.resolve(), workspace.run_spec.source
    if source.checkout and name.startswith(f"{source.checkout}/"):
        name = name.removeprefix(f"{source.checkout}/")
    try:
        path = Path(os.path.realpath(root / name))
        parts = path.relative_to(root).parts
    except ValueError:
        raise ToolError(f"{name} is outside the repository.") from None
    if ".git" in parts or any(path.is_relative_to(root / carried) for carried in source.carry):
        raise ToolError(f"{name} cannot be changed.")
    if os.path.exists(path) and not os.path.isfile(path):
        raise ToolError(f"{name} is not a regular file.")
    return path


def _edit(path: Path, arguments: Edit) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{arguments.path} is too large for this tool. Use bash.")
        text = path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise ToolError(f"Cannot read {arguments.path}: {error.strerror}.") from None
    old, new = arguments.old, arguments.new
    if not old:
        raise ToolError("`old` is empty. To replace a whole file, use write.")
    # Models write plain newlines, whatever the file has.
    if "\r" not in old + new and _among_crlf(text, old):
        old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
    places = text.count(old)
    if places == 0:
        raise ToolError(f"`old` is not in {arguments.path}.{_nearest(text, old)}")
    # Places that overlap are counted as one, but are just as ambiguous.
    if text.index(old) != text.rindex(old) and not arguments.every:
        raise ToolError(
            f"`old` is in {arguments.path} {max(places, 2)} times. Give more of the lines around "
            "it, or set `every`."
        )
    _save(path, text.replace(old, new))
    line = text.count("\n", 0, text.index(old)) + 1
    return f"Edited {arguments.path} at line {line}" + (
        f" and {places - 1} more." if places > 1 else "."
    )


def _among_crlf(text: str, old: str) -> bool:
    """Whether the lines that `old` stands for end in CRLF. A file can hold both endings."""
    if "\n" in old:
        return old.replace("\n", "\r\n") in text
    end = text.find("\n", max(text.find(old), 0))
    return text[: (end if end >= 0 else text.rfind("\n")) + 1].endswith("\r\n")


def _nearest(text: str, old: str) -> str:
    lines, wanted = text.splitlines(), old.strip().splitlines() or [""]
    stripped = [line.strip()[:200] for line in lines[:20_000]]
    for match in difflib.get_close_matches(wanted[0].strip()[:200], stripped, n=1):
        start = stripped.index(match)
        there = "\n".join(lines[start : start + len(wanted)])
        return f" The nearest text is at line {start + 1}:\n{there}"
    return ""


def _save(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode(errors="surrogateescape"))
    except OSError as error:
        raise ToolError(f"Cannot write {path.name}: {error.strerror}.") from None
