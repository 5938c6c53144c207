"""What a role's process does for `check --nats`: its own part of the check, on its own host."""

import io
import tempfile
from contextlib import ExitStack

import msgspec

from common.base.errors import NightcrewError
from common.base.masking import known_secrets
from common.base.record import Record, Tagged
from common.base.text import clip
from common.base.threads import blocking
from common.bus.trial import Client
from common.domain.mission.run_spec import RunSpec
from common.domain.mission.task import Refused, Task
from common.runtime.jobs.process_context import ProcessContext
from common.runtime.workspaces.workspace import Workspace
from nightcrew.project.checking import model_trial
from nightcrew.project.checking.dry_run import scratch_pool
from nightcrew.project.checking.gate_trial import refusal, try_gate
from nightcrew.project.checking.listing_trial import try_listing
from nightcrew.project.checking.model_trial import Estimate
from nightcrew.project.checking.worker_trial import try_worker

# The client's files.
REQUEST, PACK = range(2)

_OUTPUT_BYTES = 400_000


class TryCommands(Tagged, frozen=True):
    """A judge tries the gate, a planner lists the tasks, and a worker tries one of `tasks`."""

    tasks: tuple[Task, ...] = ()


class PriceModels(Tagged, frozen=True):
    pass


class CallModels(Tagged, frozen=True):
    # As it was stated to the user.
    most: Estimate


Step = TryCommands | PriceModels | CallModels


class Request(Record, frozen=True):
    run_spec: RunSpec
    step: Step


class Shown(Tagged, frozen=True):
    text: str


class Finished(Tagged, frozen=True):
    error: str = ""
    # Of the command that failed, with the sandbox's kind, and whether that was set-up.
    output: str | None = None
    kind: str = ""
    in_set_up: bool = False
    tasks: tuple[Task, ...] = ()
    most: Estimate = Estimate()


async def serve_trial(process: ProcessContext, role: str, client: Client) -> None:
    await client.read(REQUEST, asked := io.BytesIO())
    try:
        request = msgspec.json.decode(asked.getvalue(), type=Request)
        trial = _Trial(process, role, client, process.policy.admit(request.run_spec))
    except msgspec.DecodeError as error:
        fault = f"The {role} cannot read this check ({error}). Use the release that the fleet runs."
        finished = Finished(fault)
    except NightcrewError as error:
        finished = Finished(str(error))
    else:
        finished = await trial.perform(request.step)
    client.write(msgspec.json.encode(finished))


class _Trial:
    def __init__(
        self, process: ProcessContext, role: str, client: Client, run_spec: RunSpec
    ) -> None:
        self._process, self._role, self._client, self._run_spec = process, role, client, run_spec
        self._secrets = known_secrets(run_spec.mission.key_variables())
        self._kind, self._in_set_up = "", False
        self._output: str | None = None

    async def perform(self, step: Step) -> Finished:
        try:
            if isinstance(step, TryCommands):
                return Finished(tasks=await self._try_commands(step.tasks))
            return Finished(most=await self._try_models(step))
        except (NightcrewError, OSError) as error:
            return Finished(self._clean(str(error)), self._output, self._kind, self._in_set_up)

    async def _try_commands(self, tasks: tuple[Task, ...]) -> tuple[Task, ...]:
        run_spec, show = self._run_spec, self._show
        box = await self._process.sandboxes.of(run_spec)
        self._kind = box.kind
        show(f"On {self._process.holder}, under {box.kind}:")
        if self._role == "judge":
            show("\n  ".join([f"Sandbox: {box.kind}", *box.describe()]))
        stack = ExitStack()
        try:
            cache, pool = stack.enter_context(scratch_pool("trial"))
            cache.cut_history_at(run_spec.source.shallow)
            with tempfile.TemporaryFile(buffering=0, dir=cache.path) as pack:
                await self._client.read(PACK, pack)
                await blocking(cache.unpack, run_spec.source.base, pack, large=True)
            if self._role == "planner":
                return await try_listing(run_spec, pool, box, cache, show)
            if self._role == "judge":
                await try_gate(run_spec, pool, box, show, self._keep_output)
            else:
                await try_worker(run_spec, pool, box, cache, tasks, show)
        except Refused as error:
            self._output, self._in_set_up = self._clean(error.rejection.output), True
            raise refusal(error.rejection) from None
        finally:
            await blocking(stack.close)
        return ()

    async def _try_models(self, step: PriceModels | CallModels) -> Estimate:
        async with model_trial.connected(self._run_spec.mission, self._role) as by_label:
            most = model_trial.estimate(by_label)
            if isinstance(step, CallModels):
                if most != step.most:
                    raise NightcrewError(
                        f"The {self._role} called no model, because the operator's models have "
                        "changed since the ceiling was stated. Try again."
                    )
                self._show(f"On {self._process.holder}:")
                await model_trial.call_each(by_label, self._show)
            return most

    def _keep_output(self, _: Workspace, output: str) -> str:
        """The client finds the causes, so that nothing of this host's goes into the advice."""
        self._output = self._clean(clip(output, _OUTPUT_BYTES))
        return ""

    def _show(self, text: str) -> None:
        self._client.write(msgspec.json.encode(Shown(self._clean(text))))

    def _clean(self, text: str) -> str:
        return self._secrets.mask(text).encode(errors="replace").decode()
