"""Delivers to the `forge` fixture, with no run and no bus."""

from contextlib import aclosing
from functools import partial

import pytest

from common.bus.connection import Overtaken
from nightcrew.delivery.forge.api import Api
from nightcrew.delivery.forge.forges import forge_at
from nightcrew.delivery.forge.publishing import Publisher, patiently
from nightcrew.delivery.forge.target import ForgeTarget

both = pytest.mark.parametrize("forge", ["github", "gitlab"], indirect=True)


class Claims(list):
    async def read(self):
        return len(self), self[:]

    async def append(self, record, after):
        if after != len(self):
            raise Overtaken
        super().append(record)
        return len(self)


def target_at(forge, **keys):
    return ForgeTarget(*forge.table(**keys).values(), "DUMMY_TOKEN")


async def deliver(forge, proposal, claims=None, **keys):
    target = target_at(forge, **keys)
    async with aclosing(Api(target)) as api:
        client = forge_at(target, api)
        file = Publisher(client, Claims() if claims is None else claims, proposal).file
        return await patiently(partial(file, client.default_branch, draft=False))
