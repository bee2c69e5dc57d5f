"""The route class of every call that needs the token."""

import inspect
from collections.abc import Callable, Coroutine
from typing import Any, override

from fastapi import Request, Response
from fastapi.routing import APIRoute

from sliceward.errors import InputError, suggest_name


class StrictQueryRoute(APIRoute):
    """Rejects what FastAPI would ignore: a query parameter that the route does not declare, or a repeated one.

    FastAPI's dependency solver takes about 15% of a request's time even with nothing to solve. So this check is
    not a dependency, and an endpoint with no dependency and no parameter but `request` is called directly.
    """

    @override
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        # A later call is for `include_router`, whose dependencies `self.dependant` does not list.
        has_dependencies = self.dependant.dependencies or hasattr(self, "app")
        has_parameters = list(inspect.signature(self.endpoint).parameters) != ["request"]
        needs_solver = has_dependencies or has_parameters or not inspect.iscoroutinefunction(self.endpoint)
        handler = super().get_route_handler() if needs_solver else self.endpoint
        declared = [parameter.alias for parameter in self.dependant.query_params]

        async def handle_request(request: Request) -> Response:
            for name in request.query_params if request.scope["query_string"] else ():
                if name not in declared:
                    hint = suggest_name(name[:60], declared) if declared else "this call takes none"
                    raise InputError(f"unknown query parameter {name[:60]!r}; {hint}")
                if len(request.query_params.getlist(name)) > 1:
                    raise InputError(f"{name}: is repeated in the query; give one value")
            return await handler(request)

        return handle_request
