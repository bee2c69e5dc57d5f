"""Write requests.csv: four synthetic weeks of the operator in operator.toml, who leaves 4 cpu unallocated."""

import csv
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

HOUR_COUNT, START, USABLE_CPU = 28 * 24, datetime(2026, 3, 2), 44
# By service: requests per hour by night and by day, the mean duration in hours, and the cpu demand.
SERVICES = {"video": (0.6, 2.4, 8, 4), "metering": (0.5, 0.5, 6, 2), "factory": (0.6, 0.6, 6, 6)}


def format_timestamp(hours):
    return f"{START + timedelta(hours=hours):%Y-%m-%d %H:%M}"


rng = np.random.default_rng(0)
requests = sorted(
    (hour + rng.random(), service, rng.exponential(duration), cpu)
    for service, (night_rate, day_rate, duration, cpu) in SERVICES.items()
    for hour in range(HOUR_COUNT)
    for _ in range(rng.poisson(day_rate if 8 <= hour % 24 < 22 else night_rate))
)
active_slices, rows = [], [("requested", "released", "service", "status")]
for arrival, service, duration, cpu in requests:
    active_slices = [(end, demand) for end, demand in active_slices if end > arrival]
    if cpu + sum(demand for _, demand in active_slices) > USABLE_CPU:
        released, status = "", "rejected"
    else:
        active_slices.append((end := arrival + duration, cpu))
        released, status = (format_timestamp(end), "ended") if end < HOUR_COUNT else ("", "active")
    rows.append((format_timestamp(arrival), released, service, status))

with Path(__file__).with_name("requests.csv").open("w", newline="") as file:
    csv.writer(file, lineterminator="\n").writerows(rows)
