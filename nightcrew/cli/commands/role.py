"""`nightcrew planner`, `worker` and `judge`: one role as a long-lived process."""

import asyncio
import importlib
import logging
import os
import resource
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, get_args

from common import sandbox
from common.base import background
from common.base.errors import NightcrewError
from common.base.masking import Secrets
from common.base.threads import blocking
from common.bus import access, request_reply, trial
from common.bus.connection import connect
from common.domain.mission.mission import Least, Mission, Role, SandboxSpec
from common.domain.protocol.requests import Admission
from common.models import key_variable
from common.runtime.jobs.policy import OperatorSettings, Policy
from common.runtime.jobs.process_context import ProcessContext, holder_name
from common.runtime.telemetry import log_context
from common.runtime.telemetry.meters import Meters
from common.runtime.telemetry.metrics_cache import MetricsCache
from common.runtime.workspaces.worktree_root import sweep
from nightcrew.host import logs
from nightcrew.host.health import Health
from nightcrew.host.signals import until_signal

log = logging.getLogger("nightcrew.commands.role")

# Every agent that waits for a model holds a connection, and the usual soft limit is 1,024.
WANTED_FILES = 65_536


async def main(role: str, **options: Any) -> int:
    """`serve` as a command. Once it has begun to serve, even its last words are a log line."""
    health = Health()
    try:
        await serve(role, health=health, **options)
    except (NightcrewError, OSError) as error:
        if health.bus is None:
            raise NightcrewError(Secrets(log_context.key_variables).mask(str(error))) from None
        log.error("Error: %s", error)
        return 2
    return 0


async def serve(
    role: str,
    nats: str,
    slots: int,
    drain: float,
    *,
    models: Path | None = None,
    least_sandbox: Least | None = None,
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    meters_file: Path | None = None,
    gate_slots: int | None = None,
    health: Health | None = None,
) -> None:
    logs.start(role, nats)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED_FILES)), hard))
    health = health or Health()
    meters, metrics_cache = Meters(), MetricsCache() if metrics_port and role == "planner" else None
    policy = _policy(models, least_sandbox, partial(meters.expect, role))

    def consider(mission: Mission) -> Admission:
        admission = policy.consider(role, mission)
        if not admission.refusal:
            meters.expect(role, mission.models_by_role())
        return admission

    async def work() -> None:
        # Each process loads its own role and no other.
        module = importlib.import_module(f"{role}.role")
        async with connect(nats) as bus:
            if not access.is_private():
                await _prepare_for_submitters(policy)
            await request_reply.on_enquiry(bus, role, consider)
            sweeping = background.start(asyncio.to_thread(sweep), "removing old worktrees")
            process = ProcessContext(
                bus, holder_name(role, os.getpid()), policy, meters, metrics_cache
            )
            health.bus = bus
            log.info("%s serves %s with %d slots", process.holder, bus.address, slots)
            try:
                async with asyncio.TaskGroup() as group:
                    if not access.is_private():
                        from nightcrew.runs.housekeeping import clean_up_regularly

                        group.create_task(clean_up_regularly(bus, expiring=role == "planner"))
                    trials = trial.offer(bus, role, partial(_try_out, process, role))
                    async with background.running(trials, "taking checks"):
                        await module.serve(process, slots, drain, *filter(None, [gate_slots]))
            finally:
                await asyncio.wait([sweeping])
                await process.close()

    async with AsyncExitStack() as stack:
        if metrics_port:
            from nightcrew.host import endpoints
            from nightcrew.views.metrics import exposition
            from nightcrew.views.metrics.processes import ProcessCollector
            from nightcrew.views.metrics.runs import FleetCollector

            runs = [FleetCollector(metrics_cache)] if metrics_cache else []
            page = exposition.route(ProcessCollector(lambda: {role: meters}), *runs)
            routes = {**endpoints.of(health), "/metrics": page}
            await stack.enter_async_context(endpoints.serving(metrics_host, metrics_port, routes))
        if meters_file:
            from nightcrew.host.local_roles.meter_files import keep_writing

            stack.callback(background.start(keep_writing(meters_file, meters), "metering").cancel)
        try:
            await until_signal(health.watch(), work())
        except* NightcrewError as group:
            raise _first(group) from None


async def _try_out(process: ProcessContext, role: str, client: trial.Client) -> None:
    from nightcrew.project.checking.role_trial import serve_trial

    await serve_trial(process, role, client)


def _policy(
    models: Path | None, least: Least | None, expect: Callable[[list[tuple[Role, str]]], None]
) -> Policy:
    if models is None:
        return Policy(None, least or "none")
    from nightcrew.project.inputs.models_file import Watched

    watched = Watched(models)

    def settings() -> OperatorSettings:
        now = watched()
        log_context.key_variables.update(filter(None, map(key_variable, now.models.values())))
        expect([(role, spec.name) for role in get_args(Role) for spec in now.models.values()])
        log_context.key_variables.update(now.sandbox.setup_env)
        return now

    settings()
    return Policy(settings, least or "landlock")


async def _prepare_for_submitters(policy: Policy) -> None:
    secrets = access.secret_files()
    # A host that cannot keep its promise says so now, and not by stopping somebody's run.
    if policy.least != "none" or secrets:
        spec, least = SandboxSpec(), policy.least
        await blocking(sandbox.choose, spec, log.info, models=False, least=least, secrets=secrets)
    if policy.trusting:
        log.warning(
            "Whoever can submit a mission can use this host's keys and files. "
            "Give --models FILE to prevent that."
        )


def _first(error: BaseException) -> BaseException:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
