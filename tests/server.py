"""A nats-server that a user might have started, and what a power cut does to its files."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

from common.base.programs import nats_server
from tests.project import wait_until


class UserServer:
    """It comes back on the same port."""

    def __init__(self, folder, *options):
        self.folder, self._options, self._port = folder, options, "-1"
        self.start()

    def start(self):
        folder = self.folder
        folder.mkdir(exist_ok=True)
        for stale in folder.glob("*.ports"):
            stale.unlink()
        argv = [nats_server(print)[0], "-a", "127.0.0.1", "-p", self._port, "--ports_file_dir", "."]

        def url():
            with suppress(StopIteration, ValueError):
                return json.loads(next(folder.glob("*.ports")).read_text())["nats"][0]

        self._process = subprocess.Popen(
            [*argv, *self._options], cwd=folder, env={}, stderr=subprocess.DEVNULL
        )
        self.url = wait_until(url, "nats-server")
        self._port = self.url.rpartition(":")[2]

    def close(self):
        self._process.kill()
        self._process.wait()


@contextmanager
def user_server(folder, *options):
    """Yields its URL."""
    server = UserServer(folder, *options)
    try:
        yield server.url
    finally:
        server.close()


def tear(store, size, stream="*"):
    """Cut this many bytes off each block file of the streams that are below `store`."""
    for block in store.glob(f"**/jetstream/*/streams/{stream}/msgs/*.blk"):
        os.truncate(block, max(0, block.stat().st_size - size))
