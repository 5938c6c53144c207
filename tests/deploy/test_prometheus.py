import json
import re
from collections import Counter

import pytest
import yaml

from tests.cluster import free_ports, get
from tests.deploy.manifests import FOLDERS, ROLES, ROOT, render
from tests.deploy.prometheus import FOLDER, panels, promtool, rules, scraping
from tests.loopback.roles import renew
from tests.project import wait_until
from tests.scrape import scrape


def test_every_alert_fires_when_it_should_and_not_otherwise():
    files = list(FOLDER.glob("tests/*.yml"))
    promtool("test", "rules", *files)

    tests = [test for file in files for test in yaml.safe_load(file.read_text())["tests"]]
    cases = {(c["alertname"], "exp_alerts" in c) for t in tests for c in t["alert_rule_test"]}
    assert cases == {(rule["alert"], fires) for rule in rules() for fires in (True, False)}


def test_both_scrape_configurations_find_the_roles_pods(tmp_path):
    monitor = yaml.safe_load((FOLDER / "podmonitor.yaml").read_text())["spec"]
    (plain,) = yaml.safe_load((FOLDER / "kubernetes.yml").read_text())["scrape_configs"]
    # Debian builds Prometheus without discovery for Kubernetes, and refuses that one key.
    assert plain.pop("kubernetes_sd_configs")[0]["role"] == "pod"
    (tmp_path / "rest.yml").write_text(json.dumps({"scrape_configs": [plain]}))
    promtool("check", "config", FOLDER / "local.yml", tmp_path / "rest.yml")
    name, port = (step["regex"] for step in plain["relabel_configs"][:2])
    assert monitor["selector"]["matchLabels"] == {"app.kubernetes.io/name": name}
    assert [endpoint["port"] for endpoint in monitor["podMetricsEndpoints"]] == [port]

    manifests = render(FOLDERS["base"])
    for role in ROLES:
        labels = manifests.workloads[role]["spec"]["template"]["metadata"]["labels"]
        assert labels["app.kubernetes.io/name"] == name
        number = int(manifests.options(role)["--metrics-port"])
        assert {"name": port, "containerPort": number} in manifests.container(role)["ports"]


@pytest.mark.slow
def test_prometheus_agrees_with_the_summary_of_a_run_whose_processes_were_killed(project, provider):
    project.numbered(4)
    check = f"case {{paths}} in f03.txt) {project.hold()};; f04.txt) exit 1;; esac"
    project.mission(
        planner={"glob": "*.txt", "check": f"grep -q new {{paths}} && {check}"},
        worker={"model": project.model(provider, "m", renew), "attempts": 1},
    )
    (port,) = free_ports(1)
    with scraping(project.folder / "prometheus", port) as prometheus:
        run = project.start("run", "--json", "--metrics-port", port)
        project.reached()
        run.wait_for("landed as", times=2)
        wait_until(lambda: prometheus.values("nightcrew_model_cache_hits_total > 0"), "a scrape")
        assert scrape(port)["model_call_duration_seconds_count", "m", "worker"] >= 4
        assert scrape(port)["tasks", "accepted"] == 2, "no label has been added"
        run.kill("planner", "worker")
        wait_until(lambda: prometheus.values("nightcrew_redeliveries_total > 0"), "a takeover")

        assert promtool("check", "metrics", text=get(port, "/metrics")[1]) == ""
        queries = [rule["expr"] for rule in rules()] + [q for p in panels().values() for q in p]
        for query in queries:
            prometheus.values(query)
        assert prometheus.values(panels()["Tasks"][0], "state")["accepted"] == 2
        assert prometheus.values(panels()["Slots"][0], "queue")["work"] == 1
        exported = set(prometheus.api("label/__name__/values"))
        # Those of schedules come from `serve`, whose own tests look for them.
        assert set(re.findall(r"nightcrew_(?!schedule_)\w+", " ".join(queries))) <= exported
        manual = (ROOT / "docs/guides/monitoring.md").read_text()
        families = [name for name in prometheus.api("metadata") if name.startswith("nightcrew_")]
        assert families
        assert not [name for name in families if name not in manual]

        project.release()
        done = run.finish(1)
        last = "last_over_time({}[5m])".format
        ended = last('nightcrew_run_status{status="incomplete"}') + " == 1"
        wait_until(lambda: prometheus.values(ended), "the last scrape")
        tasks = prometheus.values(last("nightcrew_tasks") + " > 0", "state")
        assert tasks == Counter(done.states.values()) == {"accepted": 3, "failed": 1}
        for metric, total in {
            "nightcrew_verdicts_total": 4,
            "nightcrew_rejections_total": 1,
            "nightcrew_attempt_duration_seconds_count": 4,
            "nightcrew_gate_duration_seconds_count": done.json["gate_runs"],
            'nightcrew_model_tokens_total{kind="output"}': done.json["usage"]["output_tokens"],
        }.items():
            assert prometheus.values(f"sum({last(metric)})") == {None: total}, metric
        groups = prometheus.api("rules")["groups"]
        assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}

    def logs(*options):
        return [json.loads(x) for x in project.cli("logs", "--json", *options).out.splitlines()]

    worked = logs("--role", "worker", "--task", "f03.txt", "--follow")
    assert {(line["role"], line["task"], line["attempt"]) for line in worked} == {
        ("worker", "t3", 1)
    }
    assert any("takes over" in line["message"] for line in worked)
    assert {line["role"] for line in logs()} == {None, *ROLES}
