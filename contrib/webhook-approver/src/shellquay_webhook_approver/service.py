"""Sends signed requests to the approval service, and verifies its signed answers."""

import hmac
import json
import secrets
import time
from typing import Any

from shellquay_webhook_approver.settings import is_loopback

SIGNATURE_HEADER = "X-Shellquay-Signature"
MAX_ANSWER_BYTES = 64 * 1024
CONNECT_TIMEOUT_SEC = 10


class ServiceError(Exception):
    """A failure whose message completes the sentence "the service ...". It omits the URL, which may be secret."""


class Service:
    def __init__(self, url: str, secret: bytes) -> None:
        self._url = url
        self._secret = secret

    async def exchange(self, message: dict[str, Any]) -> dict[str, Any]:
        """Post a message and return the answer, after verifying its signature and that its nonce matches this
        request.
        """
        nonce = secrets.token_hex(16)
        body = json.dumps({"version": 1, "nonce": nonce, "sent_at": int(time.time()), **message}).encode()
        signature, content = await self._post(body)
        if not hmac.compare_digest(signature.encode(), self._sign(b"answer", content).encode()):
            raise ServiceError("answered without a valid signature")
        try:
            answer = json.loads(content)
        except (ValueError, RecursionError) as error:
            raise ServiceError("did not answer in JSON") from error
        if not isinstance(answer, dict) or answer.get("nonce") != nonce:
            raise ServiceError("answered without this request's nonce")
        return answer

    def _sign(self, direction: bytes, body: bytes) -> str:
        """Sign a body. Including the direction prevents a reflected request from being accepted as an answer."""
        return "sha256=" + hmac.digest(self._secret, direction + b"." + body, "sha256").hex()

    async def _post(self, body: bytes) -> tuple[str, bytes]:
        import httpx2

        headers = {
            SIGNATURE_HEADER: self._sign(b"request", body),
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
        }
        timeout = httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SEC)
        content = b""
        try:
            async with (
                httpx2.AsyncClient(timeout=timeout, trust_env=not is_loopback(self._url)) as client,
                client.stream("POST", self._url, content=body, headers=headers) as response,
            ):
                if response.status_code != 200:
                    raise ServiceError(f"answered with status {response.status_code}")
                async for chunk in response.aiter_raw():
                    content += chunk
                    if len(content) > MAX_ANSWER_BYTES:
                        raise ServiceError(f"answered with more than {MAX_ANSWER_BYTES // 1024} KiB")
                return response.headers.get(SIGNATURE_HEADER, ""), content
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ServiceError(f"could not be reached ({type(error).__name__})") from error
