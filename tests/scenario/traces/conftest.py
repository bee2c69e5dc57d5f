import json

import openpyxl
import pytest
from trace_logs import SLICES

from sliceward.errors import InputError
from sliceward.scenario import load

ONE_CLASS_DOCUMENT = {"pool": {"cpu": 1}, "slices": {"a": {"demand": {"cpu": 1}}}}


@pytest.fixture
def load_log(tmp_path):
    """Return a function that loads a scenario with one class, `vm`, and the log `name` with these lines."""

    def load_log(lines=None, name="log.csv", **trace):
        if lines is not None:
            (tmp_path / name).write_text("\n".join(lines) + "\n")
        slices = {"vm": {"price": 1, "demand": {"cpu": 1}}}
        return load({"pool": {"cpu": 8}, "slices": slices, "trace": {"file": str(tmp_path / name), **trace}})

    return load_log


@pytest.fixture
def load_with_overrides(tmp_path):
    """Return a function that loads `document` with these CSV lines as its log, and with dotted `overrides`."""

    def load_with_overrides(lines, document=ONE_CLASS_DOCUMENT, **overrides):
        (tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
        return load(document | {"trace": {"file": str(tmp_path / "log.csv")}}, overrides)

    return load_with_overrides


@pytest.fixture
def load_content(tmp_path):
    """Return a function that writes `content`, if given, and loads it on a pool or a two-node network."""

    def load_content(content=None, name="log.csv", slices=SLICES, network=False, **trace):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        substrate = {"pool": {"cpu": 10}}
        if network:
            nodes = [{"id": node, "cpu": 10} for node in ("north", "south")]
            edges = [{"source": "north", "target": "south", "bandwidth": 1, "latency": 1}]
            (tmp_path / "net.json").write_text(json.dumps({"nodes": nodes, "edges": edges}))
            substrate = {"network": {"topology": str(tmp_path / "net.json")}}
        return load({**substrate, "slices": slices, "trace": {"file": str(tmp_path / name), **trace}})

    return load_content


@pytest.fixture
def read_trace(load_content):
    return lambda *args, **settings: load_content(*args, **settings).trace


@pytest.fixture
def get_load_error(load_content):
    def get_load_error(*args, **settings):
        with pytest.raises(InputError) as raised:
            load_content(*args, **settings)
        return str(raised.value)

    return get_load_error


@pytest.fixture
def write_workbook(tmp_path):
    def write_workbook(**sheets):
        workbook = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = workbook.create_sheet(name)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "log.xlsx")
        return "log.xlsx"

    return write_workbook
