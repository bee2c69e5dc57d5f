import pytest


@pytest.fixture(autouse=True)
def use_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def strip_timings():
    """Return a function that removes the timings from results, which are otherwise deterministic."""

    def remove_timings(data):
        if isinstance(data, dict):
            return {key: remove_timings(value) for key, value in data.items() if not key.endswith("seconds")}
        return [remove_timings(value) for value in data] if isinstance(data, list) else data

    return remove_timings


@pytest.fixture
def trace_scenario_path(tmp_path):
    """A scenario file in its own directory, with a topology and a trace."""
    directory = tmp_path / "study"
    directory.mkdir()
    nodes = " ".join(f"node [ id {node} ]" for node in range(2))
    (directory / "net.gml").write_text(f"graph [ {nodes} edge [ source 0 target 1 bandwidth 9 latency 1 ] ]")
    rows = "".join(f"{time},5,{'ab'[time % 2]}\n" for time in range(60))
    (directory / "log.csv").write_text(f"arrival,duration,class\n{rows}")
    (directory / "scenario.toml").write_text(
        'network = { topology = "net.gml", tiers.all.capacity.cpu = 1 }\ntrace.file = "log.csv"\n'
        "slices.a = { fee = 1, demand.cpu = 1 }\nslices.b = { fee = 5, demand.cpu = 1 }\n"
    )
    return directory / "scenario.toml"
