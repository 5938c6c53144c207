"""The manifests before a real kube-apiserver, with etcd, on loopback. No pod runs.

    micromamba create -p /tmp/k8s -c conda-forge etcd kubernetes-server kubernetes-client
    NIGHTCREW_TEST_KUBERNETES=/tmp/k8s/bin pytest tests/optional/test_kube_apiserver.py

Set NIGHTCREW_TEST_KEDA_CRD to KEDA's keda.sh_scaledobjects.yaml to have that overlay judged too.
"""

import json
import os
import secrets
import socket
import subprocess
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path

import pytest

from tests.deploy.manifests import FOLDERS, Manifests
from tests.project import wait_until

PROGRAMS, CRD = (os.environ.get(f"NIGHTCREW_TEST_{name}") for name in ("KUBERNETES", "KEDA_CRD"))

pytestmark = pytest.mark.skipif(not PROGRAMS, reason="no folder with kube-apiserver is named")


def free_ports(number):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(number)]
        return [listener.getsockname()[1] for listener in held]


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    folder, token = tmp_path_factory.mktemp("kubernetes"), secrets.token_hex()
    store, peer, port = free_ports(3)
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", folder / "key"], check=True, capture_output=True)
    etcd = (
        "etcd",
        f"--listen-client-urls=http://127.0.0.1:{store}",
        f"--advertise-client-urls=http://127.0.0.1:{store}",
        f"--listen-peer-urls=http://127.0.0.1:{peer}",
    )
    server = (
        "kube-apiserver",
        f"--etcd-servers=http://127.0.0.1:{store}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--token-auth-file=tokens",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/24",
        "--service-account-issuer=test",
        "--service-account-key-file=key",
        "--service-account-signing-key-file=key",
        # It waits for an account that only the controller manager would make.
        "--disable-admission-plugins=ServiceAccount",
    )
    client = (
        Path(PROGRAMS, "kubectl"),
        f"--kubeconfig={os.devnull}",
        f"--server=https://127.0.0.1:{port}",
        "--certificate-authority=apiserver.crt",
        f"--token={token}",
        "--namespace=nightcrew",
    )

    def kubectl(*args, feed=None, check=True):
        env = {"HOME": str(folder)}
        done = subprocess.run(
            [*client, *args], input=feed, cwd=folder, env=env, capture_output=True, text=True
        )
        assert not check or done.returncode == 0, done.stderr
        return done

    with ExitStack() as stack:
        for name, *options in (etcd, server):
            log = stack.enter_context((folder / f"{name}.log").open("wb"))
            process = subprocess.Popen(
                [Path(PROGRAMS, name), *options], cwd=folder, env={}, stderr=log
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        wait_until(
            lambda: not kubectl("get", "--raw=/readyz", check=False).returncode, "the server"
        )
        if CRD:
            kubectl("create", "-f", os.path.abspath(CRD))
            kubectl("wait", "--for=condition=Established", "crd/scaledobjects.keda.sh")
        yield kubectl


def pod_of(workload):
    """What its controller would create."""
    pod = deepcopy(workload["spec"]["template"]) | {"apiVersion": "v1", "kind": "Pod"}
    pod["metadata"]["generateName"] = workload["metadata"]["name"] + "-"
    for claim in workload["spec"].get("volumeClaimTemplates", ()):
        name = claim["metadata"]["name"]
        pod["spec"]["volumes"].append({"name": name, "persistentVolumeClaim": {"claimName": name}})
    return pod


@pytest.mark.parametrize("name", FOLDERS)
def test_the_server_takes_every_object_and_admits_every_pod_as_restricted(kubectl, name):
    manifests = Manifests(kubectl("kustomize", FOLDERS[name]).stdout)
    if manifests.every("ScaledObject") and not CRD:
        pytest.skip("KEDA's CRD is not named")
    # The size of its volumes cannot be changed from one overlay to the next.
    kubectl("delete", "statefulset/nats", "--ignore-not-found")

    kubectl("apply", "--validate=strict", "--warnings-as-errors", "-k", FOLDERS[name])

    for workload in manifests.workloads.values():
        pod = pod_of(workload)
        kubectl("create", "--warnings-as-errors", "-f", "-", feed=json.dumps(pod))
        del pod["spec"]["securityContext"]["seccompProfile"]
        refusal = kubectl("create", "-f", "-", feed=json.dumps(pod), check=False).stderr
        assert 'violates PodSecurity "restricted' in refusal


def test_applying_again_does_not_undo_scaling(kubectl):
    kubectl("delete", "statefulset/nats", "--ignore-not-found")
    kubectl("apply", "-k", FOLDERS["base"])

    kubectl("scale", "deployment/worker", "--replicas=40")
    kubectl("apply", "-k", FOLDERS["base"])

    assert kubectl("get", "deployment/worker", "-o=jsonpath={.spec.replicas}").stdout == "40"
