"""Random cases with reservations, per-row `duration_known`, preemption, outages and penalties, all together."""

import json
import random
from decimal import Decimal

from naive import SECONDS
from random_cases import CLOCKS, generate_case


def generate_scheduled_case(seed, directory, *, trace=True, **options):
    """Times stay on the grids of `generate_case`, so starts, ends, outages and decisions often tie."""
    case = generate_case(seed, directory, trace=trace, tiered=0.15, class_counts=(2, 3, 3), **options)
    document, rng = case.document, random.Random(f"schedule {seed}")
    if trace:
        units = (document["time_unit"], document["trace"]["time_unit"])
        row_step, (step, *_) = next(clock[2:] for clock in CLOCKS if clock[:2] == units)
        horizon = max(row["arrival"] for row in case.rows) * SECONDS[units[1]] / SECONDS[units[0]]
        _extend_rows(rng, case.rows, Decimal(row_step))
        (directory / "trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in case.rows))
    else:
        step = document["admission"]["window"] or 1.5
        horizon = 20 * step

    def draw_time(low, high):
        """A multiple of `step`, between these shares of the horizon."""
        count = rng.randint(*(round(share * horizon / step) for share in (low, high)))
        return float(Decimal(str(step)) * max(count, low > 0))

    for position, slices in enumerate(document["slices"].values()):
        _extend_class(rng, slices, position, draw_time)
        if not trace and rng.random() < 0.7:
            slices["lead_time"] = {"mean": 2 * step} | rng.choice([{}, {"distribution": "fixed"}])
            slices |= rng.choice([{}, {"start_interval": draw_time(0.01, 0.2)}])
    topology = case.topology or {"nodes": [{"id": "pool"}], "edges": []}
    elements = [{"node": node["id"]} for node in topology["nodes"]]
    elements += [{"link": [edge["source"], edge["target"]]} for edge in topology["edges"]]
    document["outages"] = [
        rng.choice(elements)
        | {"start": draw_time(0, 1.2), "duration": draw_time(0.01, 0.1), "planned": rng.random() < 0.1}
        for _ in range(rng.choice([0, 1, 2, 3]) * len(elements) + 1)
    ]
    return case


def _extend_rows(rng, rows, step):
    reserved_share, has_known_column = rng.choice([0, 0.3, 0.3, 0.8]), rng.random() < 0.6
    stretch = rng.choice([1, 2, 4])
    for row in rows:
        row["duration"] = float(Decimal(str(row["duration"])) * stretch)
        # Small slices of low priority and large ones of high priority make preemptions with several victims.
        row.setdefault("scale", rng.choice({"a": [0.25, 0.5], "b": [0.5, 1, 2], "c": [1, 2]}[row["class"]]))
        if rng.random() < reserved_share:
            row["start"] = float(Decimal(str(row["arrival"])) + step * rng.randint(0, 20))
        if has_known_column:
            row["duration_known"] = rng.random() < 0.7


def _extend_class(rng, slices, position, draw_time):
    slices.setdefault("duration", {"mean": draw_time(0.05, 0.2)})
    slices |= {"priority": rng.choice([position, position, 1]), "preemptible": rng.random() < 0.85}
    # The last digits keep apart the losses of two classes, whose tie floats would break.
    slices["penalty"] = rng.randint(0, 30) / 10 + (position + 1) / 2**17
    if slices["priority"] and rng.random() < 0.5:
        slices["always_admit"] = True
    if "max_active" in slices:
        slices["max_active"] += 2
    if rng.random() < 0.3:
        slices["rejection_penalty"] = rng.randint(1, 20) / 10
    if rng.random() < 0.2:
        slices["max_duration"] = draw_time(0.15, 0.4)
