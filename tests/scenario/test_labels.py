"""The text that names a node for people."""

from networks import load_scenario


def test_labels_default_to_ids_and_are_disambiguated(tmp_path):
    labels = {"1": "Kiel", "2": "Bonn", "3": "Bonn", "4": None, "5": "4"}
    topology = {
        "nodes": [{"id": node, "label": label} for node, label in labels.items()],
        "edges": [{"source": "1", "target": node, "bandwidth": 1} for node in "2345"],
    }
    network = load_scenario(tmp_path, {"net.json": topology}).network
    assert network.labels == ("Kiel", "Bonn (2)", "Bonn (3)", "4", "4 (5)")
