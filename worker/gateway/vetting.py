"""Turns what a program sent into a request whose cost has a bound, or refuses it."""

from dataclasses import dataclass

import msgspec

from common.base.text import one_line
from common.domain.protocol.conversation import Reply
from common.models import Model
from common.models.relay import Relayed
from common.models.settings import WireName, wire_name
from common.models.wire import Json
from worker.gateway.content import Piece, pieces
from worker.gateway.fields import allowed_fields, asked_cap, free_betas
from worker.gateway.refusal import Aside, Refusal

# Anthropic's smallest budget for thinking.
_LEAST_THINKING = 1024
_USUAL_BYTES_PER_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Vetted:
    request: Relayed
    # The output cap that the program asked for, within the model's limits.
    wanted_cap: int
    # Whether it asked for the chunk with which Chat Completions reports usage.
    wants_usage: bool


class Vetter:
    """One program's. The provider's count for an earlier request bounds those that extend it."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._counted: dict[str, int] = {}
        self._longest_output = self._all_output = 0

    def vet(self, wire: WireName, raw: bytes, betas: str = "") -> Vetted:
        """Raises `Refusal`."""
        try:
            return self._vet(wire, msgspec.json.decode(raw, type=Json), betas)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise Refusal(f"The request is not valid: {one_line(repr(error), 200)}.") from None

    def estimate(self, raw: bytes) -> int:
        """For a program that asks how many tokens a request has."""
        return self.vet("anthropic", raw).request.size // _USUAL_BYTES_PER_TOKEN

    def learn(self, reply: Reply) -> None:
        if reply.answers:
            self._counted[reply.answers] = reply.usage.all_input
        self._longest_output = max(self._longest_output, reply.usage.output)
        self._all_output += reply.usage.output

    def _vet(self, wire: WireName, asked: Json, betas: str) -> Vetted:
        model, spec = self._model, self._model.spec
        if asked["model"] != spec.name:
            raise Aside(
                f"nightcrew's gateway serves only {spec.name}, which worker.via names, and not "
                f"{one_line(str(asked['model']), 80)}. Give the program $NIGHTCREW_MODEL.",
                403,
            )
        # Options are written for one API.
        if wire != wire_name(spec) and (spec.api or spec.options):
            raise Refusal(
                f"The program uses the {wire} API, and the table of model {spec.name} is for "
                f'{wire_name(spec)}. Set api = "{wire}" there.'
            )
        cap = asked_cap(asked)
        wants_usage = bool((asked.get("stream_options") or {}).get("include_usage"))
        body = allowed_fields(wire, asked, spec.options)
        parts = pieces(wire, body, spec.name)
        size = self._size(parts)
        usual = min(model.limits.first_cap("worker"), model.limits.window - size)
        wanted = min(cap or max(usual, model.limits.least_cap), model.most_cap)
        least = max(min(wanted, model.limits.least_cap), _fit_thinking(body, wanted))
        betas = free_betas(betas) if wire == "anthropic" else ""
        request = Relayed(wire, body, betas, size, parts[-1].digest, least)
        return Vetted(request, wanted, wants_usage)

    def _size(self, parts: list[Piece]) -> int:
        tokens = thoughts = 0
        for piece in reversed(parts):
            if counted := self._counted.get(piece.digest):
                tokens += counted
                break
            tokens, thoughts = tokens + piece.tokens, thoughts + piece.thoughts
        # Reasoning comes back encrypted or summarised, so only the output counts bound it.
        return tokens + min(thoughts * self._longest_output, self._all_output)


def _fit_thinking(body: Json, cap: int) -> int:
    """The smallest cap that Anthropic accepts beside the request's budget for thinking."""
    match body:
        case {"thinking": {"budget_tokens": int(budget)} as thinking}:
            if cap <= _LEAST_THINKING:
                del body["thinking"]
                return 0
            body["thinking"] = thinking | {"budget_tokens": min(budget, cap - 1)}
            return min(budget + 1, cap)
        case _:
            return 0
