"""Quotes: the decision that a request would get now, and the offer or the start that would be accepted."""

import math
from dataclasses import replace
from itertools import count

import numpy as np

from sliceward.policies.base import Policy
from sliceward.policies.booking_prices import BookingPricePolicy
from sliceward.policies.opportunity_costs import OpportunityCostPolicy
from sliceward.policies.shadow_prices import ShadowPricePolicy
from sliceward.scenario.requests import Requests
from sliceward.service import limits
from sliceward.service.clock import format_optional_timestamp
from sliceward.service.context import ServiceContext
from sliceward.service.conversion import build_requests
from sliceward.service.decisions import AdmissionDecision
from sliceward.service.request import MAX_TICKS, Terms
from sliceward.service.schemas import Quote
from sliceward.service.serialization import serialize_decision

_RELATIVE_MARGIN = 1e-14  # added to an offer, so that rounding does not leave it below the cost


def compute_quote(context: ServiceContext, terms: Terms) -> Quote:
    context.check_terms(terms)
    requests = build_requests(context.scenario, [terms], [context.now], context.decision_time)
    decision = context.adapter.evaluate_request(terms, requests, context.policy_provider.get_policy())
    lowest_fee, lowest_price = _compute_lowest_offers(context, terms, requests, decision)
    return {
        "accepted": decision.admitted is not None,
        **serialize_decision(terms, decision),
        "lowest_fee": lowest_fee,
        "lowest_price": lowest_price,
        "earliest_start": format_optional_timestamp(
            _find_earliest_start(context, requests, decision.reason) if decision.reason else None
        ),
    }


def _compute_lowest_offers(
    context: ServiceContext, terms: Terms, requests: Requests, decision: AdmissionDecision
) -> tuple[float, float] | tuple[None, None]:
    """Return the lowest fee and the lowest price. The profit is linear in each, and the cost depends on neither."""
    policy, profit, cost = (
        context.policy_provider.get_policy(),
        decision.expected_profit,
        decision.opportunity_cost,
    )
    if profit is None or cost is None or not isinstance(policy, OpportunityCostPolicy | ShadowPricePolicy):
        return None, None
    slice_class, scale = (
        context.scenario.classes[terms.slice_class],
        1.0 if terms.scale is None else terms.scale,
    )
    if slice_class.always_admit:
        return (0.0, 0.0) if decision.admitted else (None, None)
    duration = requests.duration.item() / context.adapter.ticks_per_unit
    if duration == math.inf:
        duration = float(policy.durations[requests.slice_class.item()])
    tolerance = _RELATIVE_MARGIN * (
        abs(cost) + abs(profit) + requests.fee.item() + requests.price.item() * duration
    )

    def compute_lowest_offer(offer: float, slope: float) -> float:
        threshold = offer + (cost - profit) / slope
        return threshold + tolerance / slope if threshold > 0 else 0.0

    fee = slice_class.fee * scale if terms.fee is None else terms.fee
    price = slice_class.price * scale if terms.price is None else terms.price
    return compute_lowest_offer(fee, 1.0), compute_lowest_offer(price, duration)


def _find_earliest_start(context: ServiceContext, requests: Requests, reason: str | None) -> float | None:
    """Return the first later start that is accepted, of those at which booked usage falls or prices change.

    After MAX_START_CANDIDATES refusals each candidate doubles the delay, so the result may not be the first.
    """
    engine, policy = context.adapter.engine, context.policy_provider.get_policy()
    duration, slice_class = requests.duration.item(), requests.slice_class.item()
    if duration == math.inf or duration > engine.state.config.max_duration[slice_class]:
        return None
    start = origin = max(requests.get_starts().item(), context.decision_time)
    phase_ticks = _get_phase_length(policy) * context.adapter.ticks_per_unit
    for candidate_count in count():
        min_start = 2 * start - origin if candidate_count >= limits.MAX_START_CANDIDATES else start
        next_start = engine.find_next_start(start)
        if reason == "policy" and phase_ticks:
            next_start = min(next_start, float(math.ceil(((start + 1) // phase_ticks + 1) * phase_ticks)))
        start = max(next_start, min_start)
        if start > context.now + MAX_TICKS:
            break
        reason = engine.evaluate_request(replace(requests, start=np.array([start])), policy).decision.reason
        if not reason:
            return start
    return None


def _get_phase_length(policy: Policy) -> float:
    """Return the time for which the policy's periodic prices are constant, or 0 if it has none."""
    if isinstance(policy, BookingPricePolicy) and len(policy.cycle_phase) > 1:
        return policy.cycle / len(policy.cycle_phase)
    return policy.period / policy.static_price.shape[1] if isinstance(policy, ShadowPricePolicy) else 0.0
