import subprocess

import pytest

pytestmark = pytest.mark.slow

# In a mount namespace of its own, where the state folder is a small disk that can really fill.
SCRIPT = """
mount -t tmpfs -o size=48m none "$NIGHTCREW_HOME"
nightcrew run 2> ../first.err &
until grep -q "landed as" ../first.err; do sleep 0.05; done
cat /dev/zero > "$NIGHTCREW_HOME/ballast"
touch "$1"
wait $!; echo "stopped with $?"
nightcrew run 2> ../second.err; echo "refused with $?"
rm "$NIGHTCREW_HOME/ballast"
nightcrew run 2> ../third.err; echo "finished with $?"
"""


def test_a_full_disk_stops_the_run_and_costs_no_task(project):
    project.numbered(4)
    command = f"case {{paths}} in f01.txt) ;; *) {project.hold()};; esac; echo new >> {{paths}}"
    project.mission(worker={"command": command})
    project.home.mkdir()

    argv = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", SCRIPT, "sh"]
    argv.append(project.shared / "go")
    done = subprocess.run(argv, cwd=project.root, env=project.env, capture_output=True, text=True)

    told = [(project.folder / f"{n}.err").read_text() for n in ("first", "second", "third")]
    assert done.stdout.split("\n")[:3] == ["stopped with 3", "refused with 2", "finished with 0"], (
        told
    )
    assert all("is full" in text and "Traceback" not in text for text in told[:2])
    assert sorted(project.landed()) == ["t1", "t2", "t3", "t4"]
    assert {project.on_branch(name) for name in project.files_on_branch()} == {"old\nnew"}
