"""What a command with a closed network can reach, tried on listeners that are made here."""

import asyncio
import http.server
import os
import shlex
import shutil
import socket
import sys
import threading
import zipfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pip
import pytest

from common.base.errors import NightcrewError
from common.sandbox import Service, launcher, proxy
from common.sandbox.own_program import own_program

PYTHON = "/usr/bin/python3"
PRELUDE = """
import errno, os, socket, sys
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
def reach(host, port):
    return attempt(lambda: socket.socket(10 if ":" in host else 2).connect((host, port)))
def address(variable):
    host, port = os.environ[variable].removeprefix("http://").split(":")
    return host, int(port)
def ask(variable, request):
    with socket.create_connection(address(variable)) as connection:
        connection.sendall(request.encode())
        connection.shutdown(socket.SHUT_WR)
        return connection.makefile().read()
def tunnel(target, then=""):
    return ask("HTTPS_PROXY", f"CONNECT {target} HTTP/1.1\\r\\n\\r\\n{then}")
"""

both = pytest.mark.parametrize("kind", ["bubblewrap", "landlock"])
landlock = pytest.mark.parametrize("kind", ["landlock"])


@pytest.fixture(params=[2, 4, None], ids=["linux-5.19", "linux-6.7", "this-kernel"])
def abi(request, monkeypatch):
    """Landlock is asked only for what an older kernel has."""
    if request.param:
        real = launcher.landlock_abi
        monkeypatch.setattr(launcher, "landlock_abi", lambda: min(real(), request.param))


class Greeter(Service):
    """A service that greets whoever connects."""

    def __init__(self, greeted=lambda: None):
        self.greeted = greeted

    def variables(self, host, port):
        self.address = host, port
        return {"GREETER": f"{host}:{port}", "GREETER_HOST": host}

    async def serve(self, listener):
        self.listener = listener
        listener.setblocking(False)
        while True:
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            with connection:
                self.greeted()
                connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nhello")
                connection.shutdown(socket.SHUT_WR)
                while await asyncio.get_running_loop().sock_recv(connection, 4096):
                    pass


@pytest.fixture
def out_of_reach():
    """Makes a listener, and fails the test if anything connects to it."""
    with ExitStack() as stack:
        made = []

        def listen(host="127.0.0.1", port=0):
            made.append(stack.enter_context(socket.create_server((host, port))))
            return made[-1].getsockname()[1]

        yield listen
        for listener in made:
            listener.setblocking(False)
            with pytest.raises(BlockingIOError):
                listener.accept()


@pytest.fixture
def site(tmp_path):
    """A web server on another address than the services'."""
    seen, folder = [], tmp_path / "site"
    folder.mkdir()
    (folder / "page").write_text("a page")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + body)

        def log_message(self, *_):
            seen.append((self.path, dict(self.headers)))

    with http.server.HTTPServer(("127.0.0.5", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        server.seen, server.folder, server.port = seen, folder, server.server_port
        yield server
        server.shutdown()


@pytest.fixture
async def resolver(monkeypatch):
    """Stands in for DNS, so that no name leaves the test. Names are at the site's address."""
    asked = []

    async def getaddrinfo(host, port, **_):
        asked.append(host)
        address = "127.0.0.5" if host.endswith(".shop.test") else host
        return socket.getaddrinfo(address, port, flags=socket.AI_NUMERICHOST)

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", getaddrinfo)
    return asked


@pytest.fixture
def inside(place):
    async def inside(sandbox, code, **options):
        command = f"{PYTHON} -S -c {shlex.quote(PRELUDE + code)}"
        outcome = await sandbox.run(command, place, time_limit=60, **options)
        assert outcome.ok, outcome.output
        return outcome.output

    return inside


@both
async def test_the_time_limit_leaves_out_what_a_service_kept_the_command_waiting(make, place):
    class Slow(Greeter):
        def waited(self):
            return 60.0

    outcome = await make().run("sleep 0.1", place, time_limit=0.01, services=[Slow()])
    assert outcome.ok


async def a_service_is_all_that_is_reached(sandbox, inside, out_of_reach):
    bus = out_of_reach()

    class WithTwin(Greeter):
        def variables(self, host, port):
            # Bubblewrap's port is the same for every command, so the address is this process's.
            self.twin = f"127.9.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
            out_of_reach(self.twin, port)
            return super().variables(host, port) | {"TWIN": self.twin}

    code = f"""
print(ask("GREETER", "")[-5:])
print(reach("127.0.0.1", {bus}), reach("0.0.0.0", {bus}), reach("::ffff:127.0.0.1", {bus}))
print(reach(os.environ["TWIN"], address("GREETER")[1]))
print(attempt(socket.socket().sendto, b"x", socket.MSG_FASTOPEN, ("127.0.0.1", {bus})))
"""
    greeting, *refusals = (await inside(sandbox, code, services=[greeter := WithTwin()])).split()
    assert greeting == "hello"
    assert [said[0] for said in refusals] == ["E"] * 5
    assert greeter.listener.fileno() == -1


@both
@pytest.mark.parametrize("loopback", [False, True])
async def test_a_service_is_all_that_is_reached(make, inside, out_of_reach, loopback):
    await a_service_is_all_that_is_reached(make(loopback=loopback), inside, out_of_reach)


@landlock
@pytest.mark.usefixtures("abi")
async def test_landlock_opens_no_other_kind_of_socket(make, inside, out_of_reach):
    sandbox = make()
    await a_service_is_all_that_is_reached(sandbox, inside, out_of_reach)
    code = """
tcp = socket.socket()
print(attempt(tcp.setsockopt, 1, socket.SO_BINDTODEVICE, b""))
print(attempt(tcp.bind, ("127.0.0.1", 0)), attempt(tcp.listen))
print(*(attempt(socket.socket, *kind) for kind in ((2, 2), (2, 1, 132), (2, 1, 262), (16, 3))))
"""
    said = await inside(sandbox, code, services=[Greeter()])
    assert said.split() == ["EPERM", *["EACCES"] * 6]


@landlock
@pytest.mark.usefixtures("abi")
async def test_a_socket_and_an_address_that_change_meanwhile_reach_nothing(
    make, inside, out_of_reach
):
    code = f"""
import ctypes, struct, threading
libc = ctypes.CDLL(None)
def raw(port):
    return struct.pack("=H", 2) + struct.pack("!H4B8x", port, 127, 0, 0, 1)
good, bad = raw(address("GREETER")[1]), raw({out_of_reach()})
target, unix, tcp = ctypes.create_string_buffer(16), socket.socketpair()[0], socket.socket()
def swap():
    while True:
        for where, which in ((good, unix), (bad, tcp)):
            ctypes.memmove(target, where, 16)
            libc.dup2(which.fileno(), 99)
threading.Thread(target=swap, daemon=True).start()
for _ in range(60):
    libc.connect(99, target, 16)
    libc.bind(99, target, 16)
    with socket.socket() as fresh:
        libc.connect(fresh.fileno(), target, 16)
print(ask("GREETER", "")[-5:], flush=True)
os._exit(0)
"""

    class Patient(Greeter):
        async def serve(self, listener):
            def greet(_, writer):
                writer.write(b"hello")
                writer.close()

            await (await asyncio.start_server(greet, sock=listener)).serve_forever()

    assert await inside(make(loopback=True), code, services=[Patient()]) == "hello\n"


@landlock
async def test_where_connections_cannot_be_confined_nothing_starts(make, place):
    """Inside another sandbox that uses seccomp notifications, which here is one of our own."""
    inner = [*own_program("launcher"), ".", "landlock=2", "offline", "loopback", "--", "/bin/true"]
    outer = make(loopback=True, read=(sys.prefix, os.path.dirname(launcher.__file__)))
    outcome = await outer.run(f"mkfifo open && {shlex.join(inner)} <>open", place, time_limit=60)
    assert outcome.output.startswith("Landlock cannot confine connections here")


@pytest.mark.parametrize("kind", ["bubblewrap", "landlock", "none"])
async def test_a_service_is_reached_with_the_network_open_too(make, inside):
    said = await inside(make(network=True), 'print(ask("GREETER", "")[-5:])', services=[Greeter()])
    assert said == "hello\n"


@both
async def test_a_service_that_raises_ends_its_command(make, inside):
    def out_of_money():
        raise NightcrewError("No more.")

    with pytest.raises(NightcrewError, match="No more"):
        await inside(
            make(), 'ask("GREETER", ""); os.read(os.pipe()[0], 1)', services=[Greeter(out_of_money)]
        )


@both
async def test_only_listed_hosts_are_reached_even_by_set_up(
    make, inside, site, out_of_reach, resolver
):
    bus, beside = out_of_reach(), out_of_reach("127.0.0.5")
    out_of_reach("127.0.0.6", site.port)
    listed = f"127.0.0.5:{site.port}"
    refused = [
        f"127.0.0.1:{bus}",
        f"127.0.0.5:{beside}",
        f"127.0.0.6:{site.port}",
        "other.test:443",
    ]
    code = f"""
print(tunnel("{listed}", "GET /page HTTP/1.0\\r\\n\\r\\n")[-6:], ask("GREETER", "")[-5:])
print(*(tunnel(target).split()[1] for target in {refused}))
print(ask("http_proxy", "GET http://127.0.0.1:{bus}/ HTTP/1.1\\r\\n\\r\\n").split()[1])
print(reach("127.0.0.1", {bus}), reach("127.0.0.5", {site.port}))
"""
    said = await inside(make(hosts=(listed,)), code, network=True, services=[Greeter()])

    assert said.splitlines()[:4] == [
        "a page hello",
        "403 403 403 403",
        "403",
        "ECONNREFUSED ECONNREFUSED",
    ]
    assert 'to other.test:443, which is not listed. Add "other.test" to sandbox.hosts.' in said
    assert proxy.unlisted_in(said) == [*refused[:3], "other.test"]
    assert set(resolver) == {"127.0.0.5"}


@landlock
async def test_a_name_with_a_private_address_needs_that_address_listed(
    make, inside, site, resolver
):
    code = f'print(tunnel("Index.Shop.test:{site.port}", "GET /page HTTP/1.0\\r\\n\\r\\n")[-6:])'

    said = await inside(make(hosts=("*.shop.test",)), code)
    assert f"index.shop.test:{site.port}, which resolves to the private address 127.0.0.5" in said
    assert not site.seen

    resolver.clear()
    assert await inside(make(hosts=("*.shop.test", *proxy.unlisted_in(said))), code) == "a page\n"
    assert resolver == ["index.shop.test"]


@landlock
async def test_plain_http_is_forwarded_and_what_fails_is_explained(make, inside, site):
    with socket.socket() as closed:
        closed.bind(("127.0.0.5", 0))
        code = f"""
url, end = "http://127.0.0.5:{site.port}", " HTTP/1.1\\r\\nHost: other\\r\\n"
print(ask("http_proxy", f"GET {{url}}/page?a=1{{end}}Proxy-Connection: x\\r\\n\\r\\n")[-6:])
reply = ask("http_proxy", f"POST {{url}}{{end}}Content-Length: 300000\\r\\n\\r\\n" + "x" * 300000)
print(reply.count("x"), "100 Continue" in reply, "Connection: close" in reply)
targets = "127.0.0.5:{closed.getsockname()[1]}", "127.5:{site.port}", "a b"
print(*(tunnel(target).split()[1] for target in targets))
held = [socket.create_connection(address("http_proxy")) for _ in range({proxy.MOST_CONNECTIONS})]
print(socket.create_connection(address("http_proxy")).recv(1))
"""
        said = await inside(make(hosts=("127.0.0.5",)), code)
    assert said.splitlines()[:4] == ["a page", "300000 True True", "502 400 400", "b''"]
    assert "which is in sandbox.hosts: Connection refused." in said
    assert site.seen == [("/page?a=1", {"Host": f"127.0.0.5:{site.port}", "Connection": "close"})]


@both
async def test_pip_installs_from_a_listed_index_beside_a_service(make, place, site, monkeypatch):
    (site.folder / "tiny").mkdir()
    with zipfile.ZipFile(site.folder / "tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.5:{site.port}")
    sandbox = make(
        hosts=("127.0.0.5", "127.0.0.1:1"), read=(sys.prefix, str(Path(pip.__file__).parent))
    )
    greet = "import urllib.request as r; print(r.urlopen('http://$GREETER').read())"
    command = (
        f"PIP_CONFIG_FILE=/dev/null {sys.executable} -m pip -q --disable-pip-version-check install "
        f'--target lib tiny && {PYTHON} -c "{greet}"'
    )
    outcome = await sandbox.run(command, place, time_limit=60, services=[Greeter()])
    assert outcome.output.endswith("b'hello'\n"), outcome.output
    assert (place.worktree / "lib/tiny.py").exists()


@landlock
async def test_java_uses_the_proxy(make, place, site):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK")
    (place.worktree / "Get.java").write_text(
        "class Get { public static void main(String[] a) throws Exception {"
        "new java.net.URL(a[0]).openStream().transferTo(System.out); } }"
    )
    command = f"java -XX:TieredStopAtLevel=1 Get.java http://127.0.0.5:{site.port}/page"
    outcome = await make(hosts=("127.0.0.5",)).run(command, place, time_limit=60)
    assert outcome.output.endswith("a page"), outcome.output
    assert "-Djava.io.tmpdir" in outcome.output


@landlock
@pytest.mark.usefixtures("abi")
async def test_with_loopback_a_command_reaches_its_own_servers_only(make, inside, out_of_reach):
    other = out_of_reach()
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind(f"\0nightcrew-test-{os.getpid()}")
        unix.listen()
        code = f"""
import select
with socket.socket() as first:
    print(attempt(first.bind, ("127.0.0.1", {other})), attempt(first.bind, ("127.0.0.8", 0)))
    first.listen()
    own = first.getsockname()
    print(reach(*own))
print(reach(*own), attempt(socket.create_server, own))
server = socket.create_server(("", 0))
client, watch = socket.socket(), select.epoll()
watch.register(client, select.EPOLLIN)
client.connect(("localhost", server.getsockname()[1]))
server.accept()[0].send(b"x")
print(watch.poll()[0][0] == client.fileno(), attempt(client.connect, server.getsockname()))
socket.create_connection(server.getsockname(), source_address=("127.0.0.1", 0)).send(b"bound")
print(server.accept()[0].recv(5).decode())
beside = socket.create_server(("127.0.0.7", {other}))
print(reach("127.0.0.1", {other}))
print(attempt(socket.socket(1).connect, {unix.getsockname()!r}) != "ok")
"""
        said = await inside(make(loopback=True), code)
    assert said.split() == [
        *("EADDRINUSE", "ok", "ok", "ECONNREFUSED", "ok"),
        *("True", "EISCONN", "bound", "ECONNREFUSED", "True"),
    ]


@landlock
async def test_proc_shows_no_other_environment(make, place):
    peek = "head -c 1 /proc/{}/{} >/dev/null 2>&1 && echo {}".format
    others = [peek(os.getpid(), name, name) for name in ("environ", "maps", "root/etc/passwd")]
    command = "; ".join(
        [peek("self", "status", "own"), peek("$PPID", "environ", "parent"), *others]
    )
    assert (await make(proc=True).run(command, place, time_limit=30)).output == "own\n"


@landlock
@pytest.mark.parametrize("abi", [4], indirect=True)
async def test_chromium_loads_a_page_of_the_commands_own_server(make, place, lacking, abi):
    shutil.which("chromium") or lacking("needs Chromium")
    (place.worktree / "index.html").write_text("<script>document.write(6 * 7)</script>")
    (place.worktree / "browse.py").write_text("""
import http.server as h, subprocess, threading
server = h.ThreadingHTTPServer(("127.0.0.1", 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
quiet = "--headless --no-sandbox --disable-gpu --disable-background-networking".split()
subprocess.run(["chromium", *quiet, "--dump-dom", f"http://127.0.0.1:{server.server_port}"])
""")
    outcome = await make(loopback=True, proc=True).run(
        f"{PYTHON} browse.py; echo $TMPDIR", place, time_limit=60
    )
    assert "<body>42" in outcome.output, outcome.output
    assert not os.path.lexists(outcome.output.split()[-1])
