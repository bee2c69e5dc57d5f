"""The package as users install it: from a wheel, outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_all_that_a_run_needs(tmp_path):
    def call(*arguments, **environment):
        ended = subprocess.run(
            arguments, cwd=tmp_path, env=os.environ | environment, capture_output=True, text=True
        )
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    pip, site = (sys.executable, "-m", "pip", "--quiet"), tmp_path / "site"
    call(*pip, "wheel", "--no-deps", "--no-build-isolation", "--no-index", ROOT)
    call(*pip, "install", "--no-deps", "--no-index", "--target", site, *tmp_path.glob("*.whl"))
    installed = {"PYTHONPATH": str(site)}
    assert str(site) in call(sys.executable, "-c", "import sliceward; print(sliceward.__file__)", **installed)

    shipped = {path.relative_to(ROOT / "src") for path in (ROOT / "src").rglob("*.*")}
    assert not [path for path in shipped if "__pycache__" not in path.parts and not (site / path).exists()]
    call(site / "bin/sliceward", "init", "core16", **installed)
    call(site / "bin/sliceward", "init", "national", **installed)
    printed = call(
        site / "bin/sliceward", "run", "pool-small", "-p", "greedy", "--json", "--out", "out", **installed
    )
    assert json.loads(printed)["policies"]["greedy"]["profit_rate"]["mean"] > 0
    assert (tmp_path / "out/report.html").is_file()
    assert (tmp_path / "core16.json").is_file()
    assert (tmp_path / "national.toml").is_file()
