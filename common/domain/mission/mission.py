"""The mission: what a user asks for. Field names are the keys of `nightcrew.toml`."""

import re
from contextlib import suppress
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, field

from common.domain.mission.commit import CommitSpec
from common.domain.mission.pull_request import PullRequestSpec
from common.domain.mission.schedule import ScheduleSpec
from common.domain.mission.section import Amount, Count, Limit, Section, Text

Occasion = Literal["end", "budget", "breaker", "person"]
Role = Literal["planner", "worker", "judge", "shadow"]

DEFAULT_USD = 10.0
DEFAULT_TOKENS = 5_000_000
DEFAULT_ITERATIONS = 10
MOST_PARALLEL = 256
MOST_REPOSITORIES = 1000
# Stands for the gate in a mission over many repositories that gives none. It can never pass.
GATE_TO_DETECT = "false # no gate"

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([smhd])\s*")


def seconds(duration: str) -> float:
    """Read a duration such as "90m" or "1h30m"."""
    total = sum(float(n) * _UNITS[unit] for n, unit in _DURATION_PART.findall(duration))
    if _DURATION_PART.sub("", duration) or total <= 0:
        raise ValueError(f'{duration!r} is not a duration; write it like "45s", "90m" or "1h30m"')
    return total


# Sandboxes, from the weakest to the strongest.
Least = Literal["none", "landlock", "bubblewrap"]


class Price(Section, frozen=True):
    """USD per million tokens. Cached input costs as much as other input unless stated."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class ModelSpec(Section, frozen=True):
    provider: Literal["anthropic", "openai"]
    name: Text
    base_url: Text | None = None
    api_key_env: Text | None = None
    # For provider "openai". Default: "chat" with a base_url, "responses" without.
    api: Literal["chat", "responses"] | None = None
    price: Price | None = None
    max_output: Count | None = None
    context: Count | None = None
    timeout: str = "10m"
    # Further fields for the request body, such as a reasoning effort.
    options: dict[str, Any] = field(default_factory=dict)


class Override(Section, frozen=True):
    """What one repository of many has in place of the mission's."""

    gate: Text | None = None
    setup: Text | None = None
    base: Text | None = None
    # `pull_request.project`
    project: Text | None = None


class RepoSpec(Section, frozen=True):
    path: Text | None = None
    url: Text | None = None
    base: Text = "HEAD"
    setup: Text | None = None
    smoke: Text | None = None
    carry: tuple[Text, ...] | None = None
    allow: tuple[Text, ...] = ()
    protect: tuple[Text, ...] = ()
    # Unset: `submit` pushes to `url`, and a failure is only a warning.
    push: bool | None = None
    # Variables that `setup` gets and no other command does, such as a package index's password.
    setup_env: tuple[Text, ...] = ()
    # Whether a host may copy what `setup` made into other worktrees.
    reuse_setup: bool = True
    # Many repositories, in place of `path` or `url`: a list, or a command that prints one.
    each: tuple[Text, ...] | None = None
    each_from: Text | None = None
    override: dict[str, Override] = field(default_factory=dict)


class PlannerSpec(Section, frozen=True):
    find: Text | None = None
    # A command that prints SARIF, or lines of `path:line[:column]: message`.
    findings: Text | None = None
    glob: Text | tuple[Text, ...] | None = None
    file: Text | None = None
    model: Text | None = None
    fallback: Text | None = None
    group: Count = 1
    check: Text | None = None
    depth: Annotated[int, Meta(ge=0, le=8)] = 2
    initialize: bool = False
    # The tasks pass the gate only as a whole, and land as one commit or not at all.
    together: bool = False

    @property
    def searches(self) -> bool:
        """Whether it finds paths in the tree, and so may find others in another tree."""
        return bool(self.find or self.findings or self.glob)


class Rung(Section, frozen=True):
    """One step of the worker ladder."""

    command: Text | None = None
    model: Text | None = None
    fallback: Text | None = None
    attempts: Count | None = None
    # Whether an attempt begins with the change that was last refused. Unset, only a model's does.
    start: Literal["previous", "clean"] | None = None
    # The model that the command reaches through the gateway.
    via: Text | None = None

    @property
    def spends_on(self) -> str | None:
        """The model that does this rung's work, under our own agent or under a program."""
        return self.model or self.via

    @property
    def reads_prompt(self) -> bool:
        """As far as can be told. What costs time to prepare is left out for other commands."""
        return bool(self.spends_on) or "NIGHTCREW_PROMPT_FILE" in (self.command or "")

    @property
    def continues(self) -> bool:
        return self.start == "previous" if self.start else not self.command

    @property
    def tries(self) -> int:
        return self.attempts or (1 if self.command else 3)


class JudgeSpec(Section, frozen=True):
    gate: Text
    model: Text | None = None
    fallback: Text | None = None
    # A model whose opinions are recorded beside the verdicts, and decide nothing.
    shadow: Text | None = None
    junit: Text | None = None
    known_failures: bool = False
    # Tests that may be deleted or skipped, and files of the gate's that may be edited.
    relax: tuple[Text, ...] = ()
    # The most gate runs and probes at once. Unset, each host takes as many as it has room for.
    parallel: Annotated[int, Meta(ge=1, le=MOST_PARALLEL)] | None = None
    # A command that runs only {tests} or {files}. Unset or true, it is derived from the gate.
    retest: Text | bool | None = None


class Ceilings(Section, frozen=True):
    """The limits that make sense for a whole run and for one task alike."""

    usd: Amount | None = None
    tokens: Limit | None = None
    tool_calls: Limit | None = None
    model_calls: Limit | None = None
    retries: Limit | None = None
    time: str | None = None


class Budget(Ceilings, frozen=True):
    iterations: Count = DEFAULT_ITERATIONS
    human_wait: str | None = None
    command_time: str = "30m"
    outage: str = "15m"
    breaker: Count = 10
    task: Ceilings = Ceilings()


class ApprovalSpec(Section, frozen=True):
    plan: bool = False
    paths: tuple[Text, ...] = ()


class SandboxSpec(Section, frozen=True):
    kind: Literal["auto", "bubblewrap", "landlock", "none"] = "auto"
    network: bool = False
    read: tuple[Text, ...] = ()
    write: tuple[Text, ...] = ()
    env: tuple[Text, ...] = ()
    memory_mb: Count | None = None  # default: three quarters of the machine's
    processes: Count = 4096
    # What commands may reach through a proxy while `network` is false. It binds set-up too.
    hosts: tuple[Text, ...] = ()
    # What bubblewrap gives each command a private one of, and Landlock can only share.
    loopback: bool = False
    proc: bool = False

    @property
    def closed(self) -> bool:
        """Whether a command shares nothing with others or its host, given that a sandbox works."""
        return not (
            self.network or self.hosts or self.loopback or self.write or self.kind == "none"
        )


class Channel(Section, frozen=True):
    """Where notifications go."""

    kind: Literal["slack", "webhook", "email"]
    url_env: Text
    to: tuple[Text, ...] = ()
    sender: Text | None = None
    on: tuple[Occasion, ...] = get_args(Occasion)
    # Used only for what another channel did not take.
    backup: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind} {self.url_env}" + f" to {', '.join(self.to)}" * bool(self.to)


class Mission(Section, frozen=True):
    name: Text
    goal: Text
    planner: PlannerSpec
    worker: tuple[Rung, ...]
    judge: JudgeSpec
    non_goals: tuple[Text, ...] = ()
    done_when: Text | None = None
    guides: tuple[Text, ...] = ()
    examples: tuple[Text, ...] = ()
    repo: RepoSpec = RepoSpec()
    budget: Budget = Budget()
    approval: ApprovalSpec = ApprovalSpec()
    sandbox: SandboxSpec = SandboxSpec()
    models: dict[str, ModelSpec] = field(default_factory=dict)
    notify: tuple[Channel, ...] = ()
    pull_request: PullRequestSpec | None = None
    schedule: ScheduleSpec | None = None
    commit: CommitSpec = CommitSpec()

    @property
    def branch(self) -> str:
        return f"nightcrew/{self.name}"

    @property
    def is_campaign(self) -> bool:
        """Whether it stands for one run in each of many repositories."""
        return self.repo.each is not None or self.repo.each_from is not None

    @property
    def has_goal_test(self) -> bool:
        """Whether a command, and not the tasks' outcomes, says if the goal is reached."""
        return bool(self.done_when or self.planner.findings)

    @property
    def uses_gateway(self) -> bool:
        return any(rung.via for rung in self.worker)

    def rung(self, index: int) -> Rung:
        """A step of the ladder. An edit may have shortened it under a task that had climbed."""
        return self.worker[min(index, len(self.worker) - 1)]

    def model_labels(self) -> dict[str, str]:
        """Every model that a role names, by the key that names it."""
        numbered = len(self.worker) > 1
        seats: dict[str, PlannerSpec | Rung | JudgeSpec] = {
            "planner": self.planner,
            **{f"worker[{n}]" if numbered else "worker": r for n, r in enumerate(self.worker, 1)},
            "judge": self.judge,
        }
        return {
            f"{name}.{key}": label
            for name, choice in seats.items()
            for key in ("model", "fallback", "via")
            if (label := getattr(choice, key, None))
        } | ({"judge.shadow": self.judge.shadow} if self.judge.shadow else {})

    def models_by_role(self) -> list[tuple[Role, str]]:
        """The providers' names for the models, but for those that only an operator defines."""
        roles: tuple[Role, ...] = ("shadow", "planner", "worker", "judge")
        found = []
        for key, label in self.model_labels().items():
            role = next(role for role in roles if role in key)
            with suppress(KeyError):
                found.append((role, self.model(label).name))
        return found

    def key_variables(self) -> tuple[str, ...]:
        """Those that hold a secret, whatever they are called."""
        keys = (spec.api_key_env for spec in self.models.values() if spec.api_key_env)
        return (*keys, *self.repo.setup_env)

    def model(self, label: str) -> ModelSpec:
        """The model behind a name from `[models]` or a short form like "anthropic:NAME"."""
        if label in self.models:
            return self.models[label]
        match label.partition(":"):
            case ("anthropic", _, name) if name:
                return ModelSpec(provider="anthropic", name=name)
            case ("openai", _, name) if name:
                return ModelSpec(provider="openai", name=name)
            case _:
                raise KeyError(label)
