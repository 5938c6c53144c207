"""The steps of the Dockerfile's first stage, run in a folder and not in Docker. They download.

NIGHTCREW_TEST_PYTHONS="python3.11 python3.13" pytest tests/optional/test_image.py
"""

import os
import re
import shutil
import subprocess

import pytest

from tests.deploy.manifests import ROOT


@pytest.mark.timeout(900)
@pytest.mark.parametrize("python", os.environ.get("NIGHTCREW_TEST_PYTHONS", "").split())
def test_the_locked_dependencies_are_all_that_the_command_needs(tmp_path, python):
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (target := tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, target)
    stage = (ROOT / "Dockerfile").read_text().replace("\\\n", "").split("\nFROM ")[1]
    for step in re.findall(r"^RUN (?:--mount=\S+)?(.*)", stage, re.MULTILINE):
        step = re.sub(r" /(opt|source)\b", rf" {tmp_path}/\1", f" {step}")
        subprocess.run(step.replace(" python ", f" {python} "), shell=True, check=True)
    shutil.rmtree(tmp_path / "source")

    modules = (
        "planner.role, worker.role, judge.role, nightcrew.cli.commands.serve, anthropic, openai"
    )
    installed = tmp_path / "opt/nightcrew/bin"
    subprocess.run([installed / "python", "-I", "-c", f"import {modules}"], check=True)
    assert b"submit" in subprocess.check_output([installed / "nightcrew", "--help"], cwd=tmp_path)
