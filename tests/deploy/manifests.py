"""The manifests, as kustomize renders them."""

import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
FOLDERS = {
    path.parent.name: path.parent
    for path in sorted((ROOT / "deploy/k8s").rglob("kustomization.yaml"))
    if path.parent.parent.name != "components"
}
PAGE = ROOT / "docs/guides/kubernetes.md"
ROLES = ("planner", "worker", "judge")


def program(*names):
    """The first of these that is installed."""
    path = f"{os.environ['PATH']}:/usr/sbin:{ROOT}/.venv/conda/bin"
    if found := next(filter(None, (shutil.which(name, path=path) for name in names)), None):
        return Path(found)
    return (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no {names[0]}")


class Manifests:
    def __init__(self, text):
        self.text, self.all = text, list(yaml.safe_load_all(text))

    def every(self, *kinds):
        return [found for found in self.all if found["kind"] in kinds]

    def one(self, kind, name):
        (found,) = (found for found in self.every(kind) if found["metadata"]["name"] == name)
        return found

    @property
    def workloads(self):
        return {w["metadata"]["name"]: w for w in self.every("Deployment", "StatefulSet")}

    def pod(self, name):
        return self.workloads[name]["spec"]["template"]["spec"]

    def container(self, name):
        (container,) = self.pod(name)["containers"]
        return container

    def options(self, role):
        return dict(word.split("=", 1) for word in self.container(role)["args"] if "=" in word)


@cache
def render(folder):
    renderer = program("kustomize", "kubectl")
    verb = "build" if renderer.name == "kustomize" else "kustomize"
    done = subprocess.run(
        [renderer, verb, folder], env={"KUBECONFIG": os.devnull}, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return Manifests(done.stdout)


def from_the_manual(folder, number, mission=""):
    """One of the overlays that the manual has its reader write."""
    text = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)[number]
    (fleet := folder / "fleet").mkdir()
    (folder / "deploy").symlink_to(ROOT / "deploy")
    (fleet / "kustomization.yaml").write_text(text)
    (fleet / "models.toml").write_text("[models]\n")
    (fleet / "nightly.toml").write_text(mission)
    return render(fleet)
