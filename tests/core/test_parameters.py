"""Parsing and coercion of NAME=VALUE parameters."""

import pytest

from xmhash._core.parameters import coerce_parameter, coerce_to_default_type, parse_parameter


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("1e4", 1e4), ("-1E-2", -0.01), ("010", 10), (".5", 0.5), ("True", True), ("none", None)],
        *[("[8, 1e2]", [8, 100.0]), ("8,16", [8, 16]), ("[no, a]", ["no", "a"]), ("{a: 1}", {"a": 1})],
        *[("red, cat", "red, cat"), ("a=b", "a=b"), ("'12'", "12"), ("nan", "nan"), ("1_0", "1_0"), ("", "")],
    ],
)
def test_parse_parameter(text, value):
    assert repr(parse_parameter(f"x={text}")) == repr(("x", value))


@pytest.mark.parametrize("text", ["gamma", "=1", "x=[1"])
def test_malformed_parameter_is_rejected(text):
    with pytest.raises(ValueError, match=r"NAME=VALUE|cannot parse"):
        parse_parameter(text)


@pytest.mark.parametrize(
    ("value", "default", "expected"),
    [(1e3, 5, 1000), (2, 0.5, 2), (2024, "wiki", "2024"), (16, [8], [16]), ("a", [], ["a"]), (1, None, 1)],
)
def test_value_takes_the_type_of_its_default(value, default, expected):
    assert repr(coerce_to_default_type("x", value, default)) == repr(expected)


@pytest.mark.parametrize(("value", "default"), [(1.5, 1), (True, 1), (1, False), ([], [8]), (["a"], [8])])
def test_value_of_another_type_is_rejected(value, default):
    with pytest.raises(ValueError, match=r"^x (takes|needs)"):
        coerce_to_default_type("x", value, default)


def test_error_lists_the_types_of_a_union():
    with pytest.raises(ValueError, match="gamma takes a number or none, not 'big'"):
        coerce_parameter("gamma", "big", float | None)
