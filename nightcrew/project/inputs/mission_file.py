"""Reads `nightcrew.toml`."""

import os
from pathlib import Path
from typing import Any

from common.domain.mission.mission import GATE_TO_DETECT, Mission
from nightcrew.project.inputs import mission_rules, schema, text_file, toml_text

DIALECT = schema.Dialect(
    table="a table",
    examples={
        "name": 'name = "plain-asserts"',
        "goal": 'goal = "Replace unittest-style assertions with plain assert."',
        "planner": '[planner], and below it find = "git grep -l TODO"',
        "worker": '[worker], and below it command = "ruff check --fix {paths}"',
        "judge": '[judge], and below it gate = "make test"',
        "gate": 'gate = "make test"',
        "each": 'each = ["../billing", "https://git.example.com/shop/cart.git"]',
        "override": '[repo.override."../billing"], and below it gate = "make test"',
        "parallel": "parallel = 4",
        "retest": 'retest = "pytest -q {tests}", or retest = false',
        "together": "together = true",
        "provider": 'provider = "openai"',
        "price": "price = { input = 0.2, output = 0.8 }",
        "usd": "usd = 20",
        "tokens": "tokens = 5_000_000",
        "env": 'env = ["DATABASE_URL"]',
        "hosts": 'hosts = ["pypi.org", "*.pythonhosted.org"]',
        **{
            key: f'{key} = "90m"'
            for key in ("time", "human_wait", "command_time", "outage", "timeout")
        },
    },
    synonyms={
        "allowed_domains": "hosts",
        "allowed_hosts": "hosts",
        "api_key": "api_key_env",
        "atomic": "together",
        "cmd": "command",
        "concurrency": "parallel",
        "cost": "usd",
        "dollars": "usd",
        "domains": "hosts",
        "max_tokens": "max_output",
        "repos": "each",
        "repositories": "each",
        "rerun": "retest",
        "test": "gate",
        "tests": "gate",
        "tries": "attempts",
    },
)


def load(path: Path, *, fleet: bool = False) -> Mission:
    """The mission, checked as far as the file alone allows.

    On a `fleet`, a model that the file does not define may be one of the operator's.
    """
    if not os.path.lexists(path):
        fault = "There is no such mission file. Run `nightcrew init` to write one."
        raise text_file.error(path, None, fault)

    def build(document: dict[str, Any]) -> Mission:
        if not document:
            fault = "The mission file is empty. Delete it and run `nightcrew init` to write one."
            raise text_file.error(path, None, fault)
        repo, judge = document.get("repo"), document.get("judge", {})
        if isinstance(repo, dict) and {"each", "each_from"} & {*repo} and isinstance(judge, dict):
            document = document | {"judge": {"gate": GATE_TO_DETECT} | judge}
        return mission_rules.checked(schema.convert(document, Mission, DIALECT), fleet=fleet)

    return toml_text.load(path, "mission file", build)
