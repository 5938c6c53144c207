"""Scripts' words for what planners, workers and judges say, and for telling their tasks apart."""

import re

from tests.loopback.script import Answer, Script, Seen, call, say

DONE = say("Done.")


def task_of(seen: Seen) -> str | None:
    """None for the plan of a whole iteration, and for its audit."""
    found = re.search(r"^## Task (\S+)$", seen.prompt, re.MULTILINE)
    return found[1] if found else None


def scope_of(seen: Seen) -> list[str]:
    listed = seen.prompt.partition("## Scope: what may change\n")[2].partition("\n\n")[0]
    return [line.removeprefix("- ") for line in listed.splitlines()]


def by_task(scripts: dict[str | None, Script]) -> Script:
    return lambda seen: scripts[task_of(seen)](seen)


def about(requests: list[Seen], task: str | None, model: str | None = None) -> list[Seen]:
    return [seen for seen in requests if task_of(seen) == task and model in (None, seen.model)]


def bash(command: str) -> Answer:
    return call("bash", command=command)


def renew(seen: Seen) -> Answer:
    """A worker that writes "new" into every file of its scope."""
    return DONE if seen.step else bash(f"echo new | tee {' '.join(scope_of(seen))}")


def entry(name: str, *paths: str, **more: object) -> dict[str, object]:
    """A task, for a plan or a task file. By default it is about `name`.txt."""
    return {"id": name, "title": f"Do {name}", "paths": paths or [f"{name}.txt"]} | more


def plan(*entries: dict[str, object]) -> Answer:
    return call("submit_plan", tasks=entries)


def verdict(given: str, reason: str = "I looked.", **more: object) -> Answer:
    return call("verdict", verdict=given, reason=reason, **more)
