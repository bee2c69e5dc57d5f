"""Run every suite, or those named: python -m benchmarks simulation solver"""

import sys
from importlib import import_module

SUITES = (
    "simulation",
    "solver",
    "placement",
    "schedule",
    "planning",
    "reservations",
    "learning",
    "environments",
    "sweeps",
    "service",
    "footprint",
    "scale",
    "traces",
    "quality",
    "intervals",
)

print("| what | measured | compared | target | |\n| --- | --- | --- | --- | --- |")
for suite in sys.argv[1:] or SUITES:
    for row in import_module(f"benchmarks.{suite}").run_suite():
        verdict = "" if row.is_target_met is None else "met" if row.is_target_met else "MISSED"
        print(f"| {row.label} | {row.measured} | {row.comparison} | {row.target} | {verdict} |", flush=True)
