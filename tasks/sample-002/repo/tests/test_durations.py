import pytest
from durations import parse_duration


def test_several_units():
    assert parse_duration("1h30m") == 5400


def test_no_unit_is_refused():
    with pytest.raises(ValueError):
        parse_duration("15")
