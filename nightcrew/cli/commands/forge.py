"""`--forge` of `status` and `report`."""

from collections.abc import Sequence

import msgspec

from common.domain.mission.run_spec import RunSpec
from nightcrew.delivery.forge import progress_text
from nightcrew.delivery.forge.links import Link
from nightcrew.runs.forge_progress import ask_forge
from nightcrew.views.report.outline import Block


async def for_status(
    run_spec: RunSpec, links: Sequence[Link] | None, name: str | None, *, shared_bus: bool
) -> tuple[list[dict[str, object]], list[str]]:
    """As JSON, and as lines."""
    found = await ask_forge(run_spec, links, name, shared_bus=shared_bus)
    lines = [*map(progress_text.line, found)] or ["The run has no pull request."]
    return msgspec.to_builtins(found), lines


async def for_report(
    run_spec: RunSpec, links: Sequence[Link] | None, name: str | None, *, shared_bus: bool
) -> tuple[dict[str, object], list[Block]]:
    """As fields of the JSON, and as a section."""
    found = await ask_forge(run_spec, links, name, shared_bus=shared_bus)
    return {"pull_requests": msgspec.to_builtins(found)}, progress_text.section(found)
