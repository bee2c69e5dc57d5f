"""The ways in which a call can fail, as RFC 9457 problem types."""

from collections.abc import Mapping
from enum import Enum

from sliceward.service import limits
from sliceward.service.schemas import Problem, Rejection


class ProblemType(Enum):
    """Each value is the HTTP status and the title. The member's name determines the public `type` URN."""

    UNAUTHORIZED = 401, "A valid bearer token is needed"
    NOT_FOUND = 404, "There is no such thing"
    METHOD_NOT_ALLOWED = 405, "The path does not take this method"
    REJECTED = 409, "The slice was not admitted"
    NOT_CHANGEABLE = 409, "The slice is neither active nor reserved"
    TOO_LARGE = 413, "The body is too large"
    INVALID = 422, "The request is invalid"
    ID_TAKEN = 422, "The id belongs to another request"
    QUEUE_FULL = 429, "Too many requests are pending"
    INTERNAL = 500, "The service failed"
    LEDGER_FAILED = 503, "The ledger cannot be written"

    def __init__(self, status: int, title: str) -> None:
        self.status, self.title = status, title
        self.urn = f"urn:sliceward:{self.name.lower().replace('_', '-')}"

    def build_body(self, detail: str) -> Problem:
        return {"type": self.urn, "title": self.title, "status": self.status, "detail": detail}


class ProblemError(Exception):
    def __init__(self, problem: ProblemType, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.body, self.headers = problem.build_body(detail), headers


class RejectionError(ProblemError):
    """A refused change or import. Unlike a rejected request, it is not stored."""

    def __init__(self, body: Rejection) -> None:
        super().__init__(ProblemType.REJECTED, body["detail"])
        self.body = body


def create_not_found_error(kind: str, id: str) -> ProblemError:
    return ProblemError(ProblemType.NOT_FOUND, f"No {kind} has the id {id[: limits.MAX_NAME_LENGTH]!r}.")


def create_id_taken_error(id: str) -> ProblemError:
    return ProblemError(ProblemType.ID_TAKEN, f"The id {id!r} came with another body before; use a new id.")
