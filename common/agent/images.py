"""The tool that shows a model a picture."""

import base64
import os
import stat
import struct
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from common.agent.tool import Tool, ToolError
from common.base.threads import blocking
from common.domain.protocol.conversation import Image, ToolCall
from common.runtime.workspaces.workspace import Workspace

# Anthropic's limits, which are the tightest: 5 MB once encoded, and 8,000 pixels a side.
MAX_BYTES, MAX_PIXELS = 3_750_000, 8000

_TEMP_NAMES = ("/tmp/", "$TMPDIR/", "${TMPDIR}/")
_SMALLER = "Make a smaller one: crop it, scale it down or save it as JPEG."
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


class ViewImage(Struct):
    """Look at a PNG, JPEG, GIF or WebP file in the repository or in $TMPDIR."""

    path: str


class Viewer:
    """A tool's result is text, so the picture waits here for the loop to store it beside that."""

    def __init__(self, workspace: Workspace, fits: Callable[[Image], bool]) -> None:
        self._workspace, self._fits = workspace, fits
        self._image: Image | None = None
        self.tool = Tool("view_image", ViewImage, self._act)

    def take(self) -> Image | None:
        image, self._image = self._image, None
        return image

    async def _act(self, arguments: ViewImage, _: ToolCall) -> str:
        name = arguments.path
        image = await blocking(load, _locate(self._workspace, name), name)
        if not self._fits(image):
            raise ToolError(f"{name} is too large for your context window. {_SMALLER}")
        self._image = image
        return f"{name}: {image.media_type}, {image.width} by {image.height} pixels."


def load(path: Path, name: str) -> Image:
    try:
        # Opening a named pipe would otherwise wait for a writer.
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            data = file.read(MAX_BYTES + 1) if regular else b""
    except OSError as error:
        raise ToolError(f"Cannot read {name}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise ToolError(f"{name} is over the limit of {MAX_BYTES:,} bytes. {_SMALLER}")
    try:
        image = _recognise(data)
    except (struct.error, IndexError):
        image = None
    if image is None or not (image.width and image.height):
        raise ToolError(f"{name} is not a PNG, JPEG, GIF or WebP image. Convert it to one.")
    if max(image.width, image.height) > MAX_PIXELS:
        size = f"{image.width} by {image.height} pixels"
        raise ToolError(f"{name} is {size}, and the limit is {MAX_PIXELS} a side. {_SMALLER}")
    return image


def _locate(workspace: Workspace, name: str) -> Path:
    """This tool runs outside the sandbox, so this is all that keeps it from the host's files.

    No command is running meanwhile, so no link can change between this check and the read.
    """
    place = workspace.place
    # A command may have put a link in the temp folder's place, so that is not resolved.
    root, temp = place.worktree.resolve(), place.scratch.resolve() / place.temp.name
    # What commands call the two folders depends on the sandbox.
    names = {f"{folder}/": root for folder in (root, place.worktree, place.checkout) if folder}
    names |= dict.fromkeys((f"{temp}/", f"{place.temp}/", *_TEMP_NAMES), temp)
    prefix = next((prefix for prefix in names if name.startswith(prefix)), "")
    try:
        path = Path(os.path.realpath(names.get(prefix, root) / name.removeprefix(prefix)))
    except ValueError:
        raise ToolError("That is not a valid path.") from None
    if not (path.is_relative_to(root) or path.is_relative_to(temp)):
        raise ToolError(f"{name} is outside the repository and $TMPDIR. Copy it to $TMPDIR first.")
    return path


def _recognise(data: bytes) -> Image | None:
    """By its header, since providers refuse an image whose stated type is wrong."""
    text = base64.b64encode(data).decode()
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return Image("image/png", text, *struct.unpack_from(">II", data, 16))
    if data.startswith((b"GIF87a", b"GIF89a")):
        return Image("image/gif", text, *struct.unpack_from("<HH", data, 6))
    if data.startswith(b"\xff\xd8\xff"):
        return Image("image/jpeg", text, *_jpeg_size(data))
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return Image("image/webp", text, *_webp_size(data))
    return None


def _jpeg_size(data: bytes) -> tuple[int, int]:
    at = 2
    while data[at + 1] not in _JPEG_FRAMES:
        # A marker may be padded. Every other segment gives its own length.
        at += 1 if data[at + 1] == 0xFF else 2 + struct.unpack_from(">H", data, at + 2)[0]
    height, width = struct.unpack_from(">HH", data, at + 5)
    return width, height


def _webp_size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        width, height = (int.from_bytes(data[at : at + 3], "little") for at in (24, 27))
        return width + 1, height + 1
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF
