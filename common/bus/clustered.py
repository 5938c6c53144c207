"""JetStream as a cluster serves it, where some server may be dead or behind the others."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any

import nats.errors
from nats.js import JetStreamContext

# A living server answers in milliseconds. The later tries are for one that is merely busy.
_TRIES_SECONDS = (0.25, 0.25, 0.25, 0.5, 0.5, 1.0, 2.0)
ANSWER_SECONDS = 2.0
NO_SUCH_STREAM = 10059


class Clustered(JetStreamContext):
    async def subscribe(self, *args: Any, **options: Any) -> JetStreamContext.PushSubscription:
        """For minutes after a server has died, the cluster still places new consumers on it.

        No answer ever comes for those, and each try draws a server anew.
        """
        config = options.pop("config", None)
        for seconds in _TRIES_SECONDS if options.get("ordered_consumer") else ():
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    # The client writes its inbox into the config, and no two tries may share one.
                    options["config"] = config and replace(config)
                    return await super().subscribe(*args, **options)
        options["config"] = config
        return await super().subscribe(*args, **options)


async def is_served(subscription: JetStreamContext.PushSubscription) -> bool:
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            await subscription.consumer_info()
    except (nats.errors.Error, TimeoutError):
        return False
    return True
