"""How scores are written in the tables."""

import pytest

from scimc.comparison.score_table import number_text


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.12345, "0.123"),
        (123.456, "123.46"),
        (-12.3456, "-12.35"),
        (-99.9987, "-100.0"),
        (12, "12"),
        (1234.5, "1,234"),
    ],
)
def test_a_number_is_rounded_to_its_room_and_not_cut(value, text):
    assert number_text(value) == text
