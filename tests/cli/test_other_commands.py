import shutil
from pathlib import Path

import pytest
from networks import CASES

BUILTIN_SCENARIOS = ["core16", "national", "pool-large", "pool-mixed", "pool-shifting", "pool-small"]


def test_solve_prints_the_exact_optimum(cli):
    command = "solve pool-small --set slices.manufacturing.fee=6"
    solution, expected = (
        cli(command, "--json").json,
        {"states": 35, "optimum": 45.6, "greedy": 31.093637, "fluid_bound": 64},
    )
    assert {key: solution[key] for key in expected} == pytest.approx(expected)
    assert "31.093637" in cli(command).stdout


def test_show_lists_scenarios_and_policies(cli):
    listing, text = cli("show --json").json, cli("show").stdout
    assert set(BUILTIN_SCENARIOS) <= listing["scenarios"].keys()
    assert {"greedy", "aar", "nr", "optimal", "q-learning", "double-q", "rms-double-q"} <= listing[
        "policies"
    ].keys()
    assert all(name in text for name in (*listing["scenarios"], *listing["policies"]))


def test_show_describes_a_network(cli):
    description = cli("show core16 --json").json
    assert (description["nodes"], description["links"], description["components"]) == (16, 28, 1)
    assert list(description["classes"]) == ["embb", "urllc", "miot"]
    assert "16 nodes, 28 links" in cli("show core16").stdout


@pytest.mark.parametrize(
    ("case", "locations", "constraint"),
    [("bottleneck", ["a - b"], "links"), ("hotspot", ["e0", "e1"], "edge cpu")],
)
def test_show_leads_with_the_true_bottlenecks(cli, case, locations, constraint):
    path = CASES / f"networks/{case}.toml"
    text = cli("show", path).stdout
    rows = text[text.index("from one unit") :].splitlines()[1:]
    assert [row.split("  ")[0] for row in rows[: len(locations)]] == locations
    assert "offered load" not in text
    assert cli("show --json", path).json["bottleneck"] == constraint


def test_show_gives_a_pools_load_and_its_joint_bottlenecks(cli):
    text = cli("show pool-large").stdout
    assert text.count("300.0%") == 3
    assert "pay only if all of them are upgraded" in text


def test_show_counts_components(cli, shared):
    topology = f"network.topology={shared / 'data/topologies/DeutscheTelekom.gml'}"
    description = cli("show core16 --json --set network.tiers.core.count=4 --set", topology).json
    assert (description["nodes"], description["links"], description["components"]) == (39, 62, 4)


@pytest.mark.parametrize("name", BUILTIN_SCENARIOS)
def test_init_copy_is_self_contained(cli, name):
    assert cli(f"init {name} new/directory").exit_code == 0
    shutil.move("new/directory", "moved")
    assert cli(f"show moved/{name}.toml --json").json == cli(f"show {name} --json").json


def test_init_does_not_overwrite_an_existing_file(cli):
    Path("core16.toml").write_text("mine")
    assert cli("init core16").exit_code == 2
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("core16.toml", "mine")]


@pytest.mark.parametrize("command", ["show", "run -p greedy --requests 100 --replications 1"])
@pytest.mark.parametrize(
    ("scenario", "assignments", "infeasible_class"),
    [
        ("pool-small", ["slices.automotive.demand.cpu=9"], "automotive"),
        ("core16", ["network.tiers.edge.capacity.cpu=14"], "urllc"),
        (
            "core16",
            [
                "network.link.latency=2",
                "slices.embb.links=[{between=['smf','upf'],bandwidth=1,max_latency=1}]",
            ],
            "embb",
        ),
    ],
)
def test_infeasible_class_gets_a_note(cli, command, scenario, assignments, infeasible_class):
    result = cli(command, scenario, *(f"--set={assignment}" for assignment in assignments))
    assert result.exit_code == 0
    (note,) = [line for line in result.stdout.splitlines() if "never fit" in line]
    assert infeasible_class in note
