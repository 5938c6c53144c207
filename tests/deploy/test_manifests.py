import re
import tomllib
from typing import get_args

import kubernetes_validate
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from common.bus.connection import JOBS
from common.domain.protocol.jobs import Queue
from common.runtime.jobs.job_runner import FAREWELL_SECONDS
from nightcrew.delivery.notify.channels import TRY_SECONDS
from nightcrew.server.schedule.window_process import STOP_SECONDS
from tests.deploy.manifests import FOLDERS, PAGE, ROLES, ROOT, from_the_manual, render


@pytest.fixture(params=FOLDERS)
def manifests(request):
    return render(FOLDERS[request.param])


def labels(workload):
    return workload["spec"]["template"]["metadata"]["labels"]


def selected(manifests, selector):
    wanted = selector.get("matchLabels", {}).items()
    return {name for name, w in manifests.workloads.items() if wanted <= labels(w).items()}


def secrets(container):
    """Each Secret's name, with the key that is taken from it, or None for all."""
    single = (v.get("valueFrom", {}).get("secretKeyRef") for v in container["env"])
    whole = (source["secretRef"] for source in container.get("envFrom", ()))
    return {(ref["name"], ref.get("key")) for ref in (*single, *whole) if ref}


def test_every_object_fits_the_kubernetes_schemas():
    rendered = (found for folder in FOLDERS.values() for found in render(folder).all)
    for found in {repr(found): found for found in rendered}.values():
        if found["kind"] != "ScaledObject":
            kubernetes_validate.validate(found, "1.30", strict=True)


def test_every_pod_is_restricted_and_has_limits_probes_and_a_budget(manifests):
    enforced = manifests.one("Namespace", "nightcrew")["metadata"]["labels"]
    assert enforced["pod-security.kubernetes.io/enforce"] == "restricted"
    budgets = manifests.every("PodDisruptionBudget")
    covered = [selected(manifests, budget["spec"]["selector"]) for budget in budgets]
    assert set(manifests.workloads) - {"serve"} == {"nats", *ROLES}
    for name in manifests.workloads:
        pod, container = manifests.pod(name), manifests.container(name)
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert pod["automountServiceAccountToken"] is False
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        }
        assert all(
            {"cpu", "memory"} <= set(container["resources"][k]) for k in ("requests", "limits")
        )
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= set(container)
        assert covered.count({name}) == 1


@pytest.mark.parametrize("role", ROLES)
def test_a_role_has_time_to_drain_and_sees_only_its_own_key(manifests, role):
    needed = float(manifests.options(role)["--drain"]) + 2 * FAREWELL_SECONDS
    assert manifests.pod(role)["terminationGracePeriodSeconds"] > needed
    assert secrets(manifests.container(role)) == {
        ("nats-passwords", "crew"),
        (f"{role}-keys", None),
        ("setup-keys", None),
    }
    assert all("configMap" in v or "emptyDir" in v for v in manifests.pod(role)["volumes"])
    assert not any("subPath" in mount for mount in manifests.container(role)["volumeMounts"])


def test_no_secret_is_shipped_and_the_manual_makes_each(manifests):
    assert not manifests.every("Secret")
    for workload in manifests.workloads:
        for name, key in secrets(manifests.container(workload)):
            made = rf"create secret generic {name}\b(.|\\\n)*" + (f"={key}=" if key else "")
            assert re.search(made, PAGE.read_text()), name
    models = tomllib.loads(manifests.one("ConfigMap", "models")["data"]["models.toml"])["models"]
    for role in ROLES:
        assert re.search(f"{role}-keys .*={models[role]['api_key_env']}=", PAGE.read_text())


def test_the_policies_let_only_nightcrew_reach_the_bus_and_nobody_but_keda_its_monitor(manifests):
    policies = [policy["spec"] for policy in manifests.every("NetworkPolicy")]
    (default,) = (policy for policy in policies if not policy["podSelector"])
    assert default["policyTypes"] == ["Ingress", "Egress"]
    assert "ingress" not in default

    def sources(port):
        rules = (rule for policy in policies for rule in policy.get("ingress", ()))
        return [peer for rule in rules if {"port": port} in rule["ports"] for peer in rule["from"]]

    assert selected(manifests, sources(4222)[0]["podSelector"]) == set(manifests.workloads) - {
        "nats"
    }
    assert [selected(manifests, peer["podSelector"]) for peer in sources(6222)] == [{"nats"}]
    keda = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "keda"}}}
    assert sources(8222) == [keda] * bool(manifests.every("ScaledObject"))


def test_keda_watches_the_queues_of_the_code_with_one_pods_slots_as_its_threshold():
    manifests = render(FOLDERS["keda"])
    slots = {role: int(manifests.options(role)["--slots"]) for role in ROLES}
    expected = {
        "worker": {"work": slots["worker"]},
        "judge": {"judge": slots["judge"], "gate": max(1, slots["judge"] // 4)},
    }
    assert {"plan", "shadow", *expected["worker"], *expected["judge"]} == set(get_args(Queue))
    for role, thresholds in expected.items():
        spec = manifests.one("ScaledObject", role)["spec"]
        triggers = [trigger["metadata"] for trigger in spec["triggers"]]
        assert (spec["scaleTargetRef"], spec["minReplicaCount"]) == ({"name": role}, 0)
        assert {t["consumer"]: int(t["lagThreshold"]) for t in triggers} == thresholds
        assert {t["stream"] for t in triggers} == {JOBS}
        assert "replicas" not in manifests.workloads[role]["spec"]


def test_serve_is_opt_in_has_no_models_key_and_admits_only_labelled_namespaces():
    assert [name for name in FOLDERS if "serve" in render(FOLDERS[name]).workloads] == ["serve"]
    manifests = render(FOLDERS["serve"])
    pod, container = manifests.pod("serve"), manifests.container("serve")
    assert secrets(container) == {
        ("nats-passwords", "submitter"),
        ("dashboard", "token"),
        ("serve-keys", None),
    }
    assert pod["securityContext"] == manifests.pod("worker")["securityContext"]
    assert all("configMap" in v or "emptyDir" in v for v in pod["volumes"])
    assert pod["terminationGracePeriodSeconds"] > STOP_SECONDS + TRY_SECONDS
    assert {found["metadata"].get("namespace") for found in manifests.all} == {"nightcrew", None}

    (port,), service = container["ports"], manifests.one("Service", "serve")["spec"]
    assert port["containerPort"] == int(manifests.options("serve")["--port"])
    assert service["ports"][0]["targetPort"] == port["name"]
    assert selected(manifests, {"matchLabels": service["selector"]}) == {"serve"}
    policies = (policy["spec"] for policy in manifests.every("NetworkPolicy"))
    own = (policy for policy in policies if "serve" in selected(manifests, policy["podSelector"]))
    assert [peer for p in own for rule in p.get("ingress", ()) for peer in rule["from"]] == [
        {"namespaceSelector": {"matchLabels": {f"nightcrew/{who}": "true"}}}
        for who in ("scrapes", "visits")
    ]


@pytest.mark.parametrize("number", [0, 1], ids=["roles", "with serve"])
def test_the_manuals_overlays_render(tmp_path, number):
    manifests = from_the_manual(tmp_path, number, "a mission")

    ours = set(manifests.workloads) - {"nats"}
    assert ours == {*ROLES, *["serve"] * number}
    assert all("/" in manifests.container(name)["image"] for name in ours)
    assert manifests.one("ConfigMap", "models")["data"] == {"models.toml": "[models]\n"}
    if number:
        mounted = manifests.pod("serve")["volumes"][0]["configMap"]["name"]
        assert mounted != "missions", "an edit replaces the pod"
        assert manifests.one("ConfigMap", mounted)["data"] == {"nightly.toml": "a mission"}


def test_the_image_is_built_from_all_that_the_wheel_needs_and_runs_as_the_pods_user():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {
        *project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"],
        *project["project"]["license-files"],
        project["project"]["readme"],
        "pyproject.toml",
        "deploy/image",
    }
    assert set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == needed
    user = render(FOLDERS["base"]).pod("worker")["securityContext"]["runAsUser"]
    assert f"\nUSER {user}:" in (ROOT / "Dockerfile").read_text()


@pytest.mark.parametrize(
    ("lock", "table", "key"),
    [
        ("requirements", "project", "dependencies"),
        ("build-requirements", "build-system", "requires"),
    ],
)
def test_the_images_lock_covers_pyproject_and_names_no_registry(lock, table, key):
    text = (ROOT / f"deploy/image/{lock}.txt").read_text()
    pins = {}
    for line in re.sub(r"#.*\n|\\\n", "", text).splitlines():
        pinned = re.fullmatch(r"([\w-]+)==(\S+) (; [^/]*?)?( +--hash=sha256:\w{64} ?)+", line)
        assert pinned, line
        pins[pinned[1]] = pinned[2]
    for wanted in map(
        Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())[table][key]
    ):
        version = pins.get(canonicalize_name(wanted.name))
        assert wanted.specifier.contains(version or "0"), f"run scripts/lock for {wanted}"
