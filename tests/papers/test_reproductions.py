"""End-to-end tests of both reproductions, with reduced training budgets."""

import json
from dataclasses import replace

import pytest

import sliceward
from sliceward.algorithms.base import TrainingContext
from sliceward.algorithms.learner import Learner
from sliceward.algorithms.registry import resolve_algorithms
from sliceward.papers import huynh2019, ibrahim2023
from sliceward.papers.reproduction import PAPERS


@pytest.fixture
def short_training(monkeypatch):
    build_settings = huynh2019._build_policy_settings

    def build_small_settings(_):
        settings = build_settings([0])
        small_network = {"steps": 10_000, "hidden": [4], "batch": 2}
        return {
            name: settings[name] | (small_network if name in huynh2019.DEEP_LEARNERS else {"steps": 2000})
            for name in settings
        }

    monkeypatch.setattr(huynh2019, "_build_policy_settings", build_small_settings)
    monkeypatch.setattr(huynh2019, "DEEP_STEP_COUNT", 10_000)
    monkeypatch.setattr(ibrahim2023, "EPISODE_COUNT", 2)
    monkeypatch.setattr(ibrahim2023, "_ACTIONS", "444 141")
    for name, paper in PAPERS.items():
        studies = {
            key: replace(study, request_count=2000) for key, study in paper.build_studies(True).items()
        }
        monkeypatch.setitem(PAPERS, name, replace(paper, build_studies=lambda _, studies=studies: studies))


@pytest.mark.parametrize(
    ("paper", "figures"), [("huynh2019", "3a 3b 4a 4b 5a 5b 5c"), ("ibrahim2023", "2a 2b 3a 3b 4a 4b")]
)
@pytest.mark.slow
def test_report_has_the_papers_figures_and_ends_with_its_claims(paper, figures, short_training, tmp_path):
    reproduction = sliceward.reproduce(paper, replications=2, out=tmp_path)
    assert not reproduction.failure_count
    assert {f"fig{number}" for number in figures.split()} <= {
        path.stem for path in tmp_path.glob("figures/*.pdf")
    }
    last_section = (tmp_path / "report.html").read_text().split("<h2>")[-1]
    assert last_section.startswith("The claims")
    assert last_section.count("<tr>") == 1 + len(reproduction.claims)
    saved = json.loads((tmp_path / "results.json").read_text())["claims"]
    assert [claim["verdict"] for claim in saved] == [claim.verdict for claim in reproduction.claims]
    if paper == "huynh2019":
        assert "93.1% of the optimum" in last_section  # as an independent model of pool-large gives
        assert sum("ceiling" in claim.text for claim in reproduction.claims) == 4
    assert all(len(claim["measured"]["values"]) == 2 for claim in saved)


def test_no_claim_is_tested_if_a_grid_point_fails(short_training, monkeypatch, tmp_path):
    monkeypatch.setattr("sliceward.experiments.comparison.run_replication", lambda *_: 1 / 0)
    reproduction = sliceward.reproduce("ibrahim2023", out=tmp_path)
    assert (reproduction.failure_count, reproduction.claims) == (3, [])
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("paper", PAPERS)
def test_learners_keep_their_last_checkpoint_and_the_papers_discount(paper):
    for study in PAPERS[paper].build_studies(False).values():
        learners = [
            p for p in resolve_algorithms(study.scenario, study.policies).values() if isinstance(p, Learner)
        ]
        assert {(p.keep_best, p.discount) for p in learners} == {(False, 0.9)}


def test_dueling_is_reproduced_with_the_papers_architecture_and_target():
    for study in huynh2019.build_studies(False).values():
        dueling = resolve_algorithms(study.scenario, ["dueling"])["dueling"]
        assert (dueling.streams, dueling.head, dueling.double) == ("separate", "mean", False)


def test_unknown_paper_raises_with_a_suggestion():
    with pytest.raises(sliceward.InputError, match="did you mean 'huynh2019'"):
        sliceward.reproduce("huynh")


def test_fixed_selects_the_most_profitable_action():
    rows = [[1, 1, 1], [0, 0, 1], [0, 1, 1], [1, 0, 0]]
    scenario = sliceward.load(
        "pool-large", {"admission.window": 0.01, "slices.manufacturing.fee": 100, "admission.weights": rows}
    )
    assert (
        resolve_algorithms(scenario, ["fixed"])["fixed"].train(scenario, TrainingContext()).policy.action == 1
    )
