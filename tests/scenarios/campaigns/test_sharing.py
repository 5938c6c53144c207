"""What the runs of a campaign share: the budget, lessons and examples."""

import pytest

from tests.loopback import call, say
from tests.loopback.roles import bash, scope_of
from tests.nightcrew.server.schedule.in_memory import noon
from tests.project import wait_until
from tests.server import user_server


def endless(project, provider):
    """About 5 cents a call."""

    def script(seen):
        return bash(f"echo {seen.step} >> {scope_of(seen)[0]}")

    return {
        "model": project.model(provider, "m", script, price=(40, 40), table={"max_output": 100})
    }


def test_racing_repositories_never_pass_the_ceiling_even_with_a_kill(project, provider, repos):
    each = repos.add(*"abcdef", files={"1.txt": "old\n", "2.txt": "old\n"})
    mission = {"repo": {"each": each}, "worker": endless(project, provider)}
    project.mission(**mission, budget={"usd": 1})

    done = project.run("--workers", "12", code=3)

    assert 0.8 < provider.usd <= 1
    assert done.json["usage"]["usd"] == pytest.approx(provider.usd)
    assert {row["stopped_by"] for row in done.json["repositories"]} == {"budget"}
    assert "is used in all repositories" in done.json["repositories"][0]["reason"]

    # What a repository has spent stays spent when it leaves the list.
    project.mission(**mission | {"repo": {"each": each[3:]}}, budget={"usd": 3})
    run = project.start("run", "--workers", "12")
    wait_until(lambda: provider.usd > 1.1, "more calls")
    run.kill("run", "bus")
    run.finish()
    wait_until(lambda: not project.processes(), "the processes to end")
    project.run("--workers", "12", code=3)
    assert 1.1 < provider.usd <= 3


def test_a_campaign_counts_once_in_the_days_budget(project, provider, repos):
    day = {"cron": "0 0 1 1 *", "daily_usd": 0.30, "timezone": noon()}
    project.mission(
        repo={"each": repos.add(*"ab")}, worker=endless(project, provider), schedule=day
    )

    project.run(code=3)
    project.run("--fresh", code=3)

    assert 0.1 < provider.usd <= 0.30


@pytest.mark.slow
def test_two_planners_on_a_fleet_keep_one_ceiling_with_no_client(project, provider, repos, hire):
    each = repos.add(*"abcdef", files={"1.txt": "old\n", "2.txt": "old\n"})
    project.mission(repo={"each": each}, worker=endless(project, provider), budget={"usd": 1})
    with user_server(project.folder / "server", "-js", "-sd", ".") as url:
        assert project.cli("submit", "--nats", url, "--json").json["status"] == "running"
        hire(url, "planner planner worker judge", "--slots", "12")

        project.wait_for_status(lambda now: now["status"] == "stopped", "--nats", url)

        assert 0.8 < provider.usd <= 1


def test_time_is_counted_for_all_together(project, repos):
    worker = {"command": project.hold()}
    project.mission(repo={"each": repos.add(*"ab")}, worker=worker, budget={"time": "2s"})

    first, second = project.run("--workers", "1", code=3).json["repositories"]

    assert (first["stopped_by"], second["status"], second["tasks"]) == ("budget", "stopped", [])


def test_lessons_and_examples_carry_to_the_next_repository(project, provider, repos):
    words = iter(["new"])

    def script(seen):
        if seen.step:
            return say("Lesson: The word must be shouted.")
        word = next(words, "NEW")
        return call("bash", command=f"echo {word} > {scope_of(seen)[0]}")

    project.mission(
        repo={"each": repos.add(*"ab")},
        planner={"glob": "*.txt", "check": "grep -q NEW {paths}"},
        worker={"model": project.model(provider, "m", script)},
    )

    first, second = project.run("--workers", "1").json["repositories"]

    assert [row["tasks"][0]["attempts"] for row in (first, second)] == [2, 1]
    prompt = provider.requests[-1].prompt
    assert "The word must be shouted" in prompt
    assert "accepted in another repository" in prompt
    assert "+++ b/a.txt" in prompt
