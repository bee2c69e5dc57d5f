"""Resolving algorithms by name, and their settings in `[policies.P]`."""

import pytest
from harness import extract_values

import sliceward

SHORT_RUN_OPTIONS = {"replications": 1, "requests": 2000}


def test_variants_differ_from_their_kind_only_by_their_settings():
    policies = {
        "like-nr": {"kind": "greedy", "placement": "node-rank"},
        "like-aar": {"kind": "greedy", "placement": "first-fit"},
        "q-learning": {"steps": 20, "placement": "node-rank"},
        "variant": {"kind": "q-learning", "steps": 10, "discount": 0.5},
    }
    scores = sliceward.run(
        sliceward.load("core16", {"policies": policies}), ["aar", "nr", *policies], **SHORT_RUN_OPTIONS
    )["policies"]
    assert (
        extract_values(scores["like-nr"])
        == extract_values(scores["nr"])
        != extract_values(scores["aar"])
        == extract_values(scores["like-aar"])
    )
    assert (scores["q-learning"]["train_steps"], scores["q-learning"]["placement"]) == (20, "node-rank")
    assert (scores["variant"]["train_steps"], scores["variant"]["placement"]) == (10, "compact")
    assert scores["variant"]["settings"]["discount"] == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"q-learning": {"discont": 0.5}}, r"policies\.q-learning.*'discont'.*'discount'"),
        ({"q-learning": {"discount": 1}}, r"policies\.q-learning\.discount"),
        ({"q-learning": {"learning_rate": float("nan")}}, r"policies\.q-learning\.learning_rate"),
        ({"rms-double-q": {"initial_value": 0}}, r"policies\.rms-double-q\.initial_value"),
        ({"greedy": {"placement": "best"}}, r"policies\.greedy\.placement.*first-fit"),
        ({"gready": {}}, r"policies\.gready.*'greedy'"),
        ({"mine": {"kind": "doubleq"}}, r"policies\.mine.*'double-q'"),
        ({"greedy": {"kind": "nr"}}, r"policies\.greedy\.kind"),
        ({"a/b": {"kind": "greedy"}}, "file name"),
    ],
)
def test_invalid_setting_error_names_the_key(settings, message):
    with pytest.raises(sliceward.InputError, match=message):
        sliceward.run(sliceward.load("pool-small", {"policies": settings}), ["greedy"], **SHORT_RUN_OPTIONS)
