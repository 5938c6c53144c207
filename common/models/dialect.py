"""How servers differ within one protocol, and what a refused request teaches about that."""

import re

from msgspec import Struct
from msgspec.structs import replace

from common.domain.mission.mission import ModelSpec
from common.domain.protocol.conversation import Reply, Withheld
from common.models.failure import ModelFailure
from common.models.prompt import Prompt
from common.models.settings import is_hosted, marks_cache

_NO_STREAM = re.compile(
    r"(?=.*\bstream)(?=.*(support|cannot|n[o']t (stream|allow|permit)|verif|unknown|unrecogn"
    r"|unexpected|extra|disabled|invalid|must be))",
    re.IGNORECASE | re.DOTALL,
)
_NO_IMAGE = re.compile(r"image|\bvision|multi-?modal", re.IGNORECASE)
_STALE_REASONING = re.compile(
    r"invalid.{1,2}signature|corrupted thought signature|encrypted.content", re.IGNORECASE
)
_CAP = re.compile(r"max_(\w+_)?tokens|max ?output ?tokens", re.IGNORECASE)
# No model's longest reply is shorter, so a smaller number in an error is something else.
_SMALLEST_LIMIT = 1024


class Dialect(Struct, frozen=True):
    streams: bool = True
    # The longest reply that the server allows, once it has said so.
    most_cap: int | None = None
    # The rest is for Chat Completions. OpenAI's reasoning models refuse `max_tokens`, while Ollama
    # and older llama.cpp ignore `max_completion_tokens` and would run uncapped. So other servers
    # get the old name until they refuse it: a wrong guess is then an error and never an overspend.
    renamed_cap: bool = False
    # Gemini wants a signature on calls, and DeepSeek reasoning on replies, whoever wrote them.
    signs_calls: bool = False
    echoes_reasoning: bool = False
    marks_cache: bool = False


class Form(Struct, frozen=True):
    """The way in which a request is put to the server."""

    dialect: Dialect
    cap: int
    withheld: tuple[Withheld, ...] = ()


def first_guess(spec: ModelSpec) -> Dialect:
    name = spec.name.lower()
    return Dialect(
        renamed_cap=is_hosted(spec),
        signs_calls="gemini" in name,
        echoes_reasoning="deepseek" in name,
        marks_cache=marks_cache(spec),
    )


def amend(form: Form, prompt: Prompt, failure: ModelFailure, least_cap: int | None) -> Form | None:
    """Another form that the server may accept, and that costs no more than was reserved.

    `least_cap` is None if the cap is the user's own.
    """
    said, at_fault = failure.said, failure.kind in ("bad_request", "context")
    if failure.maybe_billed or failure.kind == "rate_limit":
        return None
    reasoned = any(isinstance(turn, Reply) and turn.native for turn in prompt.turns)
    if reasoned and _STALE_REASONING.search(said):
        return replace(form, withheld=(*form.withheld, "reasoning"))
    # llama.cpp gives its refusals of images, and of tools in a stream, the status 500.
    if prompt.images and _NO_IMAGE.search(said):
        return replace(form, withheld=(*form.withheld, "images"))
    if at_fault and (dialect := _other_dialect(form.dialect, said)):
        return replace(form, dialect=dialect)
    if form.dialect.streams and (at_fault or "tools" in said) and _NO_STREAM.match(said):
        return replace(form, dialect=replace(form.dialect, streams=False))
    if least_cap and failure.kind == "bad_request" and _CAP.search(said):
        numbers = map(int, re.findall(r"(?<![\w.-])\d{4,9}\b(?!-)", said))
        if most := max((n for n in numbers if _SMALLEST_LIMIT <= n < form.cap), default=0):
            return Form(replace(form.dialect, most_cap=most), most, form.withheld)
    if least_cap and form.cap > least_cap and (failure.kind == "context" or _CAP.search(said)):
        return replace(form, cap=least_cap)
    # A server that knows no images may say only that it wants a string.
    if prompt.images and at_fault:
        return replace(form, withheld=(*form.withheld, "images"))
    return None


def _other_dialect(dialect: Dialect, said: str) -> Dialect | None:
    if not dialect.renamed_cap and "max_completion_tokens" in said and "support" in said:
        return replace(dialect, renamed_cap=True)
    if ("extra_content" if dialect.signs_calls else "thought_signature") in said:
        return replace(dialect, signs_calls=not dialect.signs_calls)
    if "reasoning_content" in said:
        return replace(dialect, echoes_reasoning=not dialect.echoes_reasoning)
    if dialect.marks_cache and "cache_control" in said:
        return replace(dialect, marks_cache=False)
    return None
