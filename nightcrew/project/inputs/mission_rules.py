"""What a mission must satisfy beyond the types of its keys."""

import math
import re
from collections.abc import Container, Iterator, Mapping

from msgspec.structs import replace

from common.base.errors import NightcrewError
from common.bus import access
from common.domain.mission import scope
from common.domain.mission.commit import FIELDS, PLACEHOLDER
from common.domain.mission.mission import JudgeSpec, Mission, ModelSpec, PlannerSpec, Rung, seconds
from common.models import check_options, key_variable
from common.runtime.jobs.policy import undefined_models
from judge.gate.junit import report_pattern
from nightcrew.project.inputs import (
    campaign_rules,
    host_rules,
    notify_rules,
    pull_request_rules,
    variables,
)
from nightcrew.project.inputs.flaw import Flaw, Where, dotted, nearest, quoted
from nightcrew.project.inputs.placeholders import has_placeholder
from planner.planning.validate import normal

MAX_NAME_LENGTH = 100
# Git keeps a branch in a file, and adds ".lock" to its name while writing it.
MAX_NAME_BYTES = 250

# The rules of `git check-ref-format`, for one component.
_NOT_IN_A_BRANCH = re.compile(r"[\s/~^:?*\[\\]|\.\.|@\{|^\.|\.lock\Z|\.\Z")
_PROVIDERS = ("anthropic", "openai")


def checked(mission: Mission, *, fleet: bool = False) -> Mission:
    """The mission with its paths in normal form. Raises the first `Flaw`."""
    _check_name(mission.name)
    _check_planner(mission.planner)
    _check_together(mission)
    _check_commit(mission)
    _check_ladder(mission.worker)
    _check_commands(mission)
    _check_models(mission, fleet)
    _check_gateway(mission, fleet)
    _check_durations(mission)
    host_rules.check_sandbox(mission.sandbox)
    notify_rules.check(mission.notify, mission.sandbox.env)
    pull_request_rules.check(mission)
    campaign_rules.check(mission)
    if mission.schedule:
        from nightcrew.project.inputs import schedule_rules

        schedule_rules.check(mission, mission.schedule)
    for position, name in enumerate(mission.sandbox.env):
        check_variable(("sandbox", "env", position), name)
    repo = mission.repo
    keys = [key_variable(mission.model(label)) for label in _defined_models(mission)]
    check_setup_env("repo", repo.setup_env, mission.sandbox.env, keys)
    if repo.setup_env and not (repo.setup or any(one.setup for one in repo.override.values())):
        raise Flaw(
            ("repo", "setup_env"),
            "repo.setup_env is only for repo.setup, which is not set. A set-up command that a "
            "model writes gets no credential. Write the command in repo.setup, or remove the key.",
        )
    if repo.path and repo.url:
        raise Flaw(("repo", "url"), "repo.path and repo.url are both set. Keep one.")
    repo = replace(
        repo,
        carry=repo.carry and _carried(repo.carry),
        allow=_patterns(("repo", "allow"), repo.allow),
        protect=_patterns(("repo", "protect"), repo.protect),
    )
    approved = _patterns(("approval", "paths"), mission.approval.paths)
    approval = replace(mission.approval, paths=approved)
    return replace(mission, repo=repo, approval=approval, judge=_checked_judge(mission.judge))


def _checked_judge(judge: JudgeSpec) -> JudgeSpec:
    if isinstance(judge.retest, str):
        _check_retest(judge.retest)
    if has_placeholder(judge.gate, "paths"):
        raise Flaw(
            ("judge", "gate"),
            "judge.gate has {paths}, but the gate runs on the whole tree. "
            "Put a command for one task's paths in planner.check.",
        )
    if judge.junit and (
        normal(judge.junit) is None or re.search(r"[^/]\*\*|\*\*[^/]", judge.junit)
    ):
        raise Flaw(
            ("judge", "junit"),
            f"judge.junit is {quoted(judge.junit)}, which is not a path or a glob inside the "
            'repository. Write it like "report.xml" or "target/**/TEST-*.xml".',
        )
    judge = replace(judge, junit=judge.junit and normal(judge.junit))
    if judge.known_failures and not report_pattern(judge):
        raise Flaw(
            ("judge", "known_failures"),
            "judge.known_failures needs a JUnit report to tell tests apart. Have the gate write "
            "one, as pytest does with --junitxml=report.xml, and name it in judge.junit.",
        )
    return replace(judge, relax=_patterns(("judge", "relax"), judge.relax))


def _check_retest(command: str) -> None:
    if command.strip().lower() in ("true", "false"):
        fault = f"is text in quotes. Write retest = {command.strip().lower()}, with no quotes."
    elif has_placeholder(command, "paths"):
        fault = (
            "has {paths}, but it runs tests, not a task. "
            "Write {files} for the failing tests' files, or {tests} for their ids."
        )
    elif not has_placeholder(command, "tests|files"):
        fault = (
            "does not say where the failing tests go. Add {tests} for their ids or {files} for "
            'their files, like retest = "pytest -q {tests}".'
        )
    else:
        return
    raise Flaw(("judge", "retest"), f"judge.retest {fault}")


def _check_name(name: str) -> None:
    if len(name) > MAX_NAME_LENGTH or len(name.encode()) > MAX_NAME_BYTES:
        limit = f"{MAX_NAME_LENGTH} characters and {MAX_NAME_BYTES} bytes"
        raise Flaw(("name",), f"name is too long for a git branch. Keep it within {limit}.")
    if not name.isprintable():
        fault = "holds a control or invisible character"
    elif found := _NOT_IN_A_BRANCH.search(name):
        fault = "holds a space" if found[0] == " " else f'has "{found[0]}" in that place'
    else:
        return
    raise Flaw(
        ("name",),
        f"name {quoted(name)} cannot be used in the git branch nightcrew/<name>, as it {fault}. "
        f'Use letters, digits and dashes, like "{slug(name)}".',
    )


def slug(text: str) -> str:
    """A usable name that resembles the text."""
    return "-".join(re.findall(r"\w+", text))[:60].rstrip("-") or "mission"


def _check_planner(planner: PlannerSpec) -> None:
    sources = [
        key
        for key in ("find", "findings", "glob", "file", "model")
        if getattr(planner, key) is not None
    ]
    if not sources:
        raise Flaw(
            ("planner",),
            "[planner] does not say where tasks come from. Set one of find (a command that "
            "prints paths), findings (a linter's command), glob (patterns), file (a task file) or "
            "model.",
        )
    if len(sources) > 1:
        raise Flaw(
            ("planner", sources[-1]),
            f"[planner] sets {' and '.join(sources)}, but tasks have one source. Keep one.",
        )
    if planner.findings and has_placeholder(planner.findings, "paths"):
        raise Flaw(
            ("planner", "findings"),
            "planner.findings has {paths}, but it runs on the whole tree. "
            "Put a command for one task's paths in planner.check.",
        )
    if planner.glob == ():
        raise Flaw(("planner", "glob"), 'planner.glob is empty. Add a pattern like "src/**/*.py".')
    if planner.initialize and not planner.model:
        raise Flaw(
            ("planner", "initialize"),
            f"planner.initialize needs planner.model. Remove it, or replace {sources[0]} by model.",
        )
    if planner.group != 1 and sources[0] not in ("find", "findings", "glob"):
        raise Flaw(
            ("planner", "group"),
            f"planner.group works with find, findings or glob, not with {sources[0]}. Remove it.",
        )


def _check_commit(mission: Mission) -> None:
    spec, where = mission.commit, ("commit", "message")
    for name in (name for name in PLACEHOLDER.findall(spec.message or "") if name not in FIELDS):
        known = ", ".join(f"{{{field}}}" for field in FIELDS)
        raise Flaw(where, f"commit.message has {{{name}}}, which is not filled in. Use {known}.")
    if spec.message and not all(
        line.isprintable() for line in spec.message.expandtabs().splitlines()
    ):
        raise Flaw(where, "commit.message holds a control character. Remove it.")
    if spec.squash and mission.pull_request and mission.pull_request.split:
        raise Flaw(
            ("commit", "squash"),
            "commit.squash does not work with pull_request.split, whose parts are other commits "
            "than the branch's. Remove one of the two.",
        )


def _check_together(mission: Mission) -> None:
    if not mission.planner.together:
        return
    if mission.planner.initialize:
        clash = "planner.initialize builds each feature on those that have landed"
    elif mission.pull_request and mission.pull_request.split:
        clash = "pull_request.split needs commits that it can deliver apart"
    else:
        return
    raise Flaw(
        ("planner", "together"),
        f"planner.together lands all tasks as one commit, but {clash}. Remove one of the two.",
    )


def _check_ladder(ladder: tuple[Rung, ...]) -> None:
    if not ladder:
        raise Flaw(("worker",), "There is no worker. Add a [worker] with a command or a model.")
    for position, rung in enumerate(ladder):
        if rung.command and rung.model:
            raise Flaw(
                ("worker", position, "model"),
                "This worker has both a command and a model. Keep one, or give each its own "
                "[[worker]] table to try them in turn.",
            )
        if rung.via and not rung.command:
            raise Flaw(
                ("worker", position, "via"),
                "worker.via names the model that a command reaches, and this worker has no "
                "command. Set one, or use worker.model alone for nightcrew's own agent.",
            )
        if not (rung.command or rung.model):
            raise Flaw(("worker", position), "This worker has no command and no model. Set one.")


def _check_commands(mission: Mission) -> None:
    commands: dict[Where, str | bool | None] = {
        ("done_when",): mission.done_when,
        ("repo", "setup"): mission.repo.setup,
        ("repo", "smoke"): mission.repo.smoke,
        ("planner", "find"): mission.planner.find,
        ("planner", "findings"): mission.planner.findings,
        ("planner", "check"): mission.planner.check,
        **{("worker", n, "command"): rung.command for n, rung in enumerate(mission.worker)},
        ("judge", "gate"): mission.judge.gate,
        ("judge", "retest"): mission.judge.retest,
        ("schedule", "precheck"): mission.schedule.precheck if mission.schedule else None,
    }
    for where, command in commands.items():
        # The pattern would match nothing, and `! grep` would then pass for ever.
        if isinstance(command, str) and "\b" in command:
            raise Flaw(
                where,
                f"{dotted(where)} holds \\b, which in double quotes is a backspace. "
                "Write \\\\b, or put the command in 'single quotes'.",
            )


def _seats(mission: Mission) -> Iterator[tuple[Where, PlannerSpec | Rung | JudgeSpec]]:
    yield ("planner",), mission.planner
    for position, rung in enumerate(mission.worker):
        yield ("worker", position), rung
    yield ("judge",), mission.judge


def check_tables(models: Mapping[str, ModelSpec]) -> None:
    """For `[models.X]` tables that any mission may come to use."""
    _check_keys(models)
    for label, spec in models.items():
        _check_settings(label, spec)
        _check_duration(("models", label, "timeout"), spec.timeout)


def _check_keys(models: Mapping[str, ModelSpec]) -> None:
    for label, spec in models.items():
        if spec.api_key_env:
            _check_key_variable(("models", label, "api_key_env"), spec.api_key_env)
        if spec.api and spec.provider != "openai":
            where: Where = ("models", label, "api")
            raise Flaw(where, f'{dotted(where)} is only for provider "openai". Remove it.')


def _check_models(mission: Mission, fleet: bool) -> None:
    _check_keys(mission.models)
    the_operators = undefined_models(mission).values() if fleet else ()
    for where, choice in _seats(mission):
        if choice.fallback and not choice.model:
            raise Flaw(
                (*where, "fallback"),
                f"{where[0]}.fallback stands in for {where[0]}.model, which is not set. "
                "Set a model, or remove the fallback.",
            )
        for key, named in (("model", choice.model), ("fallback", choice.fallback)):
            if named and named not in the_operators:
                _check_settings(named, _model(mission, (*where, key), named))
    if (shadow := mission.judge.shadow) and shadow not in the_operators:
        _check_settings(shadow, _model(mission, ("judge", "shadow"), shadow))


def _check_gateway(mission: Mission, fleet: bool) -> None:
    the_operators = undefined_models(mission).values() if fleet else ()
    for position, rung in enumerate(mission.worker):
        if not rung.via:
            continue
        where: Where = ("worker", position, "via")
        if mission.sandbox.kind == "none":
            raise Flaw(
                where,
                'worker.via needs a sandbox: with sandbox.kind = "none" the program could read '
                "the real key. Remove one of the two.",
            )
        if rung.via in the_operators:
            continue
        _check_settings(rung.via, spec := _model(mission, where, rung.via))
        if (variable := key_variable(spec)) in mission.sandbox.env:
            raise Flaw(
                ("sandbox", "env", mission.sandbox.env.index(variable)),
                f"sandbox.env gives {variable} to every command, but worker.via is there to keep "
                "that key from them. Remove it: the gateway gives the program a token instead.",
            )


def _model(mission: Mission, where: Where, label: str) -> ModelSpec:
    try:
        spec = mission.model(label)
    except KeyError:
        provider, _, name = label.replace("/", ":", ":" not in label).partition(":")
        near = nearest(label, mission.models)
        if not near and name and (hosted := nearest(provider, _PROVIDERS)):
            near = f"{hosted}:{name}"
    else:
        if label in mission.models or spec.name == spec.name.strip():
            return spec
        near = f"{spec.provider}:{spec.name.strip() or 'NAME'}"
    guess = f" Did you mean {quoted(near)}?" if near else ""
    raise Flaw(
        where,
        f"{dotted(where)} names an unknown model, {quoted(label)}.{guess} Use the name of a "
        '[models.NAME] table, or a short form: "anthropic:NAME" or "openai:NAME".',
    )


def _check_settings(label: str, spec: ModelSpec) -> None:
    # Checked apart, so that the message points at the right line.
    parts = {"options": replace(spec, base_url=None), "base_url": replace(spec, options={})}
    for key, part in parts.items():
        try:
            check_options(part)
        except NightcrewError as cause:
            raise Flaw(("models", label, key), str(cause)) from None


def _check_key_variable(where: Where, name: str) -> None:
    if not variables.is_name(name.strip("${}")):
        raise Flaw(
            where,
            f"{dotted(where)} looks like a key, not the name of an environment variable. Export "
            'the key, and write only the name, like api_key_env = "LOCAL_KEY".',
        )
    check_variable(where, name)


def check_variable(where: Where, name: str) -> None:
    if variables.NAME.fullmatch(name):
        return
    # What follows the name is not repeated, as it may be a secret.
    start = re.match(r"\$?\{?([A-Za-z_]\w*)(=|\}?\Z)", name, re.ASCII)
    if start and start[2] == "=":
        fix = f"not NAME=value. Export {start[1]} before the run, and write {quoted(start[1])}."
    elif start:
        fix = f"with no dollar sign. Write {quoted(start[1])}."
    else:
        fix = "made of letters, digits and _. Write one name in each pair of quotes."
    raise Flaw(where, f"{dotted(where)} takes the name of an environment variable, {fix}")


def _defined_models(mission: Mission) -> set[str]:
    named = set(mission.model_labels().values()) - set(undefined_models(mission).values())
    return named.union(mission.models)


def check_setup_env(
    table: str, names: tuple[str, ...], for_all: tuple[str, ...], keys: Container[str | None]
) -> None:
    """`for_all` are the variables that every command gets, and `keys` those of the models."""
    for position, name in enumerate(names):
        where: Where = (table, "setup_env", position)
        if variables.NAME.fullmatch(name) and not variables.is_name(name):
            raise Flaw(
                where,
                f"{table}.setup_env looks like a secret, not the name of an environment variable. "
                'Export it, and write only the name, like setup_env = ["INDEX_TOKEN"].',
            )
        check_variable(where, name)
        if name in for_all:
            fault = "which sandbox.env gives to every command. Keep it in one of the two."
        elif name in keys or name.startswith(access.PREFIX):
            fault = "which is nightcrew's own credential for a model or the bus. Remove it."
        elif name in ("PATH", "HOME", "TMPDIR"):
            fault = "which every command has. Name only the variables that hold a secret."
        else:
            continue
        raise Flaw(where, f"{table}.setup_env names {name}, {fault}")


def _check_durations(mission: Mission) -> None:
    budget = mission.budget
    durations: dict[Where, str | None] = {
        ("budget", "time"): budget.time,
        ("budget", "human_wait"): budget.human_wait,
        ("budget", "command_time"): budget.command_time,
        ("budget", "outage"): budget.outage,
        ("budget", "task", "time"): budget.task.time,
        **{("models", label, "timeout"): spec.timeout for label, spec in mission.models.items()},
    }
    if schedule := mission.schedule:
        durations["schedule", "catch_up"] = schedule.catch_up
        durations["schedule", "poll"] = schedule.poll
    for where, duration in durations.items():
        _check_duration(where, duration)


def _check_duration(where: Where, duration: str | None) -> None:
    if duration is not None and not _is_duration(duration):
        raise Flaw(
            where,
            f"{dotted(where)} is {quoted(duration)}, which is not a duration above zero. "
            'Write it like "45s", "90m", "1h30m" or "2d".',
        )


def _is_duration(text: str) -> bool:
    try:
        return len(text) <= 100 and math.isfinite(seconds(text))
    except ValueError:
        return False


def _carried(entries: tuple[str, ...]) -> tuple[str, ...]:
    paths = []
    for position, entry in enumerate(entries):
        path = normal(entry)
        if path is None or path.startswith("~/"):
            raise Flaw(
                ("repo", "carry", position),
                f"repo.carry names {quoted(entry)}, which is not a path inside the repository. "
                'Write it relative to the root, like ".venv"; sandbox.read is for paths outside.',
            )
        paths.append(path)
    return tuple(dict.fromkeys(paths))


def _patterns(where: Where, lines: tuple[str, ...]) -> tuple[str, ...]:
    # As a gitignore pattern "./src" matches nothing, so it would silently protect nothing.
    lines = tuple(re.sub(r"^(!?)(?:\./+)+(?=.)", r"\1/", line) for line in lines)
    for position, line in enumerate(lines):
        if fix := _pattern_fix(line):
            fault = f"{dotted(where)} has {quoted(line)}, which is not a usable pattern."
            raise Flaw((*where, position), f"{fault} {fix}")
    return lines


def _pattern_fix(line: str) -> str | None:
    if re.search(r"\\\w", line.replace("\\\\", "")) or re.search(r"[\0-\x1f]", line):
        return "Separate folders with /, and give each pattern its own pair of quotes."
    if not {".", ".."}.isdisjoint(line.split("/")):
        return 'Write it relative to the root of the repository, like "src/**".'
    if re.search(r"(?<!\\)\{[^{},]*,[^{}]*\}", line):
        return "Gitignore-style patterns have no {a,b}. Write one pattern for each."
    try:
        usable = any(pattern.include is not None for pattern in scope.patterns((line,)).patterns)
    except (ValueError, re.error):
        usable = False
    return None if usable else 'Write it as in .gitignore, like "src/**", with \\ before a # or [.'
