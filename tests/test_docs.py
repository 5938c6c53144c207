"""The manual's commands, missions, links and paths, held against the code."""

import re
import shlex
import tomllib
from pathlib import Path

import click
import msgspec
import pytest

from common.domain.mission.mission import Mission
from common.domain.mission.task import KINDS
from nightcrew.cli import cli
from nightcrew.project.inputs import ceilings, mission_file, models_file, task_file

ROOT = Path(__file__).parent.parent
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for pattern in ("README.md", "docs/**/*.md", "examples/**/README.md")
    for path in sorted(ROOT.glob(pattern))
}
MANUAL = "\n".join(text for page, text in PAGES.items() if page.startswith("docs/"))
SOURCE_FOLDERS = "common|planner|worker|judge|nightcrew|tests|deploy|examples|scripts|benchmarks"
# These look like paths of this repository, but are the reader's files, branches or labels.
NOT_OURS = re.compile(r"tests/test_a\.py|nightcrew/(<|NAME|plain-|tidy-|\w+=)")
# What a page leaves out when it shows only some tables of a mission.
REST_OF_A_MISSION = {
    "planner": '[planner]\nglob = "*.py"\n',
    "worker": '[worker]\ncommand = "true"\n',
    "judge": '[judge]\ngate = "true"\n',
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def prose(page):
    return re.sub(r"```.*?```", "", PAGES[page], flags=re.DOTALL)


def spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the repository, as a path from its root and an anchor."""
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        yield str(target.resolve().relative_to(ROOT.resolve())), anchor


def parse(line):
    """Raises `click.UsageError` unless the command would take this line. Nothing is run."""
    _, name, *arguments = shlex.split(re.split(r" [&>]", line)[0], comments=True)
    context = click.Context(cli)
    _, command, _ = cli.resolve_command(context, [name])
    command.make_context(name, arguments, parent=context)


def is_a_command(text):
    return bool(re.match(r"nightcrew [a-z]", text))


@pytest.mark.parametrize("page", PAGES)
def test_every_command_line_parses(page):
    for line in filter(is_a_command, "".join(blocks(page, "sh")).splitlines()):
        parse(line)
    for span in filter(is_a_command, spans(page)):
        try:
            parse(span)
        except (click.MissingParameter, click.BadOptionUsage):
            continue  # A sentence may name a command or an option without its argument.


@pytest.mark.parametrize("line", ["nightcrew walk", "nightcrew run --quick", "nightcrew show"])
def test_a_wrong_command_line_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line)


def test_the_table_of_commands_shows_only_options_that_exist():
    rows = re.findall(r"^\| `(\w+) ([^`]*--[^`]*)`", PAGES["docs/reference/commands.md"], re.M)
    assert rows
    for name, usage in rows:
        options = {option for parameter in cli.commands[name].params for option in parameter.opts}
        assert set(re.findall(r"--[\w-]+", usage)) <= options, name


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_every_mission_loads_and_so_does_every_part_of_one(tmp_path, page):
    file = tmp_path / "m.toml"
    for text in blocks(page, "toml"):
        tables = tomllib.loads(text)
        if page in ("docs/guides/fleet.md", "docs/guides/kubernetes.md") and "goal" not in tables:
            file.write_text(text if {"models", "sandbox"} & set(tables) else f"[models]\n{text}")
            models_file.load(file)
            continue
        if "goal" not in tables:
            rest = (table for name, table in REST_OF_A_MISSION.items() if name not in tables)
            text = "".join(['name = "m"\ngoal = "A goal."\n', text, *rest])
        file.write_text(text)
        mission_file.load(file)


def test_the_readmes_models_have_prices(tmp_path):
    for text in blocks("README.md", "toml"):
        (tmp_path / "m.toml").write_text(text)
        mission = mission_file.load(tmp_path / "m.toml")
        assert ceilings.with_ceiling(mission) == (mission, None)


def test_the_manuals_task_file_loads(tmp_path):
    (tmp_path / "t.json").write_text(blocks("docs/reference/mission.md", "json")[0])
    assert [task.id for task in task_file.read(tmp_path / "t.json").tasks] == ["api", "base"]


def test_the_manual_names_every_key_command_and_cause():
    tables = msgspec.json.schema(Mission)["$defs"].values()
    keys = {key for table in tables for key in table["properties"]}
    missing = {
        name
        for name in (*keys, *cli.commands, *KINDS)
        if not re.search(rf"(`|`nightcrew |^nightcrew |^|[\[.{{] ?){name}\b", MANUAL, re.MULTILINE)
    }
    assert not missing


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target, anchor in links(page):
        assert (ROOT / target).exists()
        assert not anchor or anchor in anchors(target), target


def test_the_index_lists_every_page():
    listed = {target for target, _ in links("docs/README.md")}
    assert {page for page in PAGES if page.startswith("docs/")} - listed == {"docs/README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_every_source_path_and_module_exists(page):
    code = " ".join([*spans(page), *blocks(page, "sh")])
    paths = re.findall(rf"(?<![\w/.'-])(?:{SOURCE_FOLDERS})/[\w/.<=-]*", code)
    paths += [f"{name.replace('.', '/')}.py" for name in re.findall(r"-m (tests[\w.]+)", code)]
    absent = [
        path
        for path in paths
        if not (NOT_OURS.match(path) or (ROOT / path).exists())
        and not (ROOT / path.removesuffix(".py") / "__main__.py").exists()
    ]
    assert not absent


def test_every_function_is_in_the_file_that_the_manual_names():
    named = re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", MANUAL)
    assert named
    assert not [name for name, path in named if f"def {name}(" not in (ROOT / path).read_text()]


def test_every_test_that_the_manual_names_exists():
    suite = "\n".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    tests = re.findall(r"`(test_\w+)`", MANUAL)
    assert tests
    assert not [name for name in tests if f"def {name}(" not in suite]
