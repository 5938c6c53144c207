import random

import pytest

from common.domain.mission.task import Change
from nightcrew.delivery.forge.codeowners import Codeowners
from nightcrew.delivery.forge.grouping import viable
from nightcrew.delivery.forge.splitting import split

GITHUB = """
*  @all
*.js @JS # @not
/build/logs/ @logs
docs/* @docs
apps/ @apps
/apps/free
**/cache @cache
/deep/** @deep
with\\ space @space
!*.js @never
"""
GITLAB = """
* @all
!*.lock
[Docs][2] @writers
docs/
inner/README.md @inner
^[Ruby]
*.r[a-c] @ruby
!/config/**/*.rb
/config/routes.rb @never
[DOCS]
/docs/api/* @api
"""


@pytest.mark.parametrize(
    ("kind", "text", "owners"),
    [
        (
            "github",
            GITHUB,
            {
                "a/b.js": "@js",
                "build/logs/a/b": "@logs",
                "a/build/logs/b": "@all",
                "docs/a.js": "@docs",
                "docs/a/b": "@all",
                "a/apps/b": "@apps",
                "apps/free/a": "",
                "a/cache/b": "@cache",
                "deep/a/b": "@deep",
                "with space": "@space",
            },
        ),
        (
            "gitlab",
            GITLAB,
            {
                "a/docs/b": "@all @writers",
                "docs/api/a": "@all @api",
                "docs/api/a/b": "@all @writers",
                "a/inner/README.md": "@all @inner",
                "a.lock": "",
                "a/b.rb": "@all @ruby",
                "config/routes.rb": "@all",
            },
        ),
    ],
    ids=["github", "gitlab"],
)
def test_the_last_match_of_each_section_owns_a_path(kind, text, owners):
    read = Codeowners(text, kind)
    assert {path: " ".join(sorted(read.of(path))) for path in owners} == owners


def test_each_forge_looks_in_its_own_places():
    files = {".github/CODEOWNERS": b"* @hub", ".gitlab/CODEOWNERS": b"* @lab"}
    found = [Codeowners.find(files.get, kind).of("a") for kind in ("github", "gitlab")]
    assert found == [{"@hub"}, {"@lab"}]


async def test_whatever_the_gate_does_every_group_is_in_one_part_that_passed():
    groups = list("abcdefg")
    for seed in range(200):
        chance, outcomes = random.Random(seed), {frozenset(groups): True}

        async def passes(names, chance=chance, outcomes=outcomes):
            return outcomes.setdefault(names, chance.random() < 0.6)

        parts = await viable(groups, passes)
        assert sorted(name for part in parts for name in part) == groups
        assert all(outcomes[part] for part in parts)


async def test_a_part_renames_a_file_without_another_parts_edit_of_it(project, cache, base):
    class Passing:
        async def failure(self, commit, label):
            return None

    first = base({"list": "start\n"})
    project.commit({"a/file": "", "list": "start\nmore\n"})
    project.git("mv", "list", "moved")
    last = base({"b/file": ""})

    parts = await split(cache, Change(first, last), lambda path: path.split("/")[:-1], Passing())

    assert [part.groups for part in parts] == [("a",), ("b",)]
    assert cache.contents(parts[1].head, "moved") == b"start\n"
