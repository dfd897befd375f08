"""The page's files, and the form for someone who has no token yet."""

import base64
import hashlib
from pathlib import Path

from fastapi.responses import HTMLResponse

STATIC = Path(__file__).with_name("static")


def sign_in(refused: bool) -> HTMLResponse:
    """One file with its style inside, since the page's other files need the token too."""
    html = (STATIC / "sign-in.html").read_text("utf-8")
    style = html.partition("<style>")[2].partition("</style>")[0]
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; form-action 'self'; frame-ancestors 'none'"
    )
    headers = {"Content-Security-Policy": policy, "WWW-Authenticate": "Bearer"}
    return HTMLResponse(html.replace(" hidden>", ">") if refused else html, 401, headers)
