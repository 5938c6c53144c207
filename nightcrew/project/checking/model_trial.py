"""One small real call to each of a mission's models, so that a mistake shows before a run."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from common import models
from common.base.errors import NightcrewError
from common.base.record import Record
from common.base.text import count, one_line, some
from common.domain.mission.mission import Mission
from common.domain.protocol.conversation import Reply, Request, Say, ToolSpec, Usage
from common.domain.state.budget import amount, broken
from common.domain.state.ledger import Spend
from common.models import Model
from common.models.failure import ModelFailure
from common.models.settings import thinking_budget, wire_name
from nightcrew.host import screen
from nightcrew.project.checking.dry_run import Show

# Enough for a little reasoning before the call.
CAP = 1024

_TOOL = ToolSpec(
    "ready",
    "Say that you are ready.",
    {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
_REQUEST = Request(
    "Answer with a tool call.", "", (Say("Call ready with the word yes."),), (_TOOL,)
)
_WIRES = {
    "anthropic": "Anthropic Messages",
    "responses": "OpenAI Responses",
    "chat": "Chat Completions",
}


class Estimate(Record, frozen=True):
    """The most that some trial calls can cost."""

    ceiling: Spend = Spend()
    priced: bool = True

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.ceiling + other.ceiling, self.priced and other.priced)


async def try_models(mission: Mission) -> None:
    """Raises `NightcrewError`, after all have been tried, if a run could not use one of them."""
    async with connected(mission) as by_label:
        if state_ceiling(mission, estimate(by_label)):
            await call_each(by_label, screen.show)


@asynccontextmanager
async def connected(mission: Mission, role: str = "") -> AsyncIterator[dict[str, Model]]:
    """The models that this role calls, or that any does, by their labels."""
    labels = (label for key, label in mission.model_labels().items() if key.startswith(role))
    async with AsyncExitStack() as stack:
        by_label = {}
        for label in dict.fromkeys(labels):
            by_label[label] = await models.connect(mission.model(label))
            stack.push_async_callback(by_label[label].close)
        yield by_label


def estimate(by_label: Mapping[str, Model]) -> Estimate:
    def of(model: Model) -> Estimate:
        cost = model.worst_case(model.input_bound(_REQUEST), _cap(model))
        return Estimate(Spend(cost.usd, cost.tokens, model_calls=1), models.is_priced(model.spec))

    return sum(map(of, by_label.values()), Estimate())


def state_ceiling(mission: Mission, most: Estimate) -> bool:
    """Returns whether there is any call to make. Raises if the budget has no room for them."""
    ceiling = most.ceiling
    if not ceiling.model_calls:
        screen.show("Models: the mission names none, so none was called.")
        return False
    if key := broken(mission.budget, ceiling):
        limit, needed = (amount(key, getattr(of, key)) for of in (mission.budget, ceiling))
        raise NightcrewError(
            f"No model was called: budget.{key} is {limit}, and the trial may take {needed}. "
            "Raise the budget."
        )
    screen.show(
        f"Models: making {count(int(ceiling.model_calls), 'call')}, for at most "
        f"{ceiling.tokens:,.0f} tokens and ${ceiling.usd:.4f}"
        f"{'' if most.priced else ', not counting the models with no price'}."
    )
    return True


async def call_each(by_label: Mapping[str, Model], show: Show) -> None:
    tried = await asyncio.gather(*map(_try, by_label.values()))
    outcomes = dict(zip(by_label, tried, strict=True))
    for label, (_, lines) in outcomes.items():
        show("\n    ".join([f"  {label}:", *lines]))
    if failed := [label for label, (works, _) in outcomes.items() if not works]:
        raise NightcrewError(f"The trial call failed for {some(failed)}. The cause is above.")


def _cap(model: Model) -> int:
    return min(CAP + thinking_budget(model.spec), model.limits.least_cap)


async def _try(model: Model) -> tuple[bool, list[str]]:
    spec, variable = model.spec, models.key_variable(model.spec)
    key, wire = variable or "none is sent", _WIRES[wire_name(spec)]
    try:
        reply = await model.call(_REQUEST, _cap(model))
    except ModelFailure as failure:
        works, lines = False, [f"Failed: {failure}", f"Key: {key}", f"Wire: {wire}"]
    else:
        works, tools = _tools(reply)
        counted = "" if reply.answers else " (the worst case: the server reports no usage)"
        usd = f", ${model.usd(reply.usage):.4f}" if models.is_priced(spec) else ""
        lines = [
            f"Key: {key}, and the call was accepted",
            f"Wire: {wire}, {'streamed' if model.streamed else 'not streamed'}",
            f"Tools: {tools}",
            f"This call: {reply.usage.total:,} tokens{usd}{counted}",
        ]
    return works, [*lines, f"Window: {_window(model)}", f"Price: {_price(model)}"]


def _tools(reply: Reply) -> tuple[bool, str]:
    if any(call.name == _TOOL.name for call in reply.calls):
        return True, "it called the tool"
    if reply.stop == "refused":
        return False, f"not shown. It refused: {one_line(reply.reason or reply.text, 200)}"
    if reply.reason:
        return False, f"not shown. Its reply ended with “{reply.reason}”, which is not known."
    if reply.stop == "truncated":
        return True, f"not shown. Warning: it used all {reply.cap:,} tokens before any call."
    return False, (
        f"it called none, and said “{one_line(reply.text, 100)}”. Choose a model that calls tools, "
        "or turn tool calls on in its server."
    )


def _window(model: Model) -> str:
    limits, spec = model.limits, model.spec
    source = "from context" if spec.context else "assumed" if limits.assumed else "listed"
    least, most = limits.least_cap, model.most_cap
    cap = f"{least:,} to {most:,}" if least < most else f"{most:,}"
    return f"{limits.window:,} tokens ({source}), with an output cap of {cap}"


def _price(model: Model) -> str:
    if not models.is_priced(model.spec):
        return "not known, so budget.usd cannot limit it. Set price in its [models] table."
    # A small call, since a large one may be in a dearer tier.
    taken, given = (1000 * model.usd(usage) for usage in (Usage(input=1000), Usage(output=1000)))
    source = "from price" if model.spec.price else "listed"
    return f"${taken:g} for input and ${given:g} for output, per million tokens ({source})"
