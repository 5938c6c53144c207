"""What people and workers see of a search, and of the failure that ends it."""

import os
import pty
import re
import subprocess
from contextlib import contextmanager, suppress

from tests.cluster import free_ports
from tests.nightcrew.server.dashboard.visit import Site
from tests.project import BIN, wait_until
from tests.scenarios.merge_queue.batch import queue_all
from tests.scenarios.merge_queue.test_probes import UNITTEST, suite
from tests.scrape import scrape


@contextmanager
def on_a_terminal(project, *args):
    """The command, and a function that says whether its screen has shown some text."""
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    env, screen = project.env | {"TERM": "xterm", "COLUMNS": "160", "LINES": "30"}, bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return text.encode() in screen

    argv = [BIN / "nightcrew", *map(str, args)]
    with subprocess.Popen(argv, cwd=project.root, env=env, stdout=theirs, stderr=theirs) as process:
        try:
            yield process, shows
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_a_search_shows_in_the_live_view_on_the_page_and_in_metrics(project):
    project.numbered(4)
    project.commit(suite(third="assert not new(3)"))
    second = f"mkdir {project.shared}/first || {{ {project.hold()}; }}"
    queue_all(project, judge={"gate": UNITTEST, "retest": f"{second}; {UNITTEST} {{tests}}"})
    (port,) = free_ports(1)
    probing, searching = "probing test_it.It.test_third on ", "Searching a batch of 4 changes"

    with on_a_terminal(project, "run", "--metrics-port", port) as (run, shows):
        wait_until(lambda: shows(searching) and (project.shared / "go.reached").exists())
        wait_until(lambda: shows(probing) and shows("2 gate runs, 1 probe"), "the live view")

        site = Site.serve(project)

        def page_probes(page):
            return (
                shows("") and "1 probe" in page["merging"]["search"] and page["merging"]["running"]
            )

        queue = site.until(site.only_run(), page_probes)["merging"]

        def probe_ages():
            samples = scrape(port)
            return shows("") and samples["gate_job_age_seconds", "probe", "split"] and samples

        samples = wait_until(probe_ages, "the probe's age")
        project.release()
        wait_until(lambda: shows("") and run.poll() is not None, "the run to end")

    assert run.returncode == 1
    assert queue["search"].startswith(searching)
    assert [(job["stage"], job["text"][: len(probing)]) for job in queue["running"]] == [
        ("probing", probing)
    ]
    assert [task["stage"] for task in queue["queued"]] == ["suspect"] * 4
    assert samples["gate_jobs_running", "probe", "split"] == 1
    assert samples["gate_jobs_running", "gate", "batch"] == 0
    assert samples["probe_duration_seconds_count",] == 1
    assert samples["changes_searched",] == 4


def test_a_refusal_leads_people_and_the_next_worker_to_the_test_and_the_whole_output(project):
    project.numbered(2)
    noise = "[print('noise', n) for n in range(3000)]"
    project.commit(suite(second=f"{noise}; assert not new(2), 'own ' + 'words'"))
    keep = f"cp $NIGHTCREW_PROMPT_FILE $NIGHTCREW_PREVIOUS_OUTPUT {project.shared}"
    rename = "sed -i s/old/new/ {paths}"
    project.mission(
        worker=[{"command": rename}, {"command": f"{keep}; {rename}"}], judge={"gate": UNITTEST}
    )

    done = project.run(code=1)

    assert done.states == {"t1": "accepted", "t2": "failed"}
    shown = (done.err, project.cli("show", "t2").out, project.cli("report").out)
    assert all("AssertionError: own words" in text for text in shown)
    (job,) = {re.findall(r"nightcrew show (j\d+)", text)[-1] for text in shown}
    assert project.cli("show", job).out.count("noise ") >= 3000
    prompt = (project.shared / "prompt.md").read_text()
    assert "test_it.It.test_second" in prompt
    assert "AssertionError: own words" in prompt
    assert (project.shared / "previous.log").read_text().count("noise ") >= 3000
