"""A dashboard that a test has started, and the two ways to visit it."""

import http.client
import json
import os
import re
import shutil
from contextlib import closing, contextmanager
from dataclasses import dataclass

import pytest

from tests.project import wait_until

QUIET = ("background-networking", "component-update", "sync", "quic", "gpu")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Site:
    def __init__(self, process, token=None):
        process.wait_for("Dashboard: ")
        found = re.search(r"Dashboard: (http://\S+:(\d+)/\S*)", process.err)
        self.process, self.url, self.port = process, found[1], int(found[2])
        self.token = token or self.url.partition("token=")[2]

    @classmethod
    def serve(cls, project, *options, token=None):
        env = {"NIGHTCREW_DASHBOARD_TOKEN": token} if token else {}
        return cls(project.start("serve", "--port", 0, *options, env=env), token)

    def link(self, path="/"):
        return f"http://127.0.0.1:{self.port}{path}{'&' if '?' in path else '?'}token={self.token}"

    def ask(self, path, order=None, *, bearer=True, **headers):
        if bearer:
            headers["Authorization"] = f"Bearer {self.token}"
        body = order if isinstance(order, bytes | None) else json.dumps(order)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request("GET" if order is None else "POST", path, body, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def only_run(self):
        """Its address in the API."""
        return "/api/runs/" + wait_until(lambda: self.ask("/api/runs").json["runs"])[0]["key"]

    def until(self, path, condition):
        def met():
            reply = self.ask(path)
            return reply.status == 200 and condition(reply.json) and reply.json

        return wait_until(met, f"{path} to change")


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium")
    with sync_playwright() as playwright:
        flags = [f"--disable-{what}" for what in QUIET]
        with closing(playwright.chromium.launch(executable_path=program, args=flags)) as browser:
            yield browser
