"""`compact`: its quality and speed on the Virne instances, and how it scales with the network."""

from collections.abc import Iterator

import sliceward
from benchmarks.harness import Row, get_data_directory, measure_baseline_rate
from benchmarks.simulation import measure_simulation_rate


def run_suite() -> Iterator[Row]:
    if not (data_directory := get_data_directory()):
        yield Row("placement", "skipped, as SLICEWARD_TEST_DATA is not set")
        return
    for name, targets in (("wx100", (0.99, 0.85)), ("geant", (0.80, 0.83))):
        scenario = sliceward.load(data_directory / name / "scenario.toml")
        runs = [sliceward.run(scenario, ["greedy"], workers=1)["policies"]["greedy"] for _ in range(3)]
        quality = runs[0]["acceptance"]["mean"], runs[0]["efficiency"]["mean"]
        is_met = quality[0] >= targets[0] and quality[1] >= targets[1]
        yield Row(
            f"`{name}`, acceptance / efficiency",
            "{:.3f} / {:.3f}".format(*quality),
            "",
            "{} / {}".format(*targets),
            is_met,
        )
        speed = len(scenario.trace) / min(run["simulate_seconds"] for run in runs)
        target_fields = ("Y / 200", speed >= measure_baseline_rate() / 200) if name == "wx100" else ()
        yield Row(
            f"`{name}`, `greedy`",
            f"{speed:,.0f}/s",
            f"Y / {measure_baseline_rate() / speed:.0f}",
            *target_fields,
        )

    for label, core_counts in (("10 core nodes", (10, 10)), ("a quarter core nodes", (10, 188))):
        small_rate, large_rate = (
            measure_simulation_rate(
                sliceward.load(
                    "core16",
                    {
                        "network.topology": data_directory / "topologies" / file,
                        "network.tiers.core.count": count,
                    },
                ),
                "greedy",
                50_000,
            )
            for file, count in zip(("Geant2012.gml", "Kdl.gml"), core_counts, strict=True)
        )
        yield Row(
            f"Kdl, {label}",
            f"{large_rate:,.0f}/s",
            f"{small_rate / large_rate:.1f}x Geant2012's cost",
            "10x",
            small_rate <= 10 * large_rate,
        )
