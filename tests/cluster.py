"""Three real nats-servers in one JetStream cluster, on loopback."""

import json
import socket
import subprocess
import urllib.request
from contextlib import ExitStack, suppress

from common.base.programs import nats_server
from tests.project import wait_until

NAMES = ("n1", "n2", "n3")


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


def get(port, path):
    """The status and the body, or (None, "") if nothing answers."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return None, ""


class Cluster:
    def __init__(self, folder):
        self._folder, self._servers = folder, {}
        ports = iter(free_ports(3 * len(NAMES)))
        self._client, self._route, self._monitor = (
            {name: next(ports) for name in NAMES} for _ in range(3)
        )
        self.url = ",".join(f"nats://127.0.0.1:{port}" for port in self._client.values())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill(*self._servers)

    def start(self, *names):
        """Returns once they listen, which is before they have a leader."""
        routes = ",".join(f"nats://127.0.0.1:{port}" for port in self._route.values())
        for name in names or NAMES:
            (folder := self._folder / name).mkdir(parents=True, exist_ok=True)
            options = (
                f"-a 127.0.0.1 -p {self._client[name]} -m {self._monitor[name]} -n {name} -js "
                f"-sd . -l log --cluster_name fleet --cluster nats://127.0.0.1:{self._route[name]} "
                f"--routes {routes}"
            )
            argv = [nats_server(print)[0], *options.split()]
            self._servers[name] = subprocess.Popen(argv, cwd=folder, env={})
        for name in names or NAMES:
            wait_until(lambda name=name: self._accepts(name), f"{name} to listen")

    def kill(self, *names):
        for name in names:
            server = self._servers.pop(name)
            server.kill()
            server.wait()

    def streams(self):
        """Each stream's details by its name, as its leader has them."""
        found = {}
        for name in self._servers:
            body = get(self._monitor[name], "/jsz?accounts=1&consumers=1&config=1")[1]
            for account in json.loads(body or "{}").get("account_details", ()):
                for stream in account.get("stream_detail", ()):
                    if stream.get("cluster", {}).get("leader") == name:
                        found[stream["name"]] = stream
        return found

    def leader(self, stream):
        details = wait_until(lambda: self.streams().get(stream), f"a leader of {stream}")
        return details["cluster"]["leader"]

    def _accepts(self, name):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self._client[name])):
            return True
        return False
