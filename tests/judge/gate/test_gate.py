from tests.project import wait_until


def test_two_bad_changes_in_64_are_named_and_the_rest_land_in_few_gate_runs(project):
    names = project.numbered(64)
    project.commit({"f07.txt": "old trap\n", "f42.txt": "old trap\n"})
    passed = project.shared / "trace"
    gate = (
        f"echo >> {project.shared}/runs; ! grep 'new trap' *.txt && git rev-parse HEAD >> {passed}"
    )
    project.git("config", "core.logAllRefUpdates", "always")
    project.mission(judge={"gate": gate})

    done = project.run(code=1)

    assert done.paths("failed") == ["f07.txt", "f42.txt"]
    assert done.paths("accepted") == [name for name in names if name not in done.paths("failed")]
    assert "f07.txt:new trap" in done.tasks["t7"]["reason"]
    assert "f42.txt" not in done.tasks["t7"]["reason"]
    assert "f42.txt:new trap" in done.err
    assert len(project.landed()) == 62
    assert done.json["gate_runs"] == len(project.trace("runs")) <= 24
    every_position = project.git("reflog", "--format=%H", project.branch).split()
    assert set(every_position) <= set(project.trace())


def test_of_two_changes_that_fail_only_together_one_lands(project):
    project.numbered(2)
    project.mission(judge={"gate": "grep -q old *.txt"})

    done = project.run(code=1)

    assert sorted(done.states.values()) == ["accepted", "failed"]
    assert sorted(project.on_branch(name) for name in ("f01.txt", "f02.txt")) == ["new", "old"]


def test_a_task_of_eight_files_is_narrowed_until_the_seven_good_ones_land(project):
    names = project.numbered(8)
    project.mission(planner={"glob": "*.txt", "group": 8}, judge={"gate": "grep -q old f06.txt"})

    done = project.run(code=1)

    assert done.tasks["t1"]["state"] == "split"
    assert done.paths("failed") == ["f06.txt"]
    assert [project.on_branch(name) for name in names] == ["new"] * 5 + ["old"] + ["new"] * 2


def test_a_conflict_is_redone_on_the_new_head_and_costs_no_attempt(project):
    project.commit({"list": "start\n", "far": "".join(f"{n}\n" for n in range(20))})
    tasks = [{"id": name, "title": name} for name in ("3", "17")]
    both_began = (
        f"touch {project.shared}/$ID; until [ -e {project.shared}/3 -a -e {project.shared}/17 ]"
    )
    command = (
        f"ID=$NIGHTCREW_TASK_ID; {both_began}; do sleep 0.02; done; "
        f'echo $ID >> {project.shared}/trace; echo $ID >> list; sed -i "s/^$ID$/edited/" far'
    )
    project.mission(planner=project.task_file(*tasks), worker={"command": command})

    done = project.run()

    assert sorted(project.on_branch("list").split()) == ["17", "3", "start"]
    assert project.on_branch("far").count("edited") == 2
    assert len(project.trace()) == 3
    assert [task["attempts"] for task in done.json["tasks"]] == [1, 1]


def test_finished_work_lands_while_an_unrelated_task_is_stuck(project):
    project.numbered(2)
    command = f"case {{paths}} in f02.txt) {project.hold()};; esac; sed -i s/old/new/ {{paths}}"
    project.mission(worker={"command": command})
    run = project.start("run")

    wait_until(lambda: project.git("show", "nightcrew/job:f01.txt", check=False) == "new")

    project.release()
    run.finish(0)


def test_commits_that_go_to_a_forge_mention_nobody_and_close_nothing(project):
    project.numbered(1)
    project.git("init", "--quiet", "--bare", "../remote.git")
    project.git("remote", "add", "origin", "../remote.git")
    project.mission(goal="Ask @someone, fixes #1", repo={"push": True})
    project.run()
    message = project.git("log", "-1", "--format=%B", project.branch)
    assert "Ask @\u2060someone, fixes #\u20601" in message
