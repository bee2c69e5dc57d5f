"""Decimal marks, thousands separators and malformed numbers."""

import pytest

from sliceward.errors import InputError


def test_ambiguous_comma_requires_decimal_setting(read_trace, get_load_error):
    text = "arrival;duration;class;fee\n1;1;embb;1,234\n"
    assert "line 2, column 'fee': '1,234' is ambiguous; set trace.decimal" in get_load_error(text)
    assert read_trace(text, decimal=",").fee[0] == 1.234
    assert read_trace(text, decimal=".").fee[0] == 1234


@pytest.mark.parametrize(("delimiter", "arrival"), [(";", "0"), ("\t", "31.01.2026")])
def test_ambiguous_point_requires_decimal_setting_in_comma_locale(
    read_trace, get_load_error, delimiter, arrival
):
    def build_log(*fees):
        rows = "".join(f"{arrival},1,embb,{fee}\n" for fee in fees)
        return f"arrival,duration,class,fee\n{rows}".replace(",", delimiter)

    assert "line 3, column 'fee': '1.200' is ambiguous; set trace.decimal" in get_load_error(
        build_log(950, "1.200")
    )
    assert read_trace(build_log("1.200"), decimal=",").fee[0] == 1200
    assert read_trace(build_log("1.200", *[7] * 200, "0.125")).fee[0] == 1.2


def test_three_decimal_places_parse_as_decimal_point(read_trace):
    assert read_trace("arrival,duration,class,fee\n1.125,1.250,embb,1.200\n").fee[0] == 1.2


@pytest.mark.parametrize(("cell", "decimal"), [("1_5", None), ("1e1_0", "."), ("1_0,5", ","), ("+-0", None)])
def test_malformed_number_is_rejected(load_log, cell, decimal):
    with pytest.raises(InputError, match=r"line 2, column 'duration': .* is not a number"):
        load_log(["arrival;duration", f"0;{cell}"], decimal=decimal)


def test_comma_after_space_separator_is_decimal_mark(load_log):
    assert load_log(["arrival;duration;fee", "0;1;1 234,567"]).trace.fee.tolist() == [1234.567]
