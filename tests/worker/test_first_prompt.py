"""What a worker starts with: its files, its check, and what other tasks have learned."""

from tests.loopback import call, calls, steps
from tests.loopback.roles import DONE, about, bash, by_task, entry, scope_of, task_of, verdict

SAYS_NEW = "grep new {paths} || { echo still $(cat {paths}); false; }"
FINISH = call("finish", handoff="Did: it.")


def write(path, text):
    return call("write", path=path, text=text)


def test_an_easy_task_takes_one_call_and_no_link_leads_out(project, provider):
    secret = project.folder / "outside"
    secret.write_text("on the host\n")
    project.write(
        {
            "src/AGENTS.md": "Rule of src.\n",
            "src/rules.md": "Rule of deep.\n",
            "src/deep/easy.txt": "old\n",
            "src/deep/large.txt": "".join(f"{n:07}\n" for n in range(1, 10_001)),
            "lib/AGENTS.md": "Rule of lib.\n",
            "out/hasty.txt": "old\n",
        }
    )
    (project.root / "src/deep/AGENTS.md").symlink_to("../rules.md")
    for name in ("out/AGENTS.md", "out/link.txt"):
        (project.root / name).symlink_to(secret)
    project.commit()
    check = "echo src/deep/large.txt:500:1; " + SAYS_NEW.replace("{paths}", "src/deep/easy.txt")
    hasty = write("out/hasty.txt", "new\n")
    worker = {
        "easy": steps(calls(write("src/deep/easy.txt", "new\n"), FINISH)),
        "hasty": steps(
            calls(call("edit", path="out/hasty.txt", old="absent", new="new"), FINISH),
            calls(hasty, bash("echo a test fails; false"), FINISH),
            calls(write("out/hasty.txt", "wrong\n"), FINISH),
            calls(FINISH, hasty),
        ),
    }
    project.mission(
        planner=project.task_file(
            entry("easy", "src/deep", check=check),
            entry("hasty", "out/hasty.txt", "out/link.txt", check="grep -q new out/hasty.txt"),
        ),
        worker={"model": project.model(provider, "m", by_task(worker))},
    )

    done = project.run()

    assert [(t["state"], t["attempts"]) for t in done.tasks.values()] == [("accepted", 1)] * 2
    (only,) = about(provider.requests, "easy")
    assert "## File src/deep/easy.txt\n```\nold\n```" in only.prompt
    assert "src/deep/large.txt: 80,000 bytes" in only.prompt
    assert "## Lines 488 to 512 of src/deep/large.txt\n```\n0000488\n" in only.prompt
    assert "still old" in only.prompt
    assert only.prompt.index("Rule of src.") < only.prompt.index("Rule of deep.")
    assert "Rule of lib." not in only.text
    first, *told = about(provider.requests, "hasty")
    assert "on the host" not in first.text
    assert ["Not finished" in seen.last for seen in told] == [True, True, False]
    assert "Not done yet: the check" in told[2].last
    assert first.system == only.system
    assert not provider.refusals


def test_a_command_can_start_from_the_refused_change_but_never_from_a_forbidden_one(project):
    project.commit({"a.txt": "0\n", "b.txt": "0\n", "other": "0\n"})
    project.mission(
        planner={"glob": "*.txt", "check": "grep -q 2 {paths}"},
        worker=[
            {"command": "echo 1 >> {paths}; [ {paths} = a.txt ] || echo 1 >> other"},
            {"command": "echo 2 >> {paths}", "start": "previous"},
        ],
    )

    project.run()

    assert [project.on_branch(name) for name in ("a.txt", "b.txt")] == ["0\n1\n2", "0\n2"]


def test_a_task_sees_a_siblings_accepted_change_and_its_refusal(project, provider):
    def worker(seen):
        careful = "Keep the header." in seen.prompt
        (path,) = scope_of(seen)
        return DONE if seen.step else calls(write(path, "header\n" * careful + "new\n"), FINISH)

    def judge(seen):
        careless = task_of(seen) and "-header" in seen.prompt
        return verdict("retry", "Keep the header.") if careless else verdict("accept")

    project.commit({"a.txt": "header\nold\n", "b.txt": "header\nold\n"})
    project.mission(
        planner=project.task_file(entry("a", check=SAYS_NEW), entry("b", after=["a"])),
        worker={"model": project.model(provider, "worker", worker)},
        judge={"gate": "true", "model": project.model(provider, "judge", judge)},
    )

    done = project.run()

    assert [task["attempts"] for task in done.tasks.values()] == [2, 1]
    (second,) = about(provider.requests, "b", "worker")
    assert "+++ b/a.txt\n@@ -1,2 +1,2 @@\n header\n-old\n+new" in second.prompt
    assert "a (Do a): Keep the header." in second.prompt
    first, again = about(provider.requests, "a", "judge")
    assert "## The check passed, and printed\n```\nnew\n```" in first.prompt
    assert "You refused earlier attempts at this task\n- Keep the header." in again.prompt
