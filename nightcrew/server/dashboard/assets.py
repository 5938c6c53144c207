"""The files that a browser loads, which are the same for every run."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _TYPES}


def page(status: int = 200) -> Response:
    """Holds no data. Its script fetches what the address names."""
    return HTMLResponse((_FOLDER / "index.html").read_bytes(), status)


async def static(request: Request) -> Response:
    if path := _FILES.get(request.path_params["name"]):
        return Response(path.read_bytes(), media_type=_TYPES[path.suffix])
    return PlainTextResponse("There is no such file.", 404)
