from common.domain.mission.mission import JudgeSpec, Mission, PlannerSpec, Rung
from common.domain.mission.run_spec import RunSpec, Source
from planner.planning.listing import list_tasks

LINKS = {
    "link.md": "real.md",
    "chain.md": "link.md",
    "README.md": "shortcut/../docs/guide.txt",
    "shortcut": "docs",
    "docs/up.md": "../real.md",
    "folder.md": "docs",
    "broken.md": "nowhere",
    "loop.md": "loop.md",
    "outside.md": "../real.md",
}


async def test_a_glob_that_matches_links_gives_each_real_file_once(project, cache, base):
    project.write({"real.md": "", "docs/guide.txt": ""})
    for name, target in LINKS.items():
        (project.root / name).symlink_to(target)
    commit = base({})
    mission = Mission(
        "job",
        "Edit.",
        planner=PlannerSpec(glob="**/*.md"),
        worker=(Rung(command="true"),),
        judge=JudgeSpec(gate="true"),
    )

    plan = await list_tasks(RunSpec(mission, Source(commit)), cache, commit, None)

    assert sorted(task.paths for task in plan.tasks) == [("docs/guide.txt",), ("real.md",)]
    assert "links that lead to no tracked file left out: broken.md" in plan.remark
