"""Resolves the names, files and objects that a user passes as policies to configured algorithms."""

import re
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path

from sliceward.algorithms.base import Algorithm
from sliceward.algorithms.baselines import AlwaysAdmit, Fixed, Greedy, NodeRanking, Optimal, Priority
from sliceward.algorithms.dqn.settings import DoubleDqn, Dqn, Dueling
from sliceward.algorithms.planning.adaptive import Adaptive
from sliceward.algorithms.planning.planner import Planner
from sliceward.algorithms.saved import load_policy
from sliceward.algorithms.tabular.settings import DoubleQ, QLearning, RmsDoubleQ
from sliceward.engine.workload.streams import estimate_request_budget
from sliceward.errors import InputError, suggest_name
from sliceward.scenario import Scenario
from sliceward.solvers.mdp import MAX_FAST_MDP_SIZE, find_inexact_reason
from sliceward.text import sanitize_file_name

ALGORITHMS: dict[str, type[Algorithm]] = {
    "greedy": Greedy,
    "priority": Priority,
    "aar": AlwaysAdmit,
    "nr": NodeRanking,
    "fixed": Fixed,
    "optimal": Optimal,
    "q-learning": QLearning,
    "double-q": DoubleQ,
    "rms-double-q": RmsDoubleQ,
    "dqn": Dqn,
    "double-dqn": DoubleDqn,
    "dueling": Dueling,
    "planner": Planner,
    "adaptive": Adaptive,
}
_NAME_PATTERN = re.compile(r"\w[\w.+-]{0,99}")

type AlgorithmLike = str | PathLike[str] | Algorithm | AlgorithmFactory
type AlgorithmResolver = Callable[[AlgorithmLike], tuple[str, Algorithm]]


class AlgorithmFactory:
    def build_algorithm(self, scenario: Scenario, resolve: AlgorithmResolver, /) -> tuple[str, Algorithm]:
        """Return a name and an algorithm for `scenario`. `resolve` does the same for an algorithm that it wraps."""
        raise NotImplementedError


def list_default_algorithms(scenario: Scenario) -> list[str]:
    """Return the built-in algorithms that are applicable, fast and distinct on `scenario`, then its variants."""
    names = ["greedy"]
    if not scenario.trace or scenario.trace.training_count:
        names += ["planner"]
    if scenario.admission.window and len({spec.priority for spec in scenario.classes.values()}) > 1:
        names += ["priority"]
    if not scenario.network.is_pool:
        names += ["aar", "nr"]
    if not find_inexact_reason(scenario, MAX_FAST_MDP_SIZE):
        names += ["optimal"]
    # Q-learning needs millions of requests: more than a trace has, or than a large network places in seconds.
    if not scenario.trace and estimate_request_budget(scenario, QLearning.max_default_seconds) > 1_000_000:
        names += ["q-learning"]
    return names + [name for name in scenario.spec.policies if name not in ALGORITHMS]


def build_configured_algorithms(scenario: Scenario) -> dict[str, Algorithm]:
    """Return every built-in algorithm and named variant, with its settings from `[policies.P]`."""
    try:
        names = ALGORITHMS | scenario.spec.policies
        return {name: _parse_settings(name, dict(scenario.spec.policies.get(name, {}))) for name in names}
    except InputError as error:
        raise InputError(f"{scenario.source}: {error}") from None


def _parse_settings(name: str, settings: dict[str, object]) -> Algorithm:
    kind = str(settings.pop("kind", name))
    if kind not in ALGORITHMS:
        hint = f"{suggest_name(kind, ALGORITHMS)} A variant sets `kind` to the name of a built-in policy."
        raise InputError(f"policies.{name}: unknown policy {kind!r}; {hint}")
    if name in ALGORITHMS and kind != name:
        raise InputError(f"policies.{name}.kind: a variant needs a name that no built-in policy has")
    algorithm = ALGORITHMS[kind].parse_table(settings, "policies", name)
    _validate_name(name)
    return algorithm


def resolve_algorithms(
    scenario: Scenario, choices: Iterable[AlgorithmLike] | Mapping[str, AlgorithmLike] | None
) -> dict[str, Algorithm]:
    """Return the algorithms of `choices` (None for the defaults) by unique name, validated against `scenario`."""
    configured, algorithms = build_configured_algorithms(scenario), dict[str, Algorithm]()
    choices = list_default_algorithms(scenario) if choices is None else choices
    choices = [choices] if isinstance(choices, str | PathLike) else choices
    if isinstance(choices, Mapping):
        named_choices = [(_validate_name(name), choice) for name, choice in choices.items()]
    else:
        named_choices = [("", choice) for choice in dict.fromkeys(choices)]
    reserved = {choice for name, choice in named_choices if not name and isinstance(choice, str)}
    for name, choice in named_choices:
        stem, algorithm = _resolve_algorithm(choice, configured, scenario)
        name = name or (stem if choice == stem else _make_name_unique(stem, {*reserved, *algorithms}))
        try:
            algorithm.validate_scenario(scenario)
        except InputError as error:
            label = choice if isinstance(choice, str) else name
            raise InputError(f"{scenario.source}: cannot run {label}: {error}") from None
        algorithms[name] = algorithm
    if not (names := list(algorithms)):
        raise InputError(f"no policy was named; {suggest_name('', configured)}")
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"policies' names become file names, so they must differ in more than case: {names}")
    return algorithms


def _resolve_algorithm(
    choice: AlgorithmLike, configured: Mapping[str, Algorithm], scenario: Scenario
) -> tuple[str, Algorithm]:
    if isinstance(choice, AlgorithmFactory):
        return choice.build_algorithm(scenario, lambda inner: _resolve_algorithm(inner, configured, scenario))
    if isinstance(choice, Algorithm):
        return type(choice).__name__.lower(), choice
    if isinstance(choice, str) and choice in configured:
        return choice, configured[choice]
    path = Path(choice)
    if path.suffix == ".policy" or path.is_file() or not isinstance(choice, str):
        return sanitize_file_name(path.stem), load_policy(path)
    raise InputError(f"unknown policy {choice!r}; {suggest_name(choice, configured)}")


def _make_name_unique(name: str, used_names: set[str]) -> str:
    candidates = (name, *(f"{name}-{suffix}" for suffix in range(2, len(used_names) + 2)))
    return next(candidate for candidate in candidates if candidate not in used_names)


def _validate_name(name: str) -> str:
    if _NAME_PATTERN.fullmatch(name):
        return name
    raise InputError(f"the policy name {name!r} becomes a file name; use letters, digits, '-', '+' and '.'")
