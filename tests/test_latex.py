"""LaTeX with one backslash is read as typed, in every format that has escapes, and real escapes stay real."""

import json
import random

import pytest
import yaml

from rft.data import Problem, load_problems
from rft.data.problems import json_line
from rft.settings import parse_override, read_yaml

TYPED = [
    *(r"\theta", r"2\times 3", r"\rho", r"\beta", r"\nu", r"h\nu", r"\tau", r"\neg p", r"\bar{x}", r"\binom{4}{2}"),
    *(r"x \ne 3", r"x\neq 3", r"x\ne -1", r"2\tan x", r"x\to 0", r"5\text{ cm}", r"a \nmid b", r"A^\top", r"\nabla f"),
    *(r"\forall x", r"\sqrt{2}", r"\underline{x}", r"50\%", r"\{1\}", r"\(x\)", r"\xi", r"a\_b", r"\norm{v}"),
    *(r"\alpha + \epsilon", r"\Pi \vec v", r"\Lambda", r"\left(\frac{1}{2}\right)", r"\triangle ABC", r"\rm m"),
    r"\begin{pmatrix}1\\2\end{pmatrix}",
    r"\begin{vmatrix}ab\\cd\end{vmatrix}",
    r"Put it in \boxed{}.",
    r"Find the limit as n \to \infty.",
    r"What is \nu if the wave is 2 m long?",
    r"Given $f(\nu)=1$ and $E=h\nu_0$, find $\tan\theta$.",
]
MEANT = [
    "Solve for u:\nu + 2 = 5",
    "x + y = 3\nu - v = 1",
    "x = 2\nu = 3",
    "Simplify\ne^x e^x",
    "Pick one\na) $1\nb) $2\nc) $3\nd) $4\ne) $5",
    "d 4\ne 5\nf 6",
    "N M\nu_1 v_1\nu_2 v_2",
    "So\n$$\nu = \\frac{1}{2}\n$$\ni.e. a half",
    "$$\nu = 3\n$$",
    "Show that there \nexists a line\nparallel to it.",
    "lo = 0\nmid = (lo + hi) // 2\neq1 = 3",
    "def f():\n\top = 1\n\text = 2\n\treturn op",
    "Name\tan apple\n1\to\t2",
    "One\r\nnot two\r\nthen three",
    "a\tb\nnabla\ttimes\rright",
    "It costs $5.\ne is what Eve pays, of $6.",
    "求解。\nu + 1 = 2",
    "$a$\ni) holds for $b$",
    "C:\\new\\table and \\theta and \\\\",
]


def read_everywhere(folder, quoted):
    (folder / "a.jsonl").write_text(f'{{"prompt": {quoted}, "answer": 1}}\n', encoding="utf-8")
    (folder / "a.json").write_text(f'[{{"prompt": [{{"role": "user",\n"content": {quoted}}}], "answer": 1}}]', "utf-8")
    (folder / "a.yaml").write_text(f'a: "\\t"  # "\nb: [{quoted}]\n', encoding="utf-8")
    return {
        *(load_problems(str(folder / name)).problems[0].prompt for name in ("a.jsonl", "a.json")),
        read_yaml(folder / "a.yaml")["b"][0],
        parse_override(f"b={quoted}")["b"],
        parse_override(f"b={{c: {quoted}}}")["b"]["c"],
    }


@pytest.mark.parametrize("text", TYPED)
def test_one_backslash_is_read_as_two_are(tmp_path, caplog, text):
    assert read_everywhere(tmp_path, json.dumps(text)) == {text}
    assert caplog.text == ""
    assert read_everywhere(tmp_path, f'"{text}"') == {text}
    assert "a.json, line 2: `\\" in caplog.text


@pytest.mark.parametrize("text", MEANT)
def test_real_line_breaks_and_tabs_are_kept(tmp_path, text):
    for ensure_ascii in (True, False):
        assert read_everywhere(tmp_path, json.dumps(text, ensure_ascii=ensure_ascii)) == {text}


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (r"Question:\nIf $x\ne 3$, find \theta.\nAnswer:", "Question:\nIf $x\\ne 3$, find \\theta.\nAnswer:"),
        (r"Question:\nIf x \ne 3 and y\neq 2, go on", "Question:\nIf x \\ne 3 and y\\neq 2, go on"),
        (r"$\\pi \ne \frac{1}{2}$", r"$\pi \ne \frac{1}{2}$"),
        (r"x \u000ae 3", "x \ne 3"),
    ],
)
def test_both_in_one_string(tmp_path, written, text):
    assert read_everywhere(tmp_path, f'"{written}"') == {text}


def test_a_list_in_a_cell_of_a_table(tmp_path):
    (path := tmp_path / "a.csv").write_text("question,answer\n" + r"a,['\theta']" + "\n" + r'b,["\sqrt{2}"]')
    assert [problem.answer for problem in load_problems(str(path)).problems] == [r"\theta", r"\sqrt{2}"]


def test_whatever_is_dumped_is_read_back(tmp_path):
    rng = random.Random(0)
    pieces = ["\n", "\t", "\r", "\f", "\b", "\\", "$", " ", "x", "u", "e", "eq", "heta", "ho", "rac", "an", '"']
    problems = list({Problem("Q" + "".join(rng.choices(pieces, k=8)) + "?", "1") for _ in range(2000)})
    (path := tmp_path / "a.jsonl").write_text("\n".join(map(json_line, problems)))
    assert load_problems(str(path)).problems == problems


def test_yaml_that_a_program_wrote_is_unchanged(tmp_path):
    values = {"texts": [*TYPED, *MEANT, "é\tπ " * 50, "\x1b[0m"]}
    (path := tmp_path / "a.yaml").write_text(yaml.safe_dump(values, default_style='"', width=40))
    assert read_yaml(path) == values
