"""Edge cases of valid GML and GraphML syntax."""

import pytest
from networks import load_scenario


@pytest.mark.parametrize("label", ["New\n\nYork", "New\r\n \r\n  York", "\nNew York\n\n"])
@pytest.mark.parametrize("separator", [" ", "\n"])
def test_gml_multiline_string_is_joined_with_spaces(tmp_path, label, separator):
    gml = f"""graph [ # 19" racks
      node [ id 0 label "{label}"{separator}] node [ id 1 ]

      edge [ source 0 target 1 bandwidth 5 ] ]"""
    assert load_scenario(tmp_path, {"net.gml": gml}).network.get_node_index("New York") == 0


@pytest.mark.parametrize(
    ("default", "attribute", "bandwidth"),
    [
        ("undirected", 'directed="1"', 5),
        ("undirected", 'directed="true"', 5),
        ("directed", "", 5),
        ("directed", 'directed="0"', 10),
        ("directed", 'directed="false"', 10),
    ],
)
def test_graphml_directed_attribute_overrides_edgedefault(tmp_path, default, attribute, bandwidth):
    graphml = f"""<graphml><graph edgedefault="{default}"><node id="a"/><node id="b"/>
      <edge source="a" target="b" {attribute}/><edge source="b" target="a" {attribute}/></graph></graphml>"""
    network = load_scenario(tmp_path, {"net.graphml": graphml}, link={"bandwidth": 5}).network
    assert network.bandwidth.tolist() == [bandwidth]
