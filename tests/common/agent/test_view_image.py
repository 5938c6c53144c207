import base64
import os
import struct
from types import SimpleNamespace

import pytest

from common.agent.images import MAX_BYTES, Viewer, ViewImage
from common.agent.tool import ToolError
from common.sandbox import WorkingArea
from tests.pictures import png

PICTURE = png(30, 20)
WEBP = b"RIFF\0\0\0\0WEBP"


@pytest.fixture
def place(tmp_path):
    place = WorkingArea(tmp_path / "tree", tmp_path / "scratch", tmp_path / "checkout")
    for folder in (place.worktree, place.temp, place.home, place.checkout):
        folder.mkdir(parents=True)
    return place


async def view(place, path, fits=lambda image: True):
    viewer = Viewer(SimpleNamespace(place=place), fits)
    await viewer.tool.act(ViewImage(str(path)), None)
    return viewer.take()


async def test_both_folders_go_by_every_name_that_a_command_knows(place):
    (place.worktree / "a.png").write_bytes(PICTURE)
    (place.temp / "b.png").write_bytes(PICTURE)
    (place.worktree / "link").symlink_to("a.png")
    in_tree = ("a.png", "link", place.worktree / "a.png", place.checkout / "a.png")
    for name in (*in_tree, "/tmp/b.png", "$TMPDIR/b.png", place.temp / "b.png"):
        assert base64.b64decode((await view(place, name)).base64) == PICTURE


async def test_no_path_or_link_leads_out(place, tmp_path):
    for folder in (tmp_path, place.home, place.checkout):
        (folder / "private.png").write_bytes(PICTURE)
    for folder in (place.worktree, place.temp):
        (folder / "file").symlink_to(tmp_path / "private.png")
        (folder / "folder").symlink_to(tmp_path)
    links = ("file", "folder/private.png", "/tmp/file", "/tmp/folder/private.png")
    paths = ("../private.png", "/tmp/../home/private.png", f"/tmp/{tmp_path}/private.png")
    for name in (*links, *paths):
        with pytest.raises(ToolError, match="outside"):
            await view(place, name)
    with pytest.raises(ToolError, match="No such file"):
        await view(place, place.checkout / "private.png")

    place.temp.rename(tmp_path / "moved")
    place.temp.symlink_to(tmp_path)
    with pytest.raises(ToolError, match="outside"):
        await view(place, "/tmp/private.png")


@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("png", PICTURE),
        ("gif", b"GIF89a" + struct.pack("<HH", 30, 20)),
        ("jpeg", b"\xff\xd8\xff\xe0\0\4ab\xff\xff\xc2\0\x0b\x08" + struct.pack(">HH", 20, 30)),
        ("webp", WEBP + b"VP8 " + bytes(10) + struct.pack("<HH", 30, 20)),
        ("webp", WEBP + b"VP8L" + bytes(5) + struct.pack("<I", 29 | 19 << 14)),
        ("webp", WEBP + b"VP8X" + bytes(8) + b"\x1d\0\0\x13\0\0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_type_and_size_come_from_the_content(place, kind, data):
    (place.worktree / "a.png").write_bytes(data)
    image = await view(place, "a.png")
    assert (image.media_type, image.width, image.height) == (f"image/{kind}", 30, 20)


async def test_what_cannot_be_shown_is_explained(place):
    files = {
        "heavy": (PICTURE.ljust(MAX_BYTES + 1), "over the limit of 3,750,000 bytes"),
        "tall": (png(1, 8001), "limit is 8000 a side"),
        "drawing": (b"<svg/>", "not a PNG"),
        "cut": (b"\xff\xd8\xff\xe0\0", "not a PNG"),
        "fine": (PICTURE, "context window"),
    }
    for name, (data, _) in files.items():
        (place.worktree / name).write_bytes(data)
    os.mkfifo(place.worktree / "pipe")
    others = {"pipe": "not a PNG", "absent": "No such file", ".": "Cannot read", "a\0": "valid"}
    for name, words in ({name: words for name, (_, words) in files.items()} | others).items():
        with pytest.raises(ToolError, match=words):
            await view(place, name, fits=lambda image: False)
