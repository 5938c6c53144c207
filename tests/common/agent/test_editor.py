from types import SimpleNamespace

import pytest

from common.agent import editor
from common.agent.tool import ToolError
from common.domain.mission.run_spec import Source


@pytest.fixture
def root(tmp_path):
    (tmp_path / "tree").mkdir()
    return tmp_path / "tree"


@pytest.fixture
def workspace(root):
    source = Source("base", checkout="/home/user/project", carry=(".venv",))
    return SimpleNamespace(
        worktree=SimpleNamespace(root=root), run_spec=SimpleNamespace(source=source)
    )


async def edit(workspace, *arguments, **more):
    return await editor.edit(workspace).act(editor.Edit(*arguments, **more), None)


async def write(workspace, path):
    return await editor.write(workspace).act(editor.Write(path, "written"), None)


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"\xef\xbb\xbfcaf\xe9 \0 a", " a", " é", b"\xef\xbb\xbfcaf\xe9 \0 \xc3\xa9"),
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny", b"x\r\ny\r\nc\r\n"),
        (b"a\r\nb\r\n", "a", "x\ny", b"x\r\ny\r\nb\r\n"),
        (b"a\r\nb", "b", "x\ny", b"a\r\nx\r\ny"),
        (b"a\r\nb\r\n", "\nb", "\nx\ny", b"a\r\nx\r\ny\r\n"),
        (b"a\r\nb\nc\n", "b", "x\ny", b"a\r\nx\ny\nc\n"),
        (b"a\r\nb\nc\n", "b\nc", "x\ny", b"a\r\nx\ny\n"),
    ],
)
async def test_an_edit_keeps_line_endings_and_every_other_byte(
    workspace, root, before, old, new, after
):
    (root / "f").write_bytes(before)
    (root / "f").chmod(0o755)

    await edit(workspace, "f", old, new)

    assert (root / "f").read_bytes() == after
    assert (root / "f").stat().st_mode & 0o777 == 0o755


@pytest.mark.parametrize(
    ("old", "advice"),
    [
        ("x\n", "3 times"),
        ("x\nx\n", "2 times"),
        ("", "use write"),
        ("def  main():", "at line 4:\n    def main"),
    ],
)
async def test_an_edit_that_names_no_single_place_changes_nothing(workspace, root, old, advice):
    text = "x\nx\nx\n    def main():\n"
    (root / "f").write_text(text)

    with pytest.raises(ToolError, match=advice):
        await edit(workspace, "f", old, "y")

    assert (root / "f").read_text() == text


async def test_every_place_is_replaced_on_request(workspace, root):
    (root / "f").write_text("a x x")

    assert await edit(workspace, "f", "x", "y", every=True) == "Edited f at line 1 and 1 more."
    assert (root / "f").read_text() == "a y y"


@pytest.mark.parametrize(
    "path",
    ["../mine", "link", "up/mine", "up/fresh", "{outside}", ".git/config", ".venv/x", "\0", "."],
)
async def test_only_the_worktrees_own_files_can_be_changed(workspace, root, path):
    outside = root.parent / "mine"
    outside.write_text("kept")
    (root / "link").symlink_to(outside)
    (root / "up").symlink_to("..")
    path = path.format(outside=outside)

    with pytest.raises(ToolError):
        await write(workspace, path)
    with pytest.raises(ToolError):
        await edit(workspace, path, "kept", "lost")

    assert outside.read_text() == "kept"
    assert sorted(p.name for p in root.parent.rglob("*")) == ["link", "mine", "tree", "up"]


async def test_a_path_as_commands_see_it_names_the_file_in_the_worktree(workspace, root):
    await write(workspace, "/home/user/project/src/new.py")

    assert (root / "src/new.py").read_text() == "written"
