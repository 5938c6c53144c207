"""A webhook receiver and a real mail server on 127.0.0.1, for notifications."""

import email
import email.policy
import json
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller


@dataclass
class Post:
    path: str
    headers: dict
    body: dict
    at: float


class Hooks(ThreadingHTTPServer):
    """`answers` has the statuses and headers for a path's next requests. After those comes 200.

    A path in `stalled` is answered only once its event is set.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.posts, self.answers, self.stalled = [], {}, {}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for gate in self.stalled.values():
            gate.set()
        self.shutdown()
        self.server_close()

    def url(self, path):
        return f"http://127.0.0.1:{self.server_port}{path}"

    def at(self, path):
        return [post for post in self.posts if post.path == path]


class _Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        status, headers = (self.server.answers.get(self.path) or [(200, {})]).pop(0)
        # Slack refuses a message with no text.
        if self.headers["content-type"] != "application/json" or (
            "slack" in self.path and not body.get("text")
        ):
            status = 400
        self.server.posts.append(Post(self.path, dict(self.headers), body, time.monotonic()))
        if gate := self.server.stalled.get(self.path):
            gate.wait()
        self.send_response(status)
        for name, value in {"content-length": 0, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def mail_server():
    """Yields its URL, and the list that letters arrive in."""
    letters = []

    class ScheduleLoop:
        async def handle_DATA(self, server, session, envelope):
            letters.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller = Controller(ScheduleLoop(), "127.0.0.1", port, server_hostname="localhost")
    controller.start()
    try:
        yield f"smtp://127.0.0.1:{port}", letters
    finally:
        controller.stop()
