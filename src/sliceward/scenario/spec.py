"""The base model of a scenario file's tables: strict keys, strict numeric types and readable errors."""

from collections.abc import Sized
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import ErrorDetails, ValidationError

from sliceward.errors import InputError, suggest_name
from sliceward.scenario import limits


def _check_min_magnitude(number: float) -> float:
    if 0 < number < 1 / limits.MAX_NUMBER:
        raise ValueError(f"{number:g} is below the limit of {1 / limits.MAX_NUMBER:g}; use another unit")
    return number


Number = Annotated[float, Field(strict=True, allow_inf_nan=False, le=limits.MAX_NUMBER)]
Amount = Annotated[Number, Field(ge=0), AfterValidator(_check_min_magnitude)]
Positive = Annotated[Number, Field(gt=0), AfterValidator(_check_min_magnitude)]
Proportion = Annotated[Number, Field(ge=0, le=1)]
Count = Annotated[int, Field(strict=True, ge=0, le=int(limits.MAX_NUMBER))]
# Node ids and function names are strings. An integer, as in `nodes = [0, 3]`, is converted.
Name = Annotated[str, BeforeValidator(lambda name: str(name) if type(name) is int else name)]


class Spec(BaseModel):
    """An immutable, validated table."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict):
            for key in table:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}; {suggest_name(str(key), cls.model_fields)}")
        return table

    @classmethod
    def parse_table(cls, table: Any, *prefix: str) -> Self:
        """Validate `table`, or raise an InputError that names the first invalid key, preceded by `prefix`."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            raise InputError(_describe_error(error.errors()[0], prefix)) from None


def _describe_error(error: ErrorDetails, prefix: tuple[str, ...]) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in (*prefix, *error["loc"]))
    key = "".join(parts).removeprefix(".")
    match error["type"]:
        case "value_error":
            message = str(error["ctx"]["error"])
        case "missing":
            message = "is required"
        case "too_long":
            # Pydantic stops counting a table at the limit, and then reports no `actual_length`.
            entry_count = f"{len(error['input']):,}" if isinstance(error["input"], Sized) else "too many"
            message = f"has {entry_count} entries; the limit is {error['ctx']['max_length']:,}"
        case "too_short":
            message = "must not be empty"
        case "model_type" | "dict_type":
            message = f"should be a table, not {error['input']!r:.60}"
        case "tuple_type":
            message = f"should be a list, not {error['input']!r:.60}"
        case _:
            message = f"{error['msg'].removeprefix('Input ')}, not {error['input']!r:.60}"
    return f"{key}: {message}" if key else message
