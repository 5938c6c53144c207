"""Runs a rendered pod template as a local process, as a kubelet and a container runtime would.

bubblewrap stands in for the container: the pod's user, no capabilities, no new privileges, no user
namespaces, a read-only root and the volumes at their own paths. All pods share this machine's
loopback, so addresses and ports are replaced, and nothing else.
"""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

from common.base.programs import nats_server
from nightcrew.host.local_bus.server import SYNCS_FROM
from tests.deploy.manifests import ROOT, program
from tests.project import BIN, wait_until

SERVERS = [f"nats-{number}" for number in range(3)]
_SYSTEM = ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64", sys.base_prefix, sys.prefix, ROOT)
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Node:
    def __init__(self, folder, manifests, secrets):
        self.folder, self.manifests, self.secrets = folder, manifests, secrets
        maps = manifests.every("ConfigMap")
        self.config_maps = {found["metadata"]["name"]: dict(found["data"]) for found in maps}
        self._ports, self._reserved, self._pods = {}, [], []
        folder.mkdir()
        names = " ".join(f"{server}.nats" for server in SERVERS)
        (folder / "hosts").write_text(f"127.0.0.1 localhost {names}\n")

    def port(self, pod, port):
        key = pod, int(port)
        if key not in self._ports:
            # Bound but not listening, so that no other test is given it before the pod starts.
            reserved = socket.socket()
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            reserved.bind(("127.0.0.1", 0))
            self._reserved.append(reserved)
            self._ports[key] = reserved.getsockname()[1]
        return self._ports[key]

    def get(self, pod, port, path, **headers):
        """The body, or None unless the answer is a success."""
        url = f"http://127.0.0.1:{self.port(pod, port)}{path}"
        request = urllib.request.Request(url, headers=headers)
        with suppress(OSError), _DIRECT.open(request, timeout=10) as response:
            return response.read()

    def localized(self, text, pod):
        text = re.sub(
            r"(nats-\d)\.nats:(\d+)", lambda m: f"{m[1]}.nats:{self.port(m[1], m[2])}", text
        )
        text = re.sub(r"(0\.0\.0\.0:|-port=)(\d+)", lambda m: f"{m[1]}{self.port(pod, m[2])}", text)
        return text.replace("0.0.0.0", "127.0.0.1")

    def fit_nats_settings(self):
        """Take out what this machine's nats-server is too old for."""
        if nats_server(print)[1] < SYNCS_FROM:
            (found,) = (found for found in self.config_maps.values() if "nats.conf" in found)
            found["nats.conf"] = found["nats.conf"].replace("sync_interval", "# sync_interval")

    def start_ready(self, *pods):
        """Each pod's name begins with its workload's."""
        started = [self.start(name.partition("-")[0], name) for name in pods]
        for pod in started:
            pod.wait_until_ready()
        return started

    def start(self, workload, name):
        self._pods.append(Pod(self, workload, name))
        return self._pods[-1]

    def close(self):
        for pod in self._pods:
            pod.stop(signal.SIGKILL)
            print(f"== {pod.name}\n{pod.log[-3000:]}")
        for reserved in self._reserved:
            reserved.close()


class Pod:
    def __init__(self, node, workload, name):
        self._node, self.name, self._folder = node, name, node.folder / name
        self._spec, self._container = (
            node.manifests.pod(workload),
            node.manifests.container(workload),
        )
        # A pod that comes back under its name finds its volumes.
        self._folder.mkdir(exist_ok=True)
        self.env = self._environment()
        words = [
            *(self._container.get("command") or _entrypoint()),
            *self._container.get("args", ()),
        ]
        command = [self._expanded(word, self.env) for word in words]
        with (self._folder / "log").open("wb") as log, (self._folder / "info").open("wb") as info:
            self._process = subprocess.Popen(
                [*map(str, self._runtime()), "--info-fd", str(info.fileno()), *command],
                env={"PATH": "/image:/usr/bin:/bin", "LANG": "C.UTF-8"} | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[info.fileno()],
            )

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def pid(self):
        """Of the container's first process."""
        info = self._folder / "info"
        return int(wait_until(lambda: re.search(r'"child-pid": (\d+),', info.read_text()))[1])

    def passes(self, probe):
        assert self._process.poll() is None, self.log
        request = self._container[f"{probe}Probe"]["httpGet"]
        ports = {port["name"]: port["containerPort"] for port in self._container["ports"]}
        return self._node.get(self.name, ports[request["port"]], request["path"]) is not None

    def wait_until_ready(self):
        for probe in ("startup", "readiness", "liveness"):
            wait_until(lambda probe=probe: self.passes(probe), f"{self.name}'s {probe} probe")

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, how)
        return self._process.wait(self._spec["terminationGracePeriodSeconds"])

    def _environment(self):
        env, secrets = {}, self._node.secrets
        for source in self._container.get("envFrom", ()):
            name, optional = source["secretRef"]["name"], source["secretRef"].get("optional")
            env |= secrets.get(name, {}) if optional else secrets[name]
        for variable in self._container["env"]:
            match variable:
                case {"value": text}:
                    value = self._expanded(text, env)
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    value = secrets[name][key]
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    value = self.name
                case _:
                    raise NotImplementedError(variable)
            env[variable["name"]] = value
        return env

    def _expanded(self, text, env):
        return re.sub(r"\$\((\w+)\)", lambda m: env[m[1]], self._node.localized(text, self.name))

    def _runtime(self):
        user = self._spec["securityContext"]
        yield from (program("bwrap"), "--unshare-user", "--disable-userns", "--cap-drop", "ALL")
        yield from ("--uid", user["runAsUser"], "--gid", user["runAsGroup"], "--die-with-parent")
        yield from ("--unshare-pid", "--as-pid-1", "--unshare-uts", "--hostname", self.name)
        yield from ("--proc", "/proc", "--dev", "/dev")
        volumes = {volume["name"]: volume for volume in self._spec["volumes"]}
        for mount in self._container["volumeMounts"]:
            folder = self._folder / mount["name"]
            folder.mkdir(exist_ok=True)
            if source := volumes.get(mount["name"], {}).get("configMap"):
                for name, text in self._node.config_maps[source["name"]].items():
                    (folder / name).write_text(self._node.localized(text, self.name))
            yield from (
                "--ro-bind" if mount.get("readOnly") else "--bind",
                folder,
                mount["mountPath"],
            )
        for path in _SYSTEM:
            yield from ("--ro-bind-try", path, path)
        yield from ("--ro-bind", self._node.folder / "hosts", Path("/etc/hosts").resolve())
        for name in ("nats-server", "bwrap", "tini"):
            yield from ("--ro-bind", program(name), f"/image/{name}")
        yield from ("--symlink", BIN / "nightcrew", "/image/nightcrew", "--remount-ro", "/")


def _entrypoint():
    return json.loads(re.search(r"\nENTRYPOINT (.*)", (ROOT / "Dockerfile").read_text())[1])
