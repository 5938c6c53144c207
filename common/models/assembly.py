"""Joins the events of a stream into the body that the same call would have had without one.

The SDKs read the events. Their own accumulators are not used: they take two to eight times the
CPU, and they throw a paid reply away if a call's JSON is malformed or a server numbers no calls.
"""

from abc import ABC, abstractmethod
from typing import Any

from common.models.wire import Json


class Assembly(ABC):
    def __init__(self) -> None:
        self.error: object = None
        # Whether the model may have written anything, so far.
        self.begun = False
        # Whether the server has said how the reply ended.
        self.ended = False
        # Whether there is nothing more to wait for.
        self.complete = False

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def body(self) -> Json: ...


class MessageAssembly(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}

    def add(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                block, delta = self._blocks[event["index"]], event["delta"]
                _extend(block, delta, "text", "thinking", "signature", "partial_json")
            case "content_block_start":
                self._blocks[event["index"]], self.begun = event["content_block"], True
            case "message_start":
                # Its count of the output is only that of the first token.
                self._usage = (event["message"].get("usage") or {}) | {"output_tokens": None}
            case "message_delta":
                self._message |= _given(event.get("delta"))
                self._usage |= _given(event.get("usage"))
                self.ended = "stop_reason" in self._message
            case "message_stop":
                self.complete = self.ended
            case _:
                pass

    def body(self) -> Json:
        return self._message | {"content": list(self._blocks.values()), "usage": self._usage}


class CompletionAssembly(Assembly):
    def __init__(self) -> None:
        super().__init__()
        # Reasoning may be hidden, and then no event marks its start.
        self.begun = True
        self._message: Json = {}
        self._choice: Json = {"message": self._message}
        self._usage: Json | None = None
        self._calls: dict[int | None, Json] = {}

    def add(self, event: Json) -> None:
        for choice in event.get("choices") or ():
            delta = choice.get("delta") or {}
            if isinstance(parts := delta.get("content"), list):
                delta["content"] = "".join(part.get("text", "") for part in parts)
            _extend(self._message, delta, "content", "refusal", "reasoning", "reasoning_content")
            for call in delta.get("tool_calls") or ():
                self._add_call(call)
            for detail in delta.get("reasoning_details") or ():
                self._add_reasoning(detail)
            self.error = self.error or choice.get("error")
            # OpenRouter repeats the choice beside the usage, and an error must stay one.
            if choice.get("finish_reason") and not self.ended:
                self._choice["finish_reason"], self.ended = choice["finish_reason"], True
        # Some servers count as they go, and only the last count is the bill.
        if self.ended and event.get("usage"):
            self._usage, self.complete = event["usage"], True

    def body(self) -> Json:
        return {"choices": [self._choice], "usage": self._usage}

    def _add_call(self, delta: Json) -> None:
        """Gemini gives its calls no index, and some servers give all of them the same one."""
        index, function = delta.get("index"), delta.get("function") or {}
        call = self._calls.get(index)
        named_anew = call and function.get("name") and call["function"].get("name")
        if call is None or (named_anew and _is_another(call, delta)):
            call = self._calls[index] = {"function": {}}
            self._message.setdefault("tool_calls", []).append(call)
        call |= {name: delta[name] for name in ("id", "extra_content") if delta.get(name)}
        if function.get("name"):
            call["function"]["name"] = function["name"]
        if isinstance(function.get("arguments"), dict):
            call["function"]["arguments"] = function["arguments"]
        else:
            _extend(call["function"], function, "arguments")

    def _add_reasoning(self, detail: Json) -> None:
        """A signature covers the whole text, so that has to be sent back in one piece."""
        details = self._message.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
        if last and same and "data" not in detail and not last.get("signature"):
            _extend(last, detail, "text", "summary", "signature")
        else:
            details.append(detail)


class ResponseAssembly(Assembly):
    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._items: list[Json] = []

    def add(self, event: Json) -> None:
        match kind := event.get("type"):
            case "response.output_item.added":
                self.begun = True
            case "response.output_item.done":
                self._items.append(event["item"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self._response = {"status": kind.removeprefix("response.")} | event["response"]
                self.error = self._response.get("error")
                self.ended = self.complete = True
            case "error":
                self.error = event
            case _:
                pass

    def body(self) -> Json:
        # Some API proxies leave the items out of the last event.
        return self._response | {"output": self._response.get("output") or self._items}


def _is_another(call: Json, delta: Json) -> bool:
    if delta.get("id"):
        return bool(delta["id"] != call.get("id"))
    return delta.get("index") is None


def _extend(whole: Json, delta: Json, *names: str) -> None:
    for name in names:
        if (piece := delta.get(name)) is not None:
            whole[name] = (whole.get(name) or "") + piece


def _given(values: Json | None) -> dict[str, Any]:
    return {name: value for name, value in (values or {}).items() if value is not None}
