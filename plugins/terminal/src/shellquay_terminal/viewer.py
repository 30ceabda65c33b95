"""The web interface of a shared terminal: the page, sign-in, the live view and keyboard input.

A signed-in page keeps a token and sends it in a header. Cookies aren't used, because a browser would also send them
to every other port on the same host.
"""

import asyncio
import json
import math
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from importlib.resources import files
from typing import Any, TypeVar

import anyio
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from shellquay import QuayError
from shellquay_terminal.frames import MAX_VIEWERS, FrameRenderer
from shellquay_terminal.keys import key_bytes, key_name, paste_bytes
from shellquay_terminal.password import LoginThrottle, Password
from shellquay_terminal.terminal import WRITE_TIMEOUT_SEC, Terminal

MAX_BODY_BYTES = 256 * 1024
TOKEN_HEADER = "x-shellquay-viewer"
_MAX_TOKENS = 256
_POLL_SEC = 0.25
# Send an empty frame after this many idle checks, because proxies close idle connections.
_KEEP_ALIVE_CHECKS = 60
_FILES = {
    "/": ("index.html", "text/html"),
    "/view.js": ("view.js", "text/javascript"),
    "/view.css": ("view.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Accel-Buffering": "no",
}

ModelT = TypeVar("ModelT", bound=BaseModel)


class _LoginRequest(BaseModel):
    password: str


class _Keystroke(BaseModel):
    text: str = ""
    key: str = ""
    paste: str = ""


class _InputRequest(BaseModel):
    strokes: list[_Keystroke]


class ViewerApp:
    """An ASGI application that serves one shared terminal to browsers."""

    def __init__(
        self, terminal: Terminal, frames: FrameRenderer, password: Password, on_sign_in: Callable[[], Awaitable[None]]
    ) -> None:
        self._terminal = terminal
        self._frames = frames
        self._password = password
        self._on_sign_in = on_sign_in
        self._hash = ""
        self._tokens: dict[str, None] = {}
        self._throttle = LoginThrottle()
        self._viewers = 0
        self._routes = {
            ("POST", "/login"): self._login,
            ("GET", "/view"): self._view,
            ("POST", "/input"): self._input,
            **{("GET", path): self._file for path in _FILES},
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            if (route := self._routes.get((request.method, scope["path"]))) is None:
                raise HTTPException(404, "There is no such page.")
            response = await route(request)
        except HTTPException as error:
            response = JSONResponse({"message": error.detail}, error.status_code, error.headers)
        except QuayError as error:
            response = JSONResponse(error.as_result(), 400 if error.code == "invalid_arguments" else 403)
        except ClientDisconnect:
            return
        response.headers.update(_HEADERS)
        viewing = isinstance(response, StreamingResponse)
        self._viewers += viewing
        try:
            await response(scope, receive, send)
        finally:
            self._viewers -= viewing

    async def _file(self, request: Request) -> Response:
        name, kind = _FILES[request.scope["path"]]
        return Response(files(__package__).joinpath("page", name).read_bytes(), media_type=kind)

    async def _login(self, request: Request) -> Response:
        attempt = await _body(request, _LoginRequest)
        self._check_password_change()
        if delay := math.ceil(self._throttle.delay()):
            message = f"Too many wrong passwords. Try again in {delay} s."
            raise HTTPException(429, message, {"Retry-After": str(delay)})
        if not self._password.matches(attempt.password):
            self._throttle.failed()
            raise HTTPException(401, "That is not the password.")
        self._throttle = LoginThrottle()
        if len(self._tokens) >= _MAX_TOKENS:
            del self._tokens[next(iter(self._tokens))]
        token = secrets.token_urlsafe(32)
        self._tokens[token] = None
        await self._on_sign_in()
        return JSONResponse({"token": token})

    async def _view(self, request: Request) -> Response:
        self._require_sign_in(request)
        if self._viewers >= MAX_VIEWERS:
            raise HTTPException(429, f"{MAX_VIEWERS} pages are already watching.")
        return StreamingResponse(self._stream(request), media_type="application/x-ndjson")

    async def _stream(self, request: Request) -> AsyncIterator[str]:
        shown: dict[Any, Any] = {}
        quiet = 0
        while self._signed_in(request):
            changes, running = self._terminal.changes, self._terminal.running
            frame = self._frames.diff(shown)
            quiet = 0 if frame else quiet + 1
            if quiet % _KEEP_ALIVE_CHECKS == 0:
                yield json.dumps(frame, separators=(",", ":")) + "\n"
            if not running:
                return
            await self._terminal.changed(changes, _POLL_SEC)
            await asyncio.sleep(self._frames.next_frame_delay())

    async def _input(self, request: Request) -> Response:
        self._require_sign_in(request)
        typing = await _body(request, _InputRequest)
        self._require_sign_in(request)
        self._terminal.check_remote_input()
        with anyio.move_on_after(WRITE_TIMEOUT_SEC):
            await self._terminal.type_as_person(b"".join(map(self._bytes, typing.strokes)))
            return Response(status_code=204)
        raise HTTPException(503, "The program is not reading its input, so some of it was dropped.")

    def _bytes(self, stroke: _Keystroke) -> bytes:
        if stroke.key:
            return key_bytes(key_name(stroke.key), self._terminal.emulator)
        return paste_bytes(stroke.paste, self._terminal.emulator) if stroke.paste else stroke.text.encode()

    def _require_sign_in(self, request: Request) -> None:
        if not self._signed_in(request):
            raise HTTPException(401, "Enter the terminal's current password.")

    def _signed_in(self, request: Request) -> bool:
        self._check_password_change()
        return request.headers.get(TOKEN_HEADER) in self._tokens

    def _check_password_change(self) -> None:
        """Sign out all viewers if the password has been replaced."""
        if (current := self._password.current()) != self._hash:
            self._hash, self._tokens, self._throttle = current, {}, LoginThrottle()


async def _body(request: Request, model: type[ModelT]) -> ModelT:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"That is over {MAX_BODY_BYTES // 1024} KiB. Nothing was typed.")
    try:
        return model.model_validate_json(body)
    except ValidationError:
        raise HTTPException(400, "The request is not the JSON that this page sends.") from None
