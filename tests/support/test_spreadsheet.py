import pytest

from broker.support.spreadsheet import csv_cell


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "  =1", "\tx", "\rx", "-1+1"])
def test_a_formula_becomes_text(text):
    assert csv_cell(text) == f"'{text}"


@pytest.mark.parametrize("value", ["NGC 1", "a=b", "", "-2713437", -1.5, None])
def test_everything_else_is_left_alone(value):
    assert csv_cell(value) == value
