"""Slices, quotes and imports."""

from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from pydantic_core import from_json

from sliceward.service import limits
from sliceward.service.group_commit import GroupCommitQueue
from sliceward.service.http.bodies import (
    Cursor,
    PageSize,
    create_json_response,
    create_stored_response,
    read_body,
    split_page,
)
from sliceward.service.http.errors import create_problem_response
from sliceward.service.http.openapi import describe_body, describe_content, describe_responses
from sliceward.service.problems import ProblemType
from sliceward.service.request import ImportRequest, SliceChange, SliceRequest, Terms
from sliceward.service.schemas import ImportResult, Page, Quote, Slice
from sliceward.service.serialization import serialize_rejection, serialize_slice
from sliceward.service.storage.repository import SliceRecord, Status
from sliceward.service.use_cases import changes, imports, quotes, slices

_SLICES = "/v1/slices"
_SLICE = "/v1/slices/{id:path}"
_DECISION_PROBLEMS = (ProblemType.REJECTED, ProblemType.TOO_LARGE)


def add_routes(app: FastAPI, queue: GroupCommitQueue) -> None:
    responses = describe_responses(None, *_DECISION_PROBLEMS, ProblemType.QUEUE_FULL)
    responses[201] = {"description": "Admitted, as `active` or `reserved`", **describe_content(Slice)}
    responses[202] = {"description": "To be decided when its window ends", **describe_content(Slice)}

    @app.post(_SLICES, status_code=201, openapi_extra=describe_body(SliceRequest), responses=responses)
    async def request_slice(request: Request) -> Response:
        """Request a slice, for now or for a future `start`. A retry with the same body gets the first response."""
        record: SliceRecord = await queue.submit_operation(SliceRequest.from_json(await read_body(request)))
        body: Slice = from_json(record.answer)
        if body["status"] == "rejected":
            return create_problem_response(serialize_rejection(body))
        status = 202 if body["status"] == "pending" else 201
        return create_stored_response(_SLICES, record.id, record.answer, status)

    @app.get(_SLICES, responses=describe_responses(Page))
    async def list_slices(
        status: Status | None = None,
        tenant: Annotated[str | None, Query(min_length=1, max_length=limits.MAX_NAME_LENGTH)] = None,
        after: Cursor = 0,
        limit: PageSize = 100,
    ) -> Response:
        """List slices in order of arrival."""
        records = await queue.submit_call(slices.list_slices, status, after, limit + 1, tenant)
        page, cursor = split_page(records, limit)
        return create_json_response(Page(slices=list(map(serialize_slice, page)), next=cursor))

    @app.get(_SLICE, responses=describe_responses(Slice, ProblemType.NOT_FOUND))
    async def read_slice(id: str) -> Response:
        """Return a slice with its current status."""
        return create_json_response(serialize_slice(await queue.submit_call(slices.get_slice, id)))

    responses = describe_responses(
        Slice, ProblemType.NOT_FOUND, *_DECISION_PROBLEMS, ProblemType.NOT_CHANGEABLE
    )

    @app.patch(_SLICE, openapi_extra=describe_body(SliceChange), responses=responses)
    async def change_slice(id: str, request: Request) -> Response:
        """Extend, shorten or resize an active or reserved slice in place. A refusal leaves it unchanged."""
        change = SliceChange.from_json(await read_body(request))
        return create_json_response(
            serialize_slice(await queue.submit_call(changes.change_slice, id, change))
        )

    @app.delete(_SLICE, status_code=204, responses=describe_responses(None, ProblemType.NOT_FOUND))
    async def end_slice(id: str) -> Response:
        """End an active slice, cancel a reservation, or withdraw a pending request. Any other is unchanged."""
        await queue.submit_call(slices.end_slice, id)
        return Response(status_code=204)

    responses = describe_responses(Quote, ProblemType.TOO_LARGE)

    @app.post("/v1/quotes", openapi_extra=describe_body(Terms), responses=responses)
    async def request_quote(request: Request) -> Response:
        """Return the decision that a request would get now. Changes nothing."""
        terms = Terms.from_json(await read_body(request))
        return create_json_response(await queue.submit_call(quotes.compute_quote, terms))

    responses = describe_responses(None, *_DECISION_PROBLEMS)
    responses[201] = {"description": "All are recorded", **describe_content(ImportResult)}

    @app.post("/v1/imports", status_code=201, openapi_extra=describe_body(ImportRequest), responses=responses)
    async def import_slices(request: Request) -> Response:
        """Record slices that already run, all or none, without asking the policy. Safe to retry."""
        body = ImportRequest.from_json(await read_body(request, limits.MAX_IMPORT_BYTES))
        records = await queue.submit_call(imports.import_slices, body)
        return create_json_response(ImportResult(slices=[from_json(item.answer) for item in records]), 201)
