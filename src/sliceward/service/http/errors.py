"""Client errors as RFC 9457 responses."""

from collections.abc import Mapping

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Match

from sliceward.errors import InputError
from sliceward.service.problems import ProblemError, ProblemType
from sliceward.service.schemas import Problem

PROBLEM_MEDIA_TYPE = "application/problem+json"
HANDLED_ERRORS = (ProblemError, InputError, RequestValidationError, HTTPException, ClientDisconnect)


def create_problem_response(body: Problem, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(body), body["status"], headers, PROBLEM_MEDIA_TYPE)


async def handle_error(request: Request, error: Exception) -> Response:
    match error:
        case ProblemError():
            return create_problem_response(error.body, error.headers)
        case HTTPException(status_code=405):
            routes = (route for route in request.app.routes if route.matches(request.scope)[0] != Match.NONE)
            methods = ", ".join(sorted(method for route in routes for method in route.methods))
            body = ProblemType.METHOD_NOT_ALLOWED.build_body(f"Use {methods}.")
            return create_problem_response(body, {"Allow": methods})
        case HTTPException():
            return create_problem_response(ProblemType.NOT_FOUND.build_body("/openapi.json lists the paths."))
        case RequestValidationError():
            first_error = error.errors()[0]
            detail = f"{first_error['loc'][-1]}: {first_error['msg'].removeprefix('Input ')}"
            return create_problem_response(ProblemType.INVALID.build_body(detail))
    return create_problem_response(ProblemType.INVALID.build_body(str(error)))
