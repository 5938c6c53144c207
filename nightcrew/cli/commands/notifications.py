"""`nightcrew notifications`: what a run has told people, and whether it reached them."""

import time
from contextlib import AsyncExitStack

from common.base.errors import NightcrewError
from common.base.text import some
from nightcrew.delivery.notify.outbox import Tracked, Tried
from nightcrew.delivery.notify.run_notifier import outbox_of
from nightcrew.host import screen
from nightcrew.host.schedule_store import open_store
from nightcrew.runs.lookup import PATIENCE_SECONDS, here, open_run
from nightcrew.server.schedule.outboxes import recent_outboxes


async def notifications(
    name: str | None,
    nats: str | None,
    *,
    keys: tuple[str, ...],
    everything: bool,
    as_json: bool,
    served: bool = False,
) -> None:
    async with AsyncExitStack() as stack:
        if served:
            if not (mission := name or here()[1]):
                raise NightcrewError("Name the mission whose schedule is meant.")
            store = await stack.enter_async_context(open_store(nats, PATIENCE_SECONDS))
            outboxes = recent_outboxes(store, mission, time.time())
        else:
            opening = open_run(name, nats, steering=bool(keys or everything))
            outboxes = [outbox_of((await stack.enter_async_context(opening)).log)]
        known = {t.notice.key: outbox for outbox in outboxes for t in await outbox.read()}
        if unknown := [key for key in keys if key not in known]:
            hint = f"The keys are: {some(list(known), 20)}." if known else "None has been sent."
            raise NightcrewError(f"There is no notification {unknown[0]}. {hint}")
        for key in known if everything else keys:
            await known[key].acknowledge(key)
        held = [tracked for outbox in outboxes for tracked in await outbox.read()]
    if as_json:
        screen.show_json({"notifications": [*map(_facts, held)]})
    else:
        screen.show("\n".join(map(_words, held)) or "No notification has been sent.")


def _facts(tracked: Tracked) -> dict[str, object]:
    notice = tracked.notice
    return {
        **{key: getattr(notice, key) for key in ("key", "kind", "title", "body")},
        "stage": tracked.stage,
        "channels": [
            {
                "channel": tried.channel,
                "tries": tried.number,
                "accepted": bool(tried.response and tried.response.accepted),
                "detail": _detail(tried),
            }
            for tried in tracked.tries.values()
        ],
    }


def _words(tracked: Tracked) -> str:
    tries = (
        f"\n  {tried.channel}: {_detail(tried)}, on try {tried.number}"
        for tried in tracked.tries.values()
    )
    return f"{tracked.notice.key}  {tracked.stage}  {tracked.notice.title}{''.join(tries)}"


def _detail(tried: Tried) -> str:
    return tried.response.detail if tried.response else "no outcome yet"
