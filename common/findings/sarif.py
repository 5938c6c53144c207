"""Findings in SARIF 2.1."""

from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Struct, field

from common.domain.mission.task import Finding


class BadSarif(Exception):
    pass


class _Part(Struct, rename="camel"):
    pass


class _Text(_Part):
    text: str = ""


class _Artifact(_Part):
    uri: str = ""
    index: int = -1


class _Region(_Part):
    start_line: int = 1
    start_column: int = 0


class _Physical(_Part):
    artifact_location: _Artifact = field(default_factory=_Artifact)
    region: _Region = field(default_factory=_Region)


class _Location(_Part):
    physical_location: _Physical = field(default_factory=_Physical)


class _Suppression(_Part):
    status: str = "accepted"


class _Result(_Part):
    message: _Text = field(default_factory=_Text)
    rule_id: str | None = None
    kind: str = "fail"
    baseline_state: str = ""
    locations: list[_Location] = []
    suppressions: list[_Suppression] | None = None


class _Listed(_Part):
    location: _Artifact = field(default_factory=_Artifact)


class _Invocation(_Part):
    execution_successful: bool = True


class _Run(_Part):
    # Null if the tool could not look.
    results: list[_Result] | None = None
    artifacts: list[_Listed] = []
    invocations: list[_Invocation] = []


class _Log(_Part):
    runs: list[_Run]


def read(text: str) -> Iterator[Finding]:
    """With paths as the tool wrote them. Raises `BadSarif`."""
    try:
        runs = msgspec.json.decode(text, type=_Log).runs
    except (msgspec.DecodeError, RecursionError) as error:
        raise BadSarif(f"its SARIF cannot be read ({error})") from None
    for run in runs:
        if run.results is None or not all(i.execution_successful for i in run.invocations):
            raise BadSarif("its SARIF says that the tool did not finish")
        for result in run.results:
            silenced = any(each.status == "accepted" for each in result.suppressions or ())
            if result.kind != "fail" or result.baseline_state == "absent" or silenced:
                continue
            place = (result.locations or [_Location()])[0].physical_location
            artifact = place.artifact_location
            if not artifact.uri and 0 <= artifact.index < len(run.artifacts):
                artifact = run.artifacts[artifact.index].location
            uri = artifact.uri
            path = unquote(urlsplit(uri).path if uri.startswith("file:") else uri)
            region, rule = place.region, result.rule_id or "other"
            yield Finding(path, region.start_line, rule, result.message.text, region.start_column)
