import base64
import json
import os
import subprocess

import nacl.signing
import nkeys
import pytest

from common.base.errors import NightcrewError
from common.bus import access
from common.bus.connection import connect
from tests.cluster import free_ports, get
from tests.project import wait_until
from tests.server import user_server

JETSTREAM = ("-js", "-sd", ".")


@pytest.fixture
def reach(monkeypatch):
    """Connects with exactly these NIGHTCREW_NATS_ settings. Returns the error, if there is one."""

    async def reach(url, **settings):
        for name in [name for name in os.environ if name.startswith(access.PREFIX)]:
            monkeypatch.delenv(name)
        for name, value in settings.items():
            monkeypatch.setenv(access.PREFIX + name, str(value))
        try:
            async with connect(url, patience=10) as bus:
                await bus.publish("nightcrew.wake.r", b"")
        except NightcrewError as error:
            problem = str(error)
        else:
            return None
        assert "\n" not in problem
        return problem

    return reach


class Identity:
    def __init__(self, kind):
        self.seed = nkeys.encode_seed(bytes(nacl.signing.SigningKey.generate()), kind)
        self._pair = nkeys.from_seed(bytearray(self.seed))
        self.key = self._pair.public_key.decode()

    def issue(self, subject, kind, **claims):
        def encode(data):
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        body = {"iss": self.key, "sub": subject.key, "iat": 1, "name": kind}
        body["nats"] = {"type": kind, "version": 2, **claims}
        parts = ({"typ": "JWT", "alg": "ed25519-nkey"}, body)
        signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + encode(self._pair.sign(signed))).decode()


def write_creds(path, account):
    user = Identity(nkeys.PREFIX_BYTE_USER)
    jwt = account.issue(user, "user", subs=-1, data=-1, payload=-1)
    path.write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt}\n------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )
    return path


async def test_a_creds_file_logs_in(tmp_path, reach):
    operator = Identity(nkeys.PREFIX_BYTE_OPERATOR)
    system, account, stranger = (Identity(nkeys.PREFIX_BYTE_ACCOUNT) for _ in range(3))
    limits = ("subs", "data", "payload", "conn", "mem_storage", "disk_storage", "streams")
    unlimited = dict.fromkeys((*limits, "consumer"), -1)
    (config := tmp_path / "server.conf").write_text(
        f'operator: "{operator.issue(operator, "operator")}"\nsystem_account: {system.key}\n'
        f'resolver: MEM\nresolver_preload {{\n{system.key}: "{operator.issue(system, "account")}"'
        f'\n{account.key}: "{operator.issue(account, "account", limits=unlimited)}"\n}}\n'
    )
    with user_server(tmp_path / "server", "-c", config, *JETSTREAM) as url:
        assert await reach(url, CREDS=write_creds(tmp_path / "good", account)) is None
        unknown = write_creds(tmp_path / "bad", stranger)
        assert "Correct NIGHTCREW_NATS_CREDS" in await reach(url, CREDS=unknown)


async def test_a_user_and_password_log_in_on_any_server_of_a_list(tmp_path, reach):
    with user_server(tmp_path, "--user", "crew", "--pass", "right", *JETSTREAM) as url:
        urls = f"nats://127.0.0.1:{free_ports(1)[0]}, {url},"
        assert await reach(urls, USER="crew", PASSWORD="right\n") is None
        assert "Correct NIGHTCREW_NATS_USER and" in await reach(urls, USER="crew", PASSWORD="wrong")
        assert "Set NIGHTCREW_NATS_TOKEN, or" in await reach(url)
        assert "in no cluster" in await reach(url, USER="crew", PASSWORD="right", REPLICAS=3)


def certify(folder, name, *options):
    new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    argv = f"openssl {new} -subj /CN={name} -keyout {name}.key -out {name}.pem".split()
    subprocess.run([*argv, *options], cwd=folder, check=True, capture_output=True)
    return folder / f"{name}.pem", folder / f"{name}.key"


async def test_mutual_tls(tmp_path, reach, url):
    ca, ca_key = certify(tmp_path, "ca", "-addext", "keyUsage=keyCertSign")
    signed = ("-CA", ca, "-CAkey", ca_key, "-addext", "subjectAltName=IP:127.0.0.1")
    server, server_key = certify(tmp_path, "server", *signed)
    cert, key = certify(tmp_path, "client", *signed)
    tls = ("--tlsverify", "--tlscert", server, "--tlskey", server_key, "--tlscacert", ca)
    with user_server(tmp_path / "secure", *tls, *JETSTREAM) as secure:
        assert await reach(secure, CA=ca, CERT=cert, KEY=key) is None
        assert "Set NIGHTCREW_NATS_CA" in await reach(secure, CERT=cert, KEY=key)
        assert "set NIGHTCREW_NATS_CERT" in await reach(secure, CA=ca)
        assert "belong together" in await reach(secure, CA=ca, CERT=cert, KEY=server_key)
    assert "Turn TLS on" in await reach(url, CA=ca)


async def test_each_wrong_setting_has_its_own_line(tmp_path, reach, url):
    (junk := tmp_path / "junk").write_text("junk\n")
    for settings, said in (
        ({"USER": "crew"}, "NIGHTCREW_NATS_PASSWORD is not"),
        ({"PASSWORD": "word"}, "NIGHTCREW_NATS_USER is not"),
        ({"TOKEN": "t", "CREDS": junk}, "Keep one"),
        ({"CREDS": junk}, "does not hold a user's JWT"),
        ({"CREDS": tmp_path}, "not a file"),
        ({"CREDS": "-----BEGIN NATS USER JWT-----"}, "not its contents"),
        ({"CA": junk}, "holds no certificate"),
        ({"KEY": junk}, "NIGHTCREW_NATS_CERT is not"),
        ({"REPLICAS": "many"}, "from 1 to 5"),
    ):
        assert said in await reach(url, **settings)
    assert "names no server" in await reach(",")


def test_no_setting_disturbs_a_local_run(project):
    project.numbered(1)
    project.mission()
    names = ("TOKEN", "USER", "PASSWORD", "CREDS", "CA", "CERT", "KEY", "REPLICAS")
    project.env |= {access.PREFIX + name: "wrong" for name in names}

    assert project.run().json == project.status().json
    assert not [
        log for log in project.home.glob("runs/*/*/logs/*") if "--models" in log.read_text()
    ]


def test_a_role_will_not_start_with_credentials_that_commands_could_read(project, url, hire):
    account, tools = Identity(nkeys.PREFIX_BYTE_ACCOUNT), project.folder / "tools" / "bin"
    tools.mkdir(parents=True)
    env = {"PATH": f"{project.env['PATH']}:{tools}"}
    exposed, hidden = (write_creds(at / "crew.creds", account) for at in (tools, project.folder))

    (refused,) = hire(url, "worker", env=env | {access.CREDS: str(exposed)}, ready=False)
    hire(url, "worker", env=env | {access.CREDS: str(hidden)})

    assert "commands in the sandbox can read" in refused.finish(2).err


def test_the_probes_follow_the_bus(project, hire):
    port, bus_port = free_ports(2)
    options = (project.folder / "server", *JETSTREAM, "-p", str(bus_port))
    with user_server(*options) as url:
        (worker,) = hire(url, "worker", "--metrics-port", port)
        assert [get(port, path)[0] for path in ("/readyz", "/healthz", "/")] == [200, 200, 404]
        second = project.cli("judge", "--nats", url, "--metrics-port", port, code=2)
        assert "already in use. Choose another --metrics-port" in second.err

    wait_until(lambda: get(port, "/readyz")[0] == 503, "the worker to miss its bus")
    assert get(port, "/healthz")[0] == 200
    with user_server(*options):
        wait_until(lambda: get(port, "/readyz")[0] == 200, "the worker to be back")
        worker.process.terminate()
        assert worker.finish(0).err.count("Give --models") == 1
