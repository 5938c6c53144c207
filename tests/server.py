"""A nats-server that a user might have started."""

import json
import subprocess
from contextlib import contextmanager, suppress

from common.programs import nats_server
from tests.project import wait_until


@contextmanager
def user_server(folder, *options):
    """Yields its URL."""
    folder.mkdir(exist_ok=True)
    for stale in folder.glob("*.ports"):
        stale.unlink()
    argv = [nats_server(print), "-a", "127.0.0.1", "-p", "-1", "--ports_file_dir", ".", *options]

    def url():
        with suppress(StopIteration, ValueError):
            return json.loads(next(folder.glob("*.ports")).read_text())["nats"][0]

    with subprocess.Popen(argv, cwd=folder, env={}, stderr=subprocess.DEVNULL) as server:
        try:
            yield wait_until(url, "nats-server")
        finally:
            server.kill()
