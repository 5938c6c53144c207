"""How much of a run's input the loopback server counts as read from its prompt cache.

By default a small run. The figures in docs/reference/agents.md come from:

    NIGHTCREW_TEST_FULL_SIZE=1 pytest -s tests/optional/test_cache_share.py
"""

import itertools
import os

import pytest

from tests.loopback.roles import DONE, about, bash, scope_of

FULL_SIZE = bool(os.environ.get("NIGHTCREW_TEST_FULL_SIZE"))
TASKS, STEPS = 50 if FULL_SIZE else 2, 20
# On OpenAI's wires, the server caches only whole chunks.
CHUNK = 128
# The shortest prefix that is cached: by Sonnet 5 and OpenAI, and then by Opus 5 and Haiku 4.5.
MINIMUMS = [("anthropic", 1024), ("responses", 1024)]
MINIMUMS += [("anthropic", 512), ("anthropic", 4096)] * FULL_SIZE


def worker(seen):
    """Reads 30 lines of its file at each step, and changes one line at every fourth."""
    if seen.step == STEPS:
        return DONE
    path, first = scope_of(seen)[0], seen.step * 30 + 1
    change = f"sed -i {first}s/old/new/ {path}; " if seen.step % 4 == 3 else ""
    return bash(f"{change}sed -n {first},{first + 29}p {path}")


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("wire", "minimum"), MINIMUMS)
def test_each_request_reads_all_it_can_from_the_cache(project, provider, wire, minimum):
    text = "".join(f"    total_{n} = old_client.fetch({n})\n" for n in range(STEPS * 30))
    project.commit({f"f{number}.txt": text for number in range(TASKS)})
    model = project.model(provider, "m", worker, wire, cache_minimum=minimum)
    project.mission(worker={"model": model})

    run = project.start("run", "--workers", 4 if FULL_SIZE else 1)
    run.process.wait()
    run.finish(0)

    usage = provider.usage
    print(f"{wire}, from {minimum}: {usage.cache_read / usage.all_input:.1%}")
    assert len(provider.requests) == TASKS * (STEPS + 1)
    for number in range(1, TASKS + 1):
        for before, seen in itertools.pairwise(about(provider.requests, f"t{number}")):
            if before.usage.all_input >= minimum:
                assert seen.usage.cache_read > before.usage.all_input - CHUNK
    if minimum <= 1024:
        assert about(provider.requests, f"t{TASKS}")[0].usage.cache_read >= minimum
        assert usage.cache_read >= 0.9 * usage.all_input
    assert not provider.refusals
