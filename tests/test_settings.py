"""No YAML, however odd, ends in a traceback or a long wait."""

import pytest

from rft.errors import UserError
from rft.settings import parse_override, read_yaml


def multiplied(wrap):
    return "{a0: &a0 {x: 1}, " + ", ".join(f"a{n + 1}: &a{n + 1} {wrap % ((f'*a{n}',) * 9)}" for n in range(12)) + "}"


ODD = {
    "deep": ("[" * 100_000, "nested over 32"),
    "fairly deep": ("{a: " * 100 + "1" + "}" * 100, "nested over 32"),
    "dotted": ("{" + "a." * 400 + "a: 1}", "nested over 32"),
    "cyclic list": ("[&a [*a]]", "holds itself"),
    "cyclic mapping": ("{b: &a {c: *a}}", "holds itself"),
    "cyclic merge": ("{b: &a {<<: *a}}", "holds itself"),
    "multiplied": (multiplied("[" + "%s," * 9 + "]"), "over 200,000 values"),
    "merged": (multiplied("{<<: [" + "%s," * 9 + "]}"), "over 200,000 values"),
    "long number": ("[" + "9" * 5000 + "]", "cannot be read as its type"),
    "wrong tag": ("[!!bool maybe]", "cannot be read as its type"),
}


@pytest.mark.parametrize("name", ODD)
def test_odd_yaml_is_refused_with_its_cause(tmp_path, name):
    text, cause = ODD[name]
    (path := tmp_path / "odd.yaml").write_text(f"method: {text}\n")
    with pytest.raises(UserError, match=f"odd.yaml.*{cause}"):
        read_yaml(path)
    with pytest.raises(UserError, match=f"method.*{cause}"):
        parse_override(f"method={text}")


def test_a_key_of_too_many_parts_is_refused():
    with pytest.raises(UserError, match="nested over 32"):
        parse_override("a." * 2000 + "a=1")


def test_aliases_still_work(tmp_path):
    (path := tmp_path / "a.yaml").write_text("a: &a {x: 1}\nb: {<<: *a, y: [*a]}\n")
    assert read_yaml(path)["b"] == {"x": 1, "y": [{"x": 1}]}
