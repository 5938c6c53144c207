import subprocess
from random import Random

import pytest

from common.bus import objects
from common.bus.connection import BusDown, connect
from common.bus.streams import STORE
from tests.server import user_server

pytestmark = pytest.mark.slow

# The store takes over half of a disk of its own, and its server is then started again.
SCRIPT = """
mount -t tmpfs -o size=120m none "$NIGHTCREW_HOME"
nightcrew run --pilot 1; echo "stopped with $?"
head -c $(( $(df --output=avail -B1 "$NIGHTCREW_HOME" | tail -1) - 25000000 )) /dev/zero \\
    > "$NIGHTCREW_HOME/ballast"
nightcrew run; echo "finished with $?"
"""


def test_a_local_store_that_is_larger_than_the_free_space_is_still_written(project):
    project.commit({"a.txt": "old\n", "b.txt": "old\n"})
    # In the history, it is in the store and the cache but in no worktree.
    project.commit({"large.bin": Random(0).randbytes(24_000_000)})
    (project.root / "large.bin").unlink()
    project.commit()
    project.mission()
    project.home.mkdir()

    argv = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", SCRIPT]
    done = subprocess.run(
        argv, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=100
    )

    assert done.stdout.splitlines() == ["stopped with 3", "finished with 0"], done.stderr


async def test_a_server_at_its_limit_is_named_as_such_and_keeps_no_half_of_an_object(tmp_path):
    (tmp_path / "conf").write_text("jetstream { store_dir: data, max_file_store: 1MB }")
    with user_server(tmp_path, "-c", "conf") as url:
        async with connect(url, patience=0.2) as bus:
            with pytest.raises(BusDown, match="Raise max_file_store"):
                await objects.put(bus, "r", "large", bytes(2_000_000))
            assert (await bus.standing(STORE)).messages == 0
