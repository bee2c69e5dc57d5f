"""The ASGI application."""

from importlib.metadata import version

from fastapi import FastAPI, Response

from sliceward.service.admission_service import AdmissionService
from sliceward.service.clock import SECOND
from sliceward.service.group_commit import GroupCommitQueue
from sliceward.service.http import openapi
from sliceward.service.http.auth import BearerAuthMiddleware
from sliceward.service.http.bodies import create_json_response
from sliceward.service.http.errors import HANDLED_ERRORS, handle_error
from sliceward.service.http.openapi import describe_content
from sliceward.service.http.routes import monitoring, outages, slices
from sliceward.service.http.routing import StrictQueryRoute
from sliceward.service.schemas import Health
from sliceward.service.timekeeping import describe_skew


def create_app(service: AdmissionService, token: str) -> FastAPI:
    """Return the ASGI application for `service`, which requires the bearer `token` outside PUBLIC_PATHS."""
    queue = GroupCommitQueue(service)
    app = FastAPI(
        title="sliceward",
        summary="Admission control for network slices.",
        version=version("sliceward"),
        docs_url=None,  # these pages would expose the token to scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        default_response_class=Response,
        generate_unique_id_function=lambda route: route.name,
        lifespan=lambda _: queue.run_worker(),
        exception_handlers=dict.fromkeys(HANDLED_ERRORS, handle_error),
    )

    @app.get("/healthz", name="health", responses={200: describe_content(Health)})
    async def read_health() -> Response:
        """Liveness. A persistent clock skew is `degraded` with status 200, as a restart would not correct it."""
        body = Health(status="ok")
        if skew := service.clock.state.skew:
            body = Health(status="degraded", detail=describe_skew(skew), clock_skew_seconds=skew / SECOND)
        return create_json_response(body)

    app.router.route_class = StrictQueryRoute  # for the routes below; probes may add any query
    slices.add_routes(app, queue)
    outages.add_routes(app, queue)
    monitoring.add_routes(app, queue, service.scenario)
    app.add_middleware(BearerAuthMiddleware, token=token)
    openapi.complete_document(app, service.scenario)
    return app
