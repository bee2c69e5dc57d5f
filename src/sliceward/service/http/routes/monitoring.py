"""The state, the trace and the metrics."""

from collections.abc import AsyncIterator
from typing import Literal

from fastapi import FastAPI, Response
from fastapi.responses import StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from sliceward.scenario import Scenario
from sliceward.service import limits
from sliceward.service.group_commit import GroupCommitQueue
from sliceward.service.http.bodies import create_json_response
from sliceward.service.http.export import TRACE_MEDIA_TYPES, format_trace
from sliceward.service.http.metrics import StateCollector
from sliceward.service.http.openapi import describe_responses, describe_text
from sliceward.service.schemas import State
from sliceward.service.use_cases.slices import list_slices
from sliceward.service.use_cases.state import get_state


def add_routes(app: FastAPI, queue: GroupCommitQueue, scenario: Scenario) -> None:
    @app.get("/v1/state", responses=describe_responses(State))
    async def read_state() -> Response:
        """Return the slice counts, the resource usage and the cumulative profit."""
        return create_json_response(await queue.submit_call(get_state))

    @app.get("/v1/trace", responses=describe_responses(describe_text(*TRACE_MEDIA_TYPES.values())))
    async def read_trace(format: Literal["csv", "jsonl"] = "csv") -> Response:
        """Return the decided requests as a trace, for `run` and `fit`."""
        last_number = await queue.submit_call(lambda context: context.repository.get_last_number())

        async def iterate_chunks() -> AsyncIterator[bytes]:
            for after in range(0, last_number or 1, limits.MAX_PAGE_SIZE):  # record numbers have no gaps
                limit = min(limits.MAX_PAGE_SIZE, last_number - after)
                records = await queue.submit_call(list_slices, None, after, limit)
                yield format_trace(scenario, records.values(), format, has_header=after == 0)

        return StreamingResponse(iterate_chunks(), media_type=TRACE_MEDIA_TYPES[format])

    @app.get("/metrics", responses=describe_responses(describe_text("text/plain")))
    async def read_metrics() -> Response:
        """Return the metrics in Prometheus's text format."""
        collector = StateCollector(await queue.submit_call(get_state))
        body = generate_latest(collector) + generate_latest(queue.registry)
        return Response(body, media_type=CONTENT_TYPE_LATEST)
