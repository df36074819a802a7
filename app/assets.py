"""Scripts, styles and plotly.js, from this server alone. Each address holds a hash, so browsers may keep them."""

import hashlib
import mimetypes
import re
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, HTTPException, Request, Response
from isal import igzip

PLOTLY = "plotly.min.js"

router = APIRouter(include_in_schema=False)


@cache
def asset_files() -> dict[str, Traversable]:
    ours = {file.name: file for file in files("static").iterdir() if file.name.endswith((".js", ".css", ".svg"))}
    return ours | {PLOTLY: files("plotly") / "package_data" / PLOTLY}


@cache
def assets_path() -> str:
    ours = b"".join(file.read_bytes() for name, file in sorted(asset_files().items()) if name != PLOTLY)
    return f"/static/{hashlib.sha256(ours + version('plotly').encode()).hexdigest()[:12]}"


@cache
def map_style_ids() -> list[str]:
    """plotly.js adds an inline style sheet for maps, which our policy would report, unless its id is in the page."""
    return re.findall(r'getElementById\("([0-9a-f]{64})"\)', asset_files()[PLOTLY].read_text(encoding="utf-8"))


@cache
def _compressed(name: str) -> bytes:
    return igzip.compress(asset_files()[name].read_bytes(), 3)


@router.get("/static/{_hash}/{name}")
def get_asset(request: Request, name: str) -> Response:
    if name not in asset_files():
        raise HTTPException(404, "There is no such file.")
    headers = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    media_type = mimetypes.guess_type(name)[0]
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(name), headers=headers | {"Content-Encoding": "gzip"}, media_type=media_type)
    return Response(asset_files()[name].read_bytes(), headers=headers, media_type=media_type)
