"""The policy file: a NumPy archive of a policy's arrays and a JSON header. Reading it runs no code."""

import json
import math
import zipfile
import zlib
from pathlib import Path
from typing import Any, Self

import numpy as np

from sliceward.engine.actions import ActionSpec
from sliceward.errors import InputError
from sliceward.policies.base import Policy
from sliceward.policies.dispatch import POLICY_TYPES
from sliceward.policies.migrations import migrate_prices
from sliceward.policies.relocation import list_links
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.scenario import Scenario
from sliceward.scenario.schema import Effort, PlacerName, TimeUnit
from sliceward.scenario.spec import Amount, Count, Spec

FORMAT = 2
_MAX_UNPACKED_BYTES = 4 * 2**30
_TYPES_BY_KIND = {policy_type.kind: policy_type for policy_type in POLICY_TYPES}
_ARCHIVE_ERRORS = (OSError, EOFError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


class TrainedFor(Spec):
    """The properties of the training scenario that a policy's arrays depend on."""

    scenario: str
    classes: tuple[str, ...]
    resources: tuple[str, ...]
    tiers: tuple[str, ...]
    time_unit: TimeUnit
    window: Amount
    duration_known: bool
    capacity: tuple[float, ...]  # by tier and resource
    quotas: dict[str, Amount] = {}
    periodic: bool = False
    nodes: tuple[str, ...] = ()  # this and the next only for prices per node and link
    links: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_scenario(cls, scenario: Scenario) -> Self:
        return cls(
            scenario=scenario.name,
            classes=tuple(scenario.classes),
            resources=scenario.network.resources,
            tiers=scenario.network.tiers,
            time_unit=scenario.spec.time_unit,
            window=scenario.admission.window,
            duration_known=scenario.admission.duration_known,
            capacity=tuple(scenario.network.tier_capacity.ravel().tolist()),
            quotas={name: c.max_active for name, c in scenario.classes.items() if c.max_active is not None},
            periodic=bool(scenario.period),
        )


class PolicyHeader(Spec):
    format: Count
    kind: str
    placement: PlacerName
    effort: Effort
    trained_for: TrainedFor
    numbers: dict[str, Count | Amount]


def save_policy(path: Path, policy: Policy, scenario: Scenario) -> None:
    """Write `policy`, which was trained for `scenario` and `can_be_saved`."""
    spec = policy.action_spec
    assert isinstance(spec.placement, str)
    values = {key: getattr(policy, name) for key, (name, _) in policy.list_stored_fields().items()}
    header = PolicyHeader(
        format=FORMAT,
        kind=policy.kind,
        placement=spec.placement,
        effort=spec.effort,
        trained_for=_describe_training(policy, scenario),
        numbers={key: value for key, value in values.items() if isinstance(value, int | float)},
    )
    values["weights"] = spec.weights
    arrays: dict[str, Any] = {key: value for key, value in values.items() if isinstance(value, np.ndarray)}
    with path.open("wb") as file:
        np.savez_compressed(file, header=header.model_dump_json(), **arrays)


def _describe_training(policy: Policy, scenario: Scenario) -> TrainedFor:
    """A resized policy's arrays still refer to its original limits, so those are saved with it."""
    trained_for = TrainedFor.from_scenario(scenario)
    if isinstance(policy, ShadowPricePolicy) and policy.first_resource_row:
        return trained_for.model_copy(
            update={"nodes": scenario.network.nodes, "links": list_links(scenario.network)}
        )
    if not (resizing := getattr(policy, "resizing", None)):
        return trained_for
    by_class = zip(scenario.classes, resizing.quota.tolist(), strict=True)
    quotas = {name: quota for name, quota in by_class if math.isfinite(quota)}
    return trained_for.model_copy(
        update={"capacity": tuple(resizing.capacity.ravel().tolist()), "quotas": quotas}
    )


def read_policy(path: Path) -> tuple[Policy, TrainedFor]:
    """Return a file's policy and what it was trained for, or raise an InputError that names `path`."""
    try:
        return _parse_archive(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except FileNotFoundError:
        raise InputError(
            f"{path}: no such file; `run` saves policies in its output's policies directory"
        ) from None
    except (*_ARCHIVE_ERRORS, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: is not a saved policy, or is damaged ({error})") from None


def _parse_archive(path: Path) -> tuple[Policy, TrainedFor]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise InputError(f"unpacks to more than the limit of {_MAX_UNPACKED_BYTES // 2**30} GB")
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    document = json.loads(arrays.pop("header").item())
    if document["format"] not in range(1, FORMAT + 1):
        raise InputError(
            f"is of format {document['format']}, and this release reads up to {FORMAT}; upgrade sliceward"
        )
    header, weights = PolicyHeader.parse_table(document), arrays.pop("weights", None)
    policy_type, values = _TYPES_BY_KIND[header.kind], dict[str, Any]()
    stored, trained_for = dict(**header.numbers, **arrays), header.trained_for
    if policy_type is ShadowPricePolicy and header.format == 1:
        stored = migrate_prices(stored, len(trained_for.capacity) + 1, len(trained_for.classes))
    for key, value in stored.items():
        name, field_type = policy_type.list_stored_fields()[key]
        if type(value) is not (field_type if field_type in (int, float) else np.ndarray):
            raise TypeError(f"`{key}` is of type {type(value).__name__}")
        values[name] = value
    spec = ActionSpec(header.placement, header.effort, None if weights is None else weights.astype(float))
    return policy_type(spec, **values), trained_for
