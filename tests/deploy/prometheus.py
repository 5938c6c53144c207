"""A real Prometheus on loopback, with the shipped rules, and the queries that are shipped."""

import json
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import yaml

from tests.cluster import free_ports, get
from tests.deploy.manifests import ROOT, program
from tests.project import wait_until

FOLDER = ROOT / "deploy/prometheus"


def promtool(*args, text=None):
    argv = [program("promtool"), *args]
    done = subprocess.run(argv, input=text, capture_output=True, text=True, env={})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def rules():
    files = (yaml.safe_load(path.read_text()) for path in FOLDER.glob("rules/*.yml"))
    return [rule for file in files for group in file["groups"] for rule in group["rules"]]


def panels():
    """Each panel's queries by its title, as Grafana sends them with "All" chosen."""

    def filled(query):
        for name, value in {"$namespace": ".*", "$run": ".*", "$__rate_interval": "1m"}.items():
            query = query.replace(name, value)
        return query

    task_table = json.loads((ROOT / "deploy/grafana/nightcrew.json").read_text())
    return {
        p["title"]: [filled(t["expr"]) for t in p.get("targets", ())] for p in task_table["panels"]
    }


class Prometheus:
    def __init__(self, port):
        self.port = port

    def api(self, path, **parameters):
        status, body = get(self.port, f"/api/v1/{path}?{urlencode(parameters)}")
        assert status == 200, (parameters, body)
        return json.loads(body)["data"]

    def values(self, query, by="__name__", **parameters):
        found = self.api("query", query=query, **parameters)["result"]
        return {series["metric"].get(by): float(series["value"][1]) for series in found}


@contextmanager
def scraping(folder, *ports):
    """The shipped configuration for a local run, at another port and pace."""
    config = yaml.safe_load((FOLDER / "local.yml").read_text())
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(FOLDER / pattern) for pattern in config["rule_files"]]
    (targets,) = config["scrape_configs"][0]["static_configs"]
    targets["targets"] = [f"127.0.0.1:{port}" for port in ports]
    # The processes of a fleet label their runs themselves.
    if len(ports) > 1:
        del targets["labels"]
    # Nothing of the test's listens at the address of `serve`.
    del config["scrape_configs"][1:]
    folder.mkdir()
    (folder / "prometheus.yml").write_text(json.dumps(config))
    (own,) = free_ports(1)
    argv = [program("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    argv += [f"--web.listen-address=127.0.0.1:{own}", "--log.level=error"]
    with subprocess.Popen(argv, cwd=folder, env={}) as server:
        try:
            wait_until(lambda: get(own, "/-/ready")[0] == 200, "Prometheus")
            yield Prometheus(own)
        finally:
            server.kill()
