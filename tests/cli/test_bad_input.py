"""Bad input exits with 2, names what is wrong and the likely fix, and writes nothing."""

from pathlib import Path

import pytest

FILES = {
    "empty.gml": "",
    "page.gml": "<!DOCTYPE html><html><body>Not found</body></html>",
    "log.csv": "arrival,duration,class\n0,1,utilities\n1,1,automotiv\n",
    "broken.toml": "[pool\ncpu = 1",
    "typo.toml": "[pool]\ncpu = 1\n[slices.a]\narival_rate = 1",
    "damaged.policy": "PK",
}
LARGE_POOL_OVERRIDE = "--set pool={radio=1e9,cpu=1e9,storage=1e9}"
SCENARIOS = [
    ("typo.toml", ["typo.toml", "slices.a", "arival_rate", "'arrival_rate'"]),
    ("broken.toml", ["broken.toml", "line 1"]),
    ("absent.toml", ["absent.toml", "no such file"]),
    ("pool-smal", ["'pool-small'"]),
    ("pool-small --set slices.utilities.fee=-1", ["slices.utilities.fee", "-1"]),
    ("pool-small --set pool.cpu=nan", ["pool.cpu", "finite"]),
    ("pool-small --set slices.utility.fee=1", ["'utilities'"]),
    ("pool-small --set fee", ["key=value"]),
    ("pool-small --set trace.file=absent.csv", ["absent.csv"]),
    ("pool-small --set trace.file=log.csv", ["log.csv", "automotiv'", "'automotive'"]),
    ("core16 --set network.topology=absent.gml", ["absent.gml"]),
    ("core16 --set network.topology=empty.gml", ["empty.gml", "is empty"]),
    ("core16 --set network.topology=page.gml", ["page.gml", "HTML"]),
    (
        "core16 --set slices.embb.links=[{between=['smf','upff'],bandwidth=1}]",
        ["slices.embb", "'upff'", "'upf'"],
    ),
]
COMMANDS = [
    (f"solve pool-small {LARGE_POOL_OVERRIDE}", ["pool-small", "states", "scale"]),
    (f"run pool-small -p optimal {LARGE_POOL_OVERRIDE}", ["optimal", "states"]),
    ("solve core16", ["network", "run"]),
    ("run core16 -p optimal", ["optimal", "network"]),
    ("run pool-small -p gredy", ["'greedy'"]),
    ("run pool-small -p ,", ["no policy"]),
    ("run pool-small -p absent.policy", ["absent.policy", "no such file"]),
    ("run pool-small -p damaged.policy", ["damaged.policy", "is not a saved policy"]),
    ("run pool-small --requests 0", ["--requests"]),
    ("run pool-small --seed -1", ["--seed"]),
    ("run pool-small --workers 0", ["--workers"]),
    ("run pool-small --out log.csv", ["log.csv", "--out"]),
    ("show pool-small --set policies.q-learning.discont=0.5", ["'discount'"]),
    ("init core61", ["'core16'"]),
    ("init core16 log.csv", ["log.csv", "another directory"]),
]


@pytest.mark.parametrize(
    ("command", "expected_fragments"),
    [
        *(
            (f"{name} {arguments} --json", expected_fragments)
            for name in ("run", "solve", "show")
            for arguments, expected_fragments in SCENARIOS
        ),
        *COMMANDS,
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_exits_with_2_and_a_short_message(cli, command, expected_fragments):
    for name, text in FILES.items():
        Path(name).write_text(text)
    result = cli(command)
    assert (result.exit_code, result.stdout) == (2, "")
    assert [fragment for fragment in expected_fragments if fragment not in result.stderr] == [], result.stderr
    assert len(result.stderr) < 500
    assert {path.name for path in Path().iterdir()} == FILES.keys()
