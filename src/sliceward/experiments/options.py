"""The options of a run or a sweep."""

from typing import Annotated

from pydantic import Field

from sliceward.scenario.spec import Count, Spec


class RunOptions(Spec):
    """The arguments of `run` that affect its results, besides scenario and policies. None selects the default."""

    seed: Count = 0
    replications: Annotated[Count, Field(ge=1, le=100_000)] | None = None
    requests: Annotated[Count, Field(ge=1)] | None = None
    train_steps: Count | None = None
    online: bool = False
