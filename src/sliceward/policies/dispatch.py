"""The tagged union of all kinds of policy, and the loop that runs one."""

from sliceward.engine.actions import DecisionType
from sliceward.engine.admission import get_current_request
from sliceward.engine.batch import ADMITTED
from sliceward.engine.state import EngineState
from sliceward.engine.stepping import ACTION_REQUIRED, PAUSED, advance_to_decision, apply_action
from sliceward.jit.decorators import inline_kernel, jit_entry_point
from sliceward.jit.struct import Struct
from sliceward.policies.base import Policy
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.policies.constant import ConstantPolicy
from sliceward.policies.horizons import ShadowPrices
from sliceward.policies.mlp import Mlp, MlpPolicy, select_best_action
from sliceward.policies.opportunity_costs import OpportunityCostPolicy, OpportunityCostTable, look_up_cost
from sliceward.policies.request_pricing import (
    is_window_start,
    price_request,
    sort_window_by_ratio,
)
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.policies.tabular import ActionLookup, TabularPolicy, look_up_action

_TAGGED_TYPES = (ConstantPolicy, TabularPolicy, MlpPolicy, OpportunityCostPolicy, ShadowPricePolicy)
_CONSTANT, _TABULAR, _MLP, _OPPORTUNITY_COSTS, _SHADOW_PRICES = range(len(_TAGGED_TYPES))
POLICY_TYPES = (*_TAGGED_TYPES, BookingPricePolicy)  # a subclass runs its base class's kernel


class CompiledPolicy(Struct):
    tag: int  # the index in _TAGGED_TYPES, which says which of the last four fields is set
    default_action: int
    lookup: ActionLookup
    mlp: Mlp
    opportunity_costs: OpportunityCostTable
    prices: ShadowPrices


def compile_policy(policy: Policy) -> CompiledPolicy:
    fields = {"default_action": policy.action_spec.default_action} | policy.build_kernel_fields()
    tag = next(tag for tag, base in enumerate(_TAGGED_TYPES) if isinstance(policy, base))
    return CompiledPolicy(tag=tag, **fields)


@inline_kernel
def select_action(state: EngineState, policy: CompiledPolicy) -> int:
    is_request = state.actions.decision_type == DecisionType.REQUEST
    if policy.tag == _CONSTANT or (is_request and state.epoch.precheck_result != ADMITTED):
        return policy.default_action
    if policy.tag == _MLP:
        return select_best_action(state, policy.mlp, state.actions.full_mask)
    if policy.tag == _TABULAR:
        return look_up_action(state, policy.lookup, policy.default_action)
    request = get_current_request(state)
    if policy.tag == _OPPORTUNITY_COSTS:
        profit, cost = look_up_cost(state, policy.opportunity_costs, request)
    else:
        profit, cost = price_request(state, policy.prices, request)
    profit += state.config.rejection_penalty[state.batch.slice_class[request]]  # which admission avoids
    state.batch.expected_profit[request], state.batch.opportunity_cost[request] = profit, cost
    return int(not profit < cost)  # without a cost, the placement has failed, which is then the reason


@jit_entry_point
def run_policy(state: EngineState, policy: CompiledPolicy, stop_position: int) -> int:
    epoch = state.epoch
    while True:
        status = advance_to_decision(state)
        if status != ACTION_REQUIRED:
            return status
        if epoch.cursor == stop_position:
            return PAUSED
        if policy.tag == _SHADOW_PRICES and is_window_start(state):
            sort_window_by_ratio(state, policy.prices)
        apply_action(state, select_action(state, policy))
