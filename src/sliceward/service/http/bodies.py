"""What the routes share: reading a body, pagination, and responses."""

from collections.abc import Mapping
from typing import Annotated
from urllib.parse import quote

from fastapi import Query, Request, Response
from pydantic_core import to_json
from starlette.requests import ClientDisconnect

from sliceward.service import limits
from sliceward.service.problems import ProblemError, ProblemType

Cursor = Annotated[int, Query(ge=0, le=2**53)]
PageSize = Annotated[int, Query(ge=1, le=limits.MAX_PAGE_SIZE)]
_JSON = "application/json"


async def read_body(request: Request, max_bytes: int = limits.MAX_BODY_BYTES) -> bytearray:
    """Read the ASGI messages directly, which is faster than the asynchronous generator `request.stream`."""
    body, has_more = bytearray(), True
    while has_more:
        if (message := await request.receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
        if len(body) > max_bytes:
            raise ProblemError(ProblemType.TOO_LARGE, f"A body may have {max_bytes:,} bytes.")
    return body


def split_page[Record](records: dict[int, Record], limit: int) -> tuple[list[Record], int | None]:
    """Return the first `limit` of `records`, which are by number, and the next cursor if there are more."""
    return list(records.values())[:limit], list(records)[limit - 1] if len(records) > limit else None


def create_json_response(body: Mapping[str, object], status: int = 200) -> Response:
    return Response(to_json(body), status, media_type=_JSON)


def create_stored_response(collection: str, id: str, answer: str, status: int = 201) -> Response:
    """Return the first response to the call that created `id`, with its location."""
    return Response(answer, status, {"Location": f"{collection}/{quote(id, safe='')}"}, _JSON)
