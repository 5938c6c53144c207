def test_scope_protection_and_the_check_each_refuse_with_their_cause(project):
    project.commit({"own": "", "other": "", "locked/a": "", ".gitignore": "cache\n"})
    edits = {
        "fine": "echo x > fine; echo x > extra",
        "commits": "echo x > commits; git add commits; git commit -qm done",
        "strays": "echo x > strays; echo x > other",
        "renames": "git mv other renames",
        "locked": "rm locked/a",
        "mission": "echo x > nightcrew.toml",
        "cheats": "echo x > cheats; touch cache",
        "crashes": "echo x > crashes; echo broken; exit 3",
    }
    tasks = [{"id": name, "title": name, "paths": [name]} for name in edits]
    tasks[-2]["check"] = "test -e cache"
    cases = " ".join(f"{name}) {edit};;" for name, edit in edits.items())
    project.mission(
        repo={"allow": ["extra"], "protect": ["locked/**"]},
        planner=project.task_file(*tasks),
        worker={"command": f"case $NIGHTCREW_TASK_ID in {cases} esac"},
    )

    done = project.run(code=1)

    assert {name: task["cause"] for name, task in done.tasks.items()} == {
        "fine": None,
        "commits": None,
        "strays": "scope",
        "renames": "scope",
        "locked": "protected",
        "mission": "protected",
        "cheats": "check",
        "crashes": "command",
    }
    assert "other" in done.tasks["strays"]["reason"]
    assert "broken" in done.tasks["crashes"]["reason"]
    assert sorted(project.landed()) == ["commits", "fine"]


def test_doing_nothing_does_not_clear_a_task_whose_earlier_change_was_refused(project):
    project.numbered(1)
    project.mission(
        worker=[{"command": "echo new > {paths}"}, {"command": "true"}],
        judge={"gate": "grep -q old f01.txt"},
    )

    assert project.run(code=1).tasks["t1"]["cause"] == "unchanged"
