"""Many trivial tasks, beside what a person would write in the shell."""

from collections.abc import Iterator
from statistics import median

from benchmarks import stage
from benchmarks.figure import Figure

FILES, TASKS, ROUNDS = 2000, 500, 3

_TASK = 'sed -i s/old/new/ "$f"; grep -q new "$f"; git commit -qam "$f"'
SERIAL = f"git ls-files '*.todo' | while read -r f; do {_TASK}; done"
# It is spared the merging, and leaves each commit where it was made.
WORKTREES = (
    "git ls-files '*.todo' | xargs -P2 -n1 sh -ec '"
    'f=$0; w=../tree-$$; until git worktree add -q --detach "$w" 2>/dev/null; do :; done; '
    f'(cd "$w"; {_TASK}); rm -rf "$w" .git/worktrees/tree-$$\''
)


def measure() -> Iterator[Figure]:
    ours, serial = [], []
    for _ in range(ROUNDS):
        with stage.repository(FILES, TASKS) as project:
            stage.mission(project)
            ours.append(stage.run(project, accepted=TASKS).seconds)
        with stage.repository(FILES, TASKS) as project:
            serial.append(stage.shell(project, SERIAL))
    with stage.repository(FILES, TASKS) as project:
        worktrees = stage.shell(project, WORKTREES)
    took, work = median(ours), f"{TASKS} tasks in {FILES:,} files"
    measured = f"{took:.1f} s, or {TASKS / took * 3600:,.0f} commits an hour"
    loop = median(serial)
    yield Figure(f"{work}: time", measured, f"serial loop, {loop:.1f} s", took / loop, 2)
    baseline = f"a worktree per task, {worktrees:.1f} s"
    yield Figure(f"{work}: speed", f"{took:.1f} s", baseline, worktrees / took, 2.5, at_least=True)
