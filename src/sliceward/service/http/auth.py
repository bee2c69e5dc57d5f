"""Bearer authentication: loading the token, and the middleware that checks it."""

import os
import re
import secrets
import tempfile
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from sliceward.errors import InputError
from sliceward.service.http.errors import create_problem_response
from sliceward.service.problems import ProblemType

TOKEN_VARIABLE = "SLICEWARD_TOKEN"
PUBLIC_PATHS = ("/healthz", "/openapi.json")
_CHALLENGE = 'Bearer realm="sliceward"'


def load_token(path: Path) -> tuple[str, str]:
    """Return the token and its source: TOKEN_VARIABLE if set, else the file `path`, which is created if missing."""
    if TOKEN_VARIABLE in os.environ:
        return _validate_token(os.environ[TOKEN_VARIABLE], TOKEN_VARIABLE), TOKEN_VARIABLE
    try:
        if not path.exists():
            _write_token_file(path, secrets.token_urlsafe(32))
        if os.name == "posix" and path.stat().st_mode & 0o077:
            raise InputError(f"{path}: is readable by others; `chmod 600` it, or delete it for a new token")
        return _validate_token(path.read_text("ascii", "replace"), str(path)), str(path)
    except OSError as error:
        raise InputError(f"{path}: cannot store the token ({error.strerror}); set {TOKEN_VARIABLE}") from None


def _write_token_file(path: Path, token: str) -> None:
    """Write atomically, through a temporary file, which is readable by its owner only."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        print(token, file=file, flush=True)
        os.fsync(file.fileno())
    Path(file.name).replace(path)


def _validate_token(token: str, source: str) -> str:
    if not re.fullmatch(r"[!-~]+", token.strip()):
        raise InputError(f"{source}: a token must be one word of printable ASCII")
    return token.strip()


class BearerAuthMiddleware:
    """Runs before the router, so a new path requires the token unless it is in PUBLIC_PATHS."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] in PUBLIC_PATHS:
            return await self._app(scope, receive, send)
        scheme, _, token = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":  # RFC 6750, section 3.1: no error code without bearer credentials
            detail, challenge = "Send the header `Authorization: Bearer TOKEN`.", _CHALLENGE
        elif not secrets.compare_digest(token.strip(), self._token):
            detail = "The bearer token is not this service's token."
            challenge = f'{_CHALLENGE}, error="invalid_token", error_description="{detail}"'
        else:
            return await self._app(scope, receive, send)
        body = ProblemType.UNAUTHORIZED.build_body(detail)
        await create_problem_response(body, {"WWW-Authenticate": challenge})(scope, receive, send)
