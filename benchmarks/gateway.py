"""What the gateway adds to the first byte of a reply, with its reservation on a real bus."""

import json
from collections.abc import Iterator
from statistics import median

from benchmarks import stage
from benchmarks.figure import Figure
from tests.loopback import Provider, say, steps

CALLS = 200
# About the size of Claude Code's first request.
REQUEST_BYTES = 50_000

# It asks the provider itself and the gateway in turn, so that both meet the same load.
PROGRAM = """\
import http.client, json, os, sys, time

direct, key, calls, size, result, path = sys.argv[1:]
ways = [(direct, key), (os.environ["ANTHROPIC_BASE_URL"], os.environ["ANTHROPIC_API_KEY"])]
ways = [(http.client.HTTPConnection(url.removeprefix("http://")), key, []) for url, key in ways]
said = [{"role": "user", "content": "a" * 1000}] * (int(size) // 1000)
body = json.dumps({"model": "m", "max_tokens": 100, "stream": True, "messages": said}).encode()
for _ in range(int(calls)):
    for connection, key, times in ways:
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
        headers["content-type"] = "application/json"
        began = time.perf_counter()
        connection.request("POST", "/v1/messages", body, headers)
        reply = connection.getresponse()
        reply.read(1)
        times.append(time.perf_counter() - began)
        assert b"message_stop" in reply.read()
        time.sleep(0.02)
json.dump([times for _, _, times in ways], open(result, "w"))
open(path, "w").write("new")
"""


def measure() -> Iterator[Figure]:
    with stage.repository(1, 1) as project, Provider() as provider:
        project.commit({"program.py": PROGRAM})
        result = project.shared / "times"
        arguments = f"{provider.base_url('anthropic')} {provider.key} {CALLS} {REQUEST_BYTES}"
        stage.mission(
            project,
            worker={
                "command": f"python program.py {arguments} {result} {{paths}}",
                "via": project.model(provider, "m", steps(say("Hello.")), "anthropic"),
            },
            sandbox={"kind": "bubblewrap", "network": True, "write": [str(project.shared)]},
            budget={"usd": 100},
        )
        stage.run(project, accepted=1)
        direct, relayed = (1000 * median(times) for times in json.loads(result.read_text()))
    yield Figure(
        "The gateway's delay to the first byte",
        f"{relayed:.1f} ms",
        f"direct, {direct:.1f} ms",
        relayed - direct,
        10,
        " ms",
    )
