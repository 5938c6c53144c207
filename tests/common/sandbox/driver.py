"""Runs one command from a process of its own, which a test can kill or start as another user."""

import asyncio
import concurrent.futures.thread  # noqa: F401
import json
import os
import sys
from pathlib import Path

job = json.loads(sys.argv[1])
sys.path.insert(0, job["source"])
sys.executable = job.get("python", sys.executable)

# All imports come first, because the other user may be unable to read this Python.
import common.sandbox.landlock  # noqa: E402, F401
from common.domain.mission.mission import SandboxSpec  # noqa: E402
from common.sandbox import WorkingArea, choose  # noqa: E402

if user := job.get("user"):
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)

sandbox = choose(
    SandboxSpec(kind=job["kind"], hosts=tuple(job.get("hosts", ()))), print, models=True
)
place = WorkingArea(*map(Path, job["place"]), carry=("vendor",))
print(asyncio.run(sandbox.run(job["command"], place, time_limit=60)).output, end="")
