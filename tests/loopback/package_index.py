"""A folder of wheels as a Python package index behind a password, on 127.0.0.5."""

import base64
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.utils import canonicalize_name


@contextmanager
def package_index(wheels, user_and_password):
    """Yields its host and port, and a list of the files that it has sent."""
    login, sent = base64.b64encode(user_and_password.encode()).decode(), []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.headers.get("Authorization") != f"Basic {login}":
                self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="it"\r\n\r\n')
                return
            name = self.path.strip("/").rpartition("/")[2]
            if name.endswith(".whl"):
                sent.append(name)
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + (wheels / name).read_bytes())
                return
            own = (
                w.name for w in wheels.iterdir() if canonicalize_name(w.name.split("-")[0]) == name
            )
            page = "".join(f'<a href="/files/{wheel}">{wheel}</a>' for wheel in own)
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{page}".encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.5", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield f"127.0.0.5:{server.server_port}", sent
        finally:
            server.shutdown()
