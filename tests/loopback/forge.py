"""A strict GitHub or GitLab on 127.0.0.1, in front of a real bare repository.

with Forge(project, "github") as forge:   # after the project's first commit
    project.mission(pull_request=forge.table())
    project.run()
    assert len(forge.pulls) == 1
"""

import json
import subprocess
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.loopback.forge_dialects import PROJECT, GitHub, GitLab, Pull, Refusal

TOKEN = "dummy-forge-token-0123"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: dict = field(default_factory=dict)
    at: float = 0.0


class Forge(ThreadingHTTPServer):
    """Becomes the project's `origin`, and puts its token into the project's environment.

    `faults` has, by method, what befalls the next requests: "drop" (done, but never answered),
    "lost" (neither), "hold" (done, and dropped on `release`), "primary" or "secondary"
    (a rate limit), a status with headers, or None.
    """

    daemon_threads = True

    def __init__(self, project, kind="github"):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.kind, self.url = kind, f"http://127.0.0.1:{self.server_port}"
        self.dialect = (GitHub if kind == "github" else GitLab)(self)
        self.pulls, self.requests, self.faults = [], [], {}
        self.page_size, self.links_to = 100, self.url
        # How long a rate limit lasts, and the requests that came before it was over.
        self.limit_seconds, self.impatient, self._limit = 1, [], (0, None)
        # With False, it is as blind to a duplicate as a forge that gets two requests at once.
        self.sees_duplicates = True
        # How many more times GitLab denies a source branch that it has been pushed.
        self.lag = 0
        # Whether GitHub lets the token read CI results, and GitLab's limit, which is 1 in Free.
        self.shows_checks, self.most_reviewers = True, None
        # By this the documented limits are counted. Whoever breaks one is `impatient`.
        self.clock = time.monotonic
        self.lock, self.released = threading.Lock(), threading.Event()
        self.repository, self._env = project.folder / f"{kind}.git", project.env
        project.git("clone", "--quiet", "--bare", ".", self.repository)
        project.git("remote", "add", "origin", self.repository)
        project.env[f"{kind.upper()}_TOKEN"] = TOKEN

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self.shutdown()
        self.server_close()
        assert not self.impatient

    def table(self, **keys):
        """The mission's `[pull_request]`."""
        api_url = self.url + self.dialect.root
        return {"forge": self.kind, "api_url": api_url, "project": PROJECT} | keys

    def release(self):
        self.released.set()

    def sent(self, method):
        return [request for request in self.requests if request.method == method]

    def git(self, *args):
        command = ["git", "-C", self.repository, *args]
        return subprocess.run(command, env=self._env, capture_output=True, text=True).stdout.strip()

    def head(self, branch):
        return self.git("rev-parse", "-q", "--verify", f"refs/heads/{branch}")

    def add(self, branch, base="main", title="By a person", body="", **more):
        pull = Pull(len(self.pulls) + 1, branch, base, title, body, self.head(branch), **more)
        self.pulls.append(pull)
        return pull

    def page(self, request, items, default):
        size = min(int(request.query.get("per_page", default)), self.page_size)
        number, headers = int(request.query.get("page", 1)), {}
        if number * size < len(items):
            query = urlencode(request.query | {"page": number + 1})
            headers["Link"] = f'<{self.links_to}{request.path}?{query}>; rel="next"'
        return 200, items[(number - 1) * size : number * size], headers

    def is_over_a_limit(self, now):
        return any(
            sum(read if r.method == "GET" else write for r in self.requests if r.at > now - seconds)
            > points
            for points, seconds, read, write in self.dialect.limits
        )

    def answer(self, request, fault):
        if self.is_over_a_limit(request.at):
            self.impatient.append(request)
            return self.dialect.rate_limit("secondary", 60, None)
        if time.time() < self._limit[0]:
            self.impatient.append(request)
            return self._limit[1]
        if fault in ("primary", "secondary"):
            until = int(time.time()) + self.limit_seconds
            self._limit = until, self.dialect.rate_limit(fault, self.limit_seconds, until)
            return self._limit[1]
        if isinstance(fault, tuple):
            return fault[0], {"message": f"Not for {request.headers['Authorization']}"}, fault[1]
        for pull in self.pulls:
            if pull.state == "open" and not pull.fork:
                pull.head = self.head(pull.branch) or pull.head
        try:
            return self.dialect.answer(request, TOKEN)
        except Refusal as refusal:
            return *refusal.args, {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        forge, url = self.server, urlsplit(self.path)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers)
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Type") == "application/json":
            request.body = json.loads(data)
        with forge.lock:
            request.at = forge.clock()
            forge.requests.append(request)
            fault = (forge.faults.get(self.command) or [None]).pop(0)
            if fault == "lost":
                return
            status, body, headers = forge.answer(request, fault)
        if fault == "hold":
            forge.released.wait()
        if fault in ("drop", "hold"):
            return
        data = json.dumps(body).encode()
        self.send_response(status)
        plain = {"Content-Type": "application/json", "Content-Length": len(data)}
        for name, value in (plain | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    do_POST = do_PATCH = do_PUT = do_DELETE = do_GET

    def log_message(self, *_):
        pass
