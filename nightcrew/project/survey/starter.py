"""The mission that `nightcrew init` writes."""

import os
from collections.abc import Callable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

from nightcrew.project.inputs.mission_rules import slug
from nightcrew.project.inputs.toml_text import literal
from nightcrew.project.survey.recipes import Recipe
from nightcrew.project.survey.survey import Survey

_NO_GATE = "echo 'Set judge.gate in nightcrew.toml to the command that runs your tests.' >&2; false"
_FOR_A_COMMAND = {
    "opening": """\
# A nightcrew mission. As it stands it changes nothing and calls no model.
# Set the goal, find and the worker's command; then `nightcrew check` and `nightcrew run`.""",
    "worker": """\
# Does one task. Replace `true` with a codemod, a script or an agent program.
command = "true {paths}\"""",
    "closing": """\
# To have models plan and do the work, replace [planner] and [worker] above with these:
#
# [planner]
# model = "anthropic:MODEL"  # needs ANTHROPIC_API_KEY; "openai:MODEL" needs OPENAI_API_KEY
#
# [worker]
# model = "anthropic:MODEL"
#
# [budget]
# usd = 10
""",
}


def starter(
    root: Path,
    tracked: Sequence[str],
    mounts: Callable[[], bool] = lambda: True,
    recipe: Recipe | None = None,
) -> str:
    """`mounts` tells whether this machine's sandbox shows worktrees at the checkout's path."""
    survey = Survey(root, tracked)
    suite = survey.suite(mounts)
    sources = " ".join(f"'*.{suffix}'" for suffix in survey.suffixes())
    if suite and suite.setup:
        prepare = f"setup = {literal(suite.setup)}  # runs in each worktree, with the network open"
    elif carried := survey.installed():
        prepare = f"carry = {_list(carried)}  # ignored paths that worktrees also need"
    else:
        prepare = '# setup = "make deps"  # prepares each worktree, and may use the network'
    outside = f"\n[sandbox]\nread = {_list(suite.read)}\n" if suite and suite.read else ""
    return Template(files(__package__).joinpath("starter.txt").read_text("utf-8")).substitute(
        _for_a_program(recipe) if recipe else _FOR_A_COMMAND,
        name=literal(slug(os.path.basename(os.path.abspath(root)))),
        protect=_list(suite.configuration if suite else ()),
        prepare=prepare,
        sandbox=outside,
        find=literal(f"git ls-files -- {sources}" if sources else "git ls-files"),
        gate=literal(suite.command if suite else _NO_GATE),
        gate_note=(
            "The branch only ever moves to a tree on which this passes."
            if suite
            else "No test command was found. Set one: the branch moves only when it passes."
        ),
    )


def _for_a_program(recipe: Recipe) -> dict[str, str]:
    return {
        "opening": "# A nightcrew mission. It gives each file that `find` prints to a paid agent.\n"
        "# Set the goal and find; then `nightcrew check` and `nightcrew run --pilot 1`.",
        "worker": f"# Needs `{recipe.install}`.\ncommand = '''\n{recipe.command}'''\n"
        f"# The only model that it can reach. Export {recipe.key}: the program never sees it.\n"
        f"via = {literal(recipe.model)}\nattempts = 2",
        "closing": "[budget]\nusd = 10  # a ceiling for all of the program's calls\n",
    }


def _list(items: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, items))}]"
