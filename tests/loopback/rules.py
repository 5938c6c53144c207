"""Checks that every wire makes on a request."""

import base64
import json
import re
import struct

from tests.loopback.exchange import Part, Served
from tests.loopback.script import Json, Refusal

_NAME = re.compile(r"[a-zA-Z0-9_-]+")


def require(condition: object, message: str, status: int = 400, code: str | None = None) -> None:
    if not condition:
        raise Refusal(message, status, code)


def fields(value: Json, where: str, required: str, optional: str = "") -> None:
    """Refuse a missing or unknown field. Names are separated by spaces."""
    require(isinstance(value, dict), f"{where}: Input should be a valid dictionary")
    for name in required.split():
        require(name in value, f"{where}.{name}: Field required")
    unknown = sorted(value.keys() - {*required.split(), *optional.split()})
    require(not unknown, f"{where}.{''.join(unknown[:1])}: Extra inputs are not permitted")


def identifier(value: str, where: str, longest: int = 64) -> None:
    valid = _NAME.fullmatch(value) and len(value) <= longest
    require(valid, f"{where}: String should match pattern '^[a-zA-Z0-9_-]{{1,{longest}}}$'")


def output_cap(value: object, where: str, model: Served, least: int = 1) -> int:
    if not isinstance(value, int) or value < least:
        raise Refusal(f"{where}: Input should be an integer of at least {least}")
    if (most := model.most_output) and value > most:
        raise Refusal(f"{where}: {value} > {most}, which is the maximum allowed for {model.name}")
    return value


def image_part(url: str, model: Served, *, breakpoint: bool = False) -> Part:
    """Takes a data URL. This server decodes only PNG."""
    require(model.vision, f"{model.name} is not a multimodal model")
    kind, _, text = url.partition(";base64,")
    require(len(text) <= 5 * 2**20, "image exceeds 5 MB maximum")
    data = base64.b64decode(text, validate=True)
    whole = data.startswith(b"\x89PNG") and data[-8:-4] == b"IEND"
    require(kind == "data:image/png" and whole, "Could not process image", code="invalid_image")
    require(max(struct.unpack(">II", data[16:24])) <= 8000, "image dimensions exceed 8000 pixels")
    return Part("image", text, breakpoint=breakpoint)


def tool_part(tool: Json, schema: Json, earlier: list[Part]) -> Part:
    identifier(tool["name"], "tools.name")
    require(schema.get("type") == "object", "tools: The schema must be of type 'object'")
    require(all(part.label != tool["name"] for part in earlier), "tools: Names must be unique.")
    text = json.dumps([tool["name"], tool.get("description", ""), schema], ensure_ascii=False)
    return Part("tool", text, tool["name"], "cache_control" in tool)
