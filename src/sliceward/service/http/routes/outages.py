"""Outages of nodes and links."""

from fastapi import FastAPI, Request, Response

from sliceward.service.group_commit import GroupCommitQueue
from sliceward.service.http.bodies import (
    Cursor,
    PageSize,
    create_json_response,
    create_stored_response,
    read_body,
    split_page,
)
from sliceward.service.http.openapi import describe_body, describe_content, describe_responses
from sliceward.service.problems import ProblemType
from sliceward.service.request import OutageRequest
from sliceward.service.schemas import Outage, OutagePage
from sliceward.service.serialization import serialize_outage
from sliceward.service.storage.repository import OutageStatus
from sliceward.service.use_cases import outages

_OUTAGES = "/v1/outages"
_OUTAGE = "/v1/outages/{id:path}"


def add_routes(app: FastAPI, queue: GroupCommitQueue) -> None:
    responses = describe_responses(None, ProblemType.TOO_LARGE)
    responses[201] = {"description": "Recorded, as `active` or `planned`", **describe_content(Outage)}

    @app.post(_OUTAGES, status_code=201, openapi_extra=describe_body(OutageRequest), responses=responses)
    async def create_outage(request: Request) -> Response:
        """Take a node or a link out of service. A retry with the same body gets the first response."""
        body = OutageRequest.from_json(await read_body(request))
        record = await queue.submit_call(outages.create_outage, body)
        return create_stored_response(_OUTAGES, record.id, record.answer)

    @app.get(_OUTAGES, responses=describe_responses(OutagePage))
    async def list_outages(
        status: OutageStatus | None = None, after: Cursor = 0, limit: PageSize = 100
    ) -> Response:
        """List outages in order of arrival: by default, those that are planned or active."""
        page, cursor = split_page(
            await queue.submit_call(outages.list_outages, status, after, limit + 1), limit
        )
        return create_json_response(OutagePage(outages=list(map(serialize_outage, page)), next=cursor))

    @app.get(_OUTAGE, responses=describe_responses(Outage, ProblemType.NOT_FOUND))
    async def read_outage(id: str) -> Response:
        """Return an outage with its current status, and its effects so far."""
        return create_json_response(serialize_outage(await queue.submit_call(outages.get_outage, id)))

    @app.delete(_OUTAGE, status_code=204, responses=describe_responses(None, ProblemType.NOT_FOUND))
    async def end_outage(id: str) -> Response:
        """End an active outage, or cancel a planned one."""
        await queue.submit_call(outages.end_outage, id)
        return Response(status_code=204)
