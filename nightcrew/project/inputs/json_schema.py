"""The mission file as a JSON Schema. The reader checks more than a schema can say."""

from typing import Any

import msgspec

from common.domain.mission.mission import Mission


def mission_schema() -> dict[str, Any]:
    """In draft 7, which is what TOML editors understand."""
    _, tables = msgspec.json.schema_components([Mission], ref_template="#/definitions/{name}")
    tables = {name: _as_toml(table) for name, table in tables.items()}
    command, _ = tables["JudgeSpec"]["properties"]["retest"]["anyOf"]
    command["pattern"] = r"\{(tests|files)\}"
    # Only a mission over many repositories may leave the gate out.
    tables["Mission"]["required"].remove("judge")
    tables["JudgeSpec"]["required"].remove("gate")
    many = {"anyOf": [{"required": ["each"]}, {"required": ["each_from"]}]}
    root = tables.pop("Mission") | {
        "if": {"required": ["repo"], "properties": {"repo": many}},
        "else": {"required": ["judge"], "properties": {"judge": {"required": ["gate"]}}},
        "title": "nightcrew.toml",
        "description": "A nightcrew mission.",
    }
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": tables}


def _as_toml(part: Any) -> Any:
    """TOML has no null, and the reader takes a single value where a list is wanted."""
    if isinstance(part, list):
        return [_as_toml(item) for item in part if item != {"type": "null"}]
    if not isinstance(part, dict):
        return part
    fitted = {key: _as_toml(value) for key, value in part.items() if value is not None}
    if fitted.get("type") == "array":
        return {"anyOf": [fitted, fitted["items"]]}
    if len(options := fitted.get("anyOf", ())) == 1:
        del fitted["anyOf"]
        return options[0] | fitted
    return fitted
