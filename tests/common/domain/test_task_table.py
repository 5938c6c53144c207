"""Which tasks may start, and what it costs to find out."""

import pytest

from common.domain.state.locks import PathLocks
from common.domain.state.phases import Ended, Ready
from common.domain.state.task_table import TaskTable
from tests.simulation.stage import task

LONG = 10_000


def chain():
    task_table = TaskTable()
    task_table.add([task(f"t{n}", after=(f"t{n - 1}",) if n else ()) for n in range(LONG)], 1)
    return task_table


def test_a_long_chain_is_released_one_link_at_a_time():
    task_table = chain()
    for number in range(LONG):
        assert list(task_table.lane(Ready)) == [f"t{number}"]
        task_table.end(task_table.rows[f"t{number}"], Ended("accepted"))


def test_a_failure_blocks_a_long_chain_and_reopening_it_frees_the_chain():
    task_table = chain()
    task_table.end(task_table.rows["t0"], Ended("failed"))
    assert task_table.counts["blocked"] == LONG - 1
    task_table.reopen([task_table.rows["t0"]], interrupt=pytest.fail)
    assert (task_table.counts["waiting"], list(task_table.lane(Ready))) == (LONG, ["t0"])


@pytest.mark.parametrize(
    ("held", "wanted", "free"),
    [("a", "a", False), ("a", "a/b/c", False), ("a/b/c", "a", False), ("a", "ab", True)],
)
def test_a_path_is_locked_with_all_above_and_below_it(held, wanted, free):
    locks = PathLocks()
    assert locks.acquire("first", (held,))
    assert locks.acquire("second", ("elsewhere", wanted)) == free
    assert locks.acquire("third", ("elsewhere",)) != free


def test_tasks_that_want_a_folder_are_not_woken_for_each_file_in_it(monkeypatch):
    tries, acquire = [], PathLocks.acquire
    monkeypatch.setattr(PathLocks, "acquire", lambda *given: tries.append(1) or acquire(*given))
    task_table = TaskTable()
    files = [task(f"file{n}", f"src/{n}") for n in range(200)]
    task_table.add([*files, *(task(f"folder{n}", "src") for n in range(200))], 1)
    while row := task_table.first(Ready):
        task_table.end(row, Ended("accepted"))
    assert not task_table.open()
    assert len(tries) <= 2 * len(task_table.rows)
