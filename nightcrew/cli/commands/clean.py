"""`nightcrew clean`: what takes up space, and letting go of what is old."""

import os
from contextlib import nullcontext, suppress
from pathlib import Path

from common.base.home import home
from common.base.text import count, some
from common.bus import expiry
from common.bus.connection import Bus, connect
from common.runtime.workspaces import worktree_root
from nightcrew.host import screen
from nightcrew.host.folder import RunFolder
from nightcrew.runs.housekeeping import expire, keep_seconds
from nightcrew.runs.lookup import PATIENCE_SECONDS

RUNS_SHOWN = 10


async def clean(nats: str | None, older_than: str | None, *, dry_run: bool, as_json: bool) -> None:
    keep = keep_seconds(older_than)
    async with nullcontext() if nats is None else connect(nats, patience=PATIENCE_SECONDS) as bus:
        before = await _use(bus)
        if not (bus or dry_run):
            worktree_root.sweep()
        expired = await expire(bus, keep, dry=dry_run)
        after = await _use(bus)
    freed = max(0, sum(before.values()) - sum(after.values()))
    if as_json:
        screen.show_json({"bytes": after, "expired": expired, "freed": freed, "dry_run": dry_run})
        return
    lines = [f"{bus.address if bus else home()} holds {_size(sum(after.values()))}:"]
    lines += (f"  {_size(size):>10}  {kind}" for kind, size in after.items())
    folders = [] if bus else RunFolder.all()
    if runs := sorted(((_bytes(folder.path), folder.name) for folder in folders), reverse=True):
        lines.append("The largest runs:")
        lines += (f"  {_size(size):>10}  {name}" for size, name in runs[:RUNS_SHOWN])
    what = f"transcripts and bundles of {count(len(expired), 'finished run')}: {some(expired, 20)}"
    if expired:
        lines.append(f"Would remove the {what}." if dry_run else f"Removed the {what}.")
    else:
        lines.append("No finished run is old enough to expire. --older-than sets the age.")
    screen.show("\n".join([*lines, *[f"Freed {_size(freed)}."] * bool(freed)]))


async def _use(bus: Bus | None) -> dict[str, int]:
    if bus:
        return await expiry.sizes(bus)
    return {path.name: _bytes(path) for path in sorted(home().iterdir()) if path.is_dir()}


def _bytes(folder: Path) -> int:
    """On disk, with each hard-linked file counted once."""
    blocks = {}
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                blocks[status.st_ino] = status.st_blocks
    return 512 * sum(blocks.values())


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"
