"""The OpenAPI document: the schemas of the routes, with the scenario's classes and resources in the requests."""

from typing import Any

from fastapi import FastAPI
from pydantic import TypeAdapter

from sliceward.scenario import Scenario
from sliceward.scenario.limits import MAX_NUMBER
from sliceward.service.http.auth import PUBLIC_PATHS
from sliceward.service.http.errors import PROBLEM_MEDIA_TYPE
from sliceward.service.problems import ProblemType
from sliceward.service.request import (
    ImportRequest,
    OutageRequest,
    SliceChange,
    SliceRequest,
    Terms,
    get_max_duration,
    list_overridable_resources,
)
from sliceward.service.schemas import (
    Health,
    ImportResult,
    Outage,
    OutagePage,
    Page,
    Problem,
    Quote,
    Rejection,
    Slice,
    State,
)

type Schema = dict[str, Any]
_REFERENCE = "#/components/schemas/{model}"
_AMOUNT = {"type": ["number", "null"], "minimum": 0, "maximum": MAX_NUMBER}
_REQUEST_MODELS = (SliceRequest, Terms, SliceChange, ImportRequest, OutageRequest)
_MODELS = (
    *_REQUEST_MODELS,
    Slice,
    Page,
    Quote,
    ImportResult,
    Outage,
    OutagePage,
    State,
    Health,
    Problem,
    Rejection,
)
_START = {"type": "string", "format": "date-time", "description": "When it began to run."}
_NODES = {"type": "object", "additionalProperties": {"type": "string"}, "description": "By function name."}


def describe_content(*models: type, media_type: str = "application/json") -> Schema:
    references = [{"$ref": _REFERENCE.format(model=model.__name__)} for model in models]
    return {"content": {media_type: {"schema": references[0] if len(models) == 1 else {"anyOf": references}}}}


def describe_body(model: type) -> Schema:
    return {"requestBody": {"required": True, **describe_content(model)}}


def describe_text(*media_types: str) -> Schema:
    return {"content": {media_type: {"schema": {"type": "string"}} for media_type in media_types}}


def describe_responses(success: type | Schema | None, *problems: ProblemType) -> dict[int | str, Schema]:
    """Return the 200 response with the body `success`, if any, `problems`, and the problems of every call."""
    responses: dict[int | str, Schema] = {}
    if success:
        responses[200] = success if isinstance(success, dict) else describe_content(success)
    problems = (ProblemType.UNAUTHORIZED, *problems, ProblemType.INVALID, ProblemType.LEDGER_FAILED)
    for status in dict.fromkeys(problem.status for problem in problems):
        group = [problem for problem in problems if problem.status == status]
        bodies = (Rejection if problem is ProblemType.REJECTED else Problem for problem in group)
        content = describe_content(*bodies, media_type=PROBLEM_MEDIA_TYPE)
        responses[status] = {"description": ". ".join(problem.title for problem in group), **content}
    return responses


def complete_document(app: FastAPI, scenario: Scenario) -> None:
    """Add the schemas and the security requirements to the document that FastAPI generates and caches."""
    _, definitions = TypeAdapter.json_schemas(
        [(model, "validation", TypeAdapter(model)) for model in _MODELS], ref_template=_REFERENCE
    )
    document, schemas = app.openapi(), definitions["$defs"]
    for model in (SliceRequest, Terms):
        _specialize_request_schema(schemas[model.__name__], scenario)
    imported = schemas[SliceRequest.__name__]
    schemas[ImportRequest.__name__]["properties"]["slices"]["items"] = imported | {
        "title": "ImportedSlice",
        "properties": imported["properties"] | {"start": _START, "nodes": _NODES},
        "required": [*imported["required"], "start"],
    }
    security_schemes = {"token": {"type": "http", "scheme": "bearer"}}
    document["components"] = {"schemas": schemas, "securitySchemes": security_schemes}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in PUBLIC_PATHS else [{"token": []}]


def _specialize_request_schema(schema: Schema, scenario: Scenario) -> None:
    properties = schema["properties"]
    properties["class"]["enum"] = list(scenario.classes)
    for name in list_overridable_resources(scenario):
        properties[name] = _AMOUNT | {"description": "Overrides the class's demand."}
    properties["duration"]["anyOf"][0]["maximum"] = get_max_duration(scenario)
    if scenario.admission.duration_known:
        schema["anyOf"] = [{"required": ["duration"]}, {"required": ["end"]}]
    schema["additionalProperties"] = False
