"""Which answer is taken from a completion, and which answers count as equal."""

import json
import random
import re
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import pytest

from rft.config import GraderSettings
from rft.data import Problem, load_problems
from rft.data.golds import any_of, extract_gold
from rft.reward import Completions, Rewards, TrainerState
from rft.reward.extract import extract_answer
from rft.reward.maths import MathsReward


@pytest.fixture(scope="module")
def grader():
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=60)) as grader:
        yield grader


@pytest.fixture(scope="module")
def strict_grader():
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=60, strict=True)) as grader:
        yield grader


def lines_of(name):
    return Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()


def boxed(answer):
    return rf"So it is $\boxed{{{answer}}}$."


@pytest.mark.parametrize(
    ("completion", "answer"),
    [
        (r"\boxed{\frac{1}{2}}", r"\frac{1}{2}"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"\boxed{\left\{ 1 \right.}", r"\left\{ 1 \right."),
        (r"\fbox{5}", "5"),
        (r"$\boxed 5$", "5"),
        (r"\boxed{\boxed{5}}", "5"),
        (r"a stray { and then \boxed{5}", "5"),
        (r"\boxed{3}. No, that is wrong. \boxed{5}", "5"),
        (r"The final answer is $3$. I hope it is correct. \boxed{5}", "5"),
        (r"\boxed{5}, in a \boxed{} as asked", "5"),
        (r"\boxed{3} but then \boxed{5", "3"),
        (r"\boxed{3} \boxed{5}", "3, 5"),
        ("\\boxed{3}\n\\boxed{5}", "3, 5"),
        (r"\boxed{3}, \boxed{5}", "3, 5"),
        (r"$\boxed{3}$ and $\boxed{5}$", "3, 5"),
        (r"\[\boxed{5}\] \[\boxed{5}\]", "5"),
        ("\\boxed{5}\nAnswer: five apples", "5"),
        ("Working.\nAnswer: 34", "34"),
        ("Answer: 3\nNo.\r\nanswer: 34\r\nThat is all.", "34"),
        ("**Final Answer:** 34", "34"),
        ("**Answer**: **34**", "34"),
        ("### Answer:\n\\[\n34\n\\]", "34"),
        ("So we are done. Answer: 34", "34"),
        ("\\boxed{14} misses a case.\nCorrect answer: 21", "21"),
        ("\\boxed{14}\nTherefore, Answer: 21", "21"),
        ("\\boxed{14}\nNo. The final answer is $21$.", "21"),
        ("\\boxed{14}\n<answer>Answer: 21</answer>", "21"),
        ("\\boxed{14}\nAnswer: not 14", "not 14"),
        ("\\boxed{14}\nAnswer: 14 million", "14 million"),
        *(
            (f"\\boxed{{14}}\nAnswer: {changed}", changed)
            for changed in ("less than 14", "14 squared", "twice 14", "half of 14", "14 and a half", "at least 14")
        ),
        *(
            (f"\\boxed{{14}}\n{kept}", "14")
            for kept in ("Answer: The total is 14 more eggs than Tom has.", "The answer is even.", "The answer is 14.")
        ),
        *(
            (f"\\boxed{{\\frac12}}\n{later}", "7/2")
            for later in (
                *("The final answer: 7/2", "Our answer: 7/2", "### Final Answer\n7/2", "**Final Answer**\r\n7/2"),
                *("The answer is 7/2.", "No, the answer is $7/2$. Sorry.", r"The final answer is \( 7/2 \)"),
            )
        ),
        ("\\boxed{B}, so the answer is 7.", "B"),
        ("Answer: 21\n\\boxed{14}", "14"),
        (r"<think>\boxed{14}</think><answer>21</answer>", "21"),
        (r"<think>a</think>\boxed{14}<think>or \boxed{21}", "14"),
        (r"\boxed{14}</think>", "14"),
        (r"\boxed{14}</think>No idea.", None),
        (r"\boxed{14}</think>She has 14 eggs.", "14"),
        (r"\boxed{14}</think>She has 141 eggs.", None),
        (r"<think>\boxed{14}</think>That settles it.", "14"),
        (r"<think>\boxed{14}</think>The answer is 21.", "21"),
        (r"<think>\boxed{14}</think><think>Or else", None),
        ("<think>Answer: 14", None),
        (r"[THINK]\boxed{14}", None),
        ("Roots:\n1. $x = \\boxed{1}$\n2. $x = \\boxed{5}$", "x = 1, x = 5"),
        (r"$x = \boxed{2}$ and $y = \boxed{2}$", "x = 2, y = 2"),
        (r"$\boxed{1}$ and $-\boxed{5}$", "1, -5"),
        (r"$-\boxed{x+1}$", "-(x+1)"),
        *((text.replace("5", r"\boxed{5}"), text.strip("$")) for text in ("$5!$", "$0.5$", "$5x$", r"$\log_2 5$")),
        *(
            (text.replace("5", r"\boxed{5}"), "5")
            for text in ("**5**", "Answer - 5", "It is 5!", "5 a week", "5 - a fine result", "$5^{th}$", "= 10.5")
        ),
        ("\\boxed{5}\nuser\nAgain?\nassistant\n\\boxed{7}", "5"),
        ("\\boxed{5}Human: Again?\nAssistant: \\boxed{7}", "5"),
        ("<think>\nUser: wants a sum.</think>\\boxed{5}", "5"),
        ("#### 5\n\nQuestion: Again?\nAnswer: So.\n#### 7", "5"),
        ("\\boxed{5}\n#### 2\nChecking", "5"),
        ("Answer: The width is 3 and the length is 5.", "3 and the length is 5."),
        ("Answer: 5. Or maybe 6.", "5. Or maybe 6."),
        ("we try n = 5 and then", None),
        ("let me check that answer: 5", None),
        (r"\boxed{5", None),
        (r"\boxed{ }", None),
        (r"Answer: \boxed{5", None),
        ("Answer:", None),
        ("", None),
    ],
)
def test_extraction(completion, answer):
    assert extract_answer(completion) == answer


@pytest.mark.parametrize(
    ("prompt", "is_thinking"),
    [
        ("Q<|im_start|>assistant\n<think>\n", True),
        ("User: Q\nAssistant: <think> Let me see if a[1] < 2.", True),
        ("Q<|im_start|>assistant\n<think>\n\n</think>\n\n", False),
        ("Reason in <think> tags. Q", False),
        ("<think> opens your reasoning.<|im_end|>Q", False),
    ],
)
def test_thinking_may_begin_in_the_prompt(grader, prompt, is_thinking):
    group = Completions(Problem("Q", "14"), [boxed(14), boxed(21) + "</think>" + boxed(14)], prompt)
    (verdicts,) = grader.grade([group], TrainerState())
    assert [verdict.reward for verdict in verdicts] == [not is_thinking, 1]


def test_a_response_that_was_cut_off_is_not_read_from_its_thinking(grader):
    texts = [f"<think>{boxed(14)}</think>So the"] * 2 + [f"<think>a</think>{boxed(14)} So the"]
    (verdicts,) = grader.grade([Completions(Problem("Q", "14"), texts, truncated=[False, True, True])], TrainerState())
    assert [verdict.status for verdict in verdicts] == ["correct", "no_answer", "correct"]


def test_answers_are_classed_by_value(grader):
    classes = [
        ["0.5", r"\frac{1}{2}", "x = 2/4", r"0.50 \text{ cm}"],
        ["025", r"5^2"],
        ["0", r"0 \cdot 5"],
        ["x^2-1", "(x+1)(x-1)"],
        ["y^2-1"],
        [r"2\sqrt{2}", r"\sqrt8"],
        ["1, 2", r"\{2, 1\}"],
        ["(1, 2)", "(1.0, 4/2)"],
        ["(2, 1)"],
        ["[1, 2]"],
        [r"\text{east}", "east"],
        ["seat"],
        ["0.333333", "1/3"],  # the right ones
    ]
    answers = [answer for members in classes for answer in members]
    numbers = grader.answer_classes([*answers, None], [*(answer in classes[-1] for answer in answers), False])
    assert numbers == [*(number for number, members in enumerate(classes) for _ in members), None]


@pytest.mark.parametrize(
    ("reference", "gold"),
    [
        ("4 * 2 = <<4*2=8>>8\n#### 2,125", "2125"),
        ("Less. #### -3", "-3"),
        ("#### 1,3", "1,3"),
        ("It follows.\nA: 18", "18"),
        (r"Hence \(\boxed{x+1}\).", "x+1"),
        (" 025 ", "025"),
        (r"\frac{11}{2^{20}", r"\frac{11}{2^{20}}"),
        ("\x0crac{7}{12}", r"\frac{7}{12}"),
    ],
)
def test_gold_of_a_reference(reference, gold):
    assert extract_gold(reference) == gold


@pytest.mark.parametrize(
    "unit",
    ["\\boxed{", "\\boxed{1}", "\\boxed{}", "\\boxed ", "}", "\\", " ", "\n", "*", ". ", "Answer: ", "1,", "<think>"],
)
@pytest.mark.parametrize("frame", ["{}", "Answer: 1{}x", "\\boxed{{{}"])
def test_a_looping_completion_earns_nothing(grader, frame, unit):
    completion = frame.format(unit * 30_000)
    assert grader.grade_pairs([completion], ["34"])[0].reward == 0


EQUAL = [
    ("025", "25"),
    ("033", "33"),
    ("27.0", "27"),
    ("2,125", "2125"),
    (r"10,\!080", r"10\,080"),
    ("18", r"\$18.00"),
    ("18", "18 dollars per day"),
    ("5", r"5 \text{ cm}^2"),
    ("5", "5 m"),
    (r"2\pi", r"2\pi \text{ cm}"),
    ("2, 3", r"3 \text{ and } 2"),
    ("-4", "\u22124"),
    (r"336^\circ", "336"),
    ("\uff11\uff12", "12"),
    ("1,2", "2,1"),
    (r"\text{(C)}", "C"),
    ("34", r"\mathbf{34}"),
    ("5", "x=5"),
    (r"\frac{1}{3}", "0.333333"),
    (r"3\sqrt{13}", r"\sqrt{117}"),
    ("6 - 5i", "-5i + 6"),
    ("a+b+c", "c+b+a"),
    (r"(\sqrt{2}+1)^2", r"3+2\sqrt{2}"),
    (r"$\frac{1}{2}$.", "0.5"),
    (r"\[ [0, \infty) \]", r"\left[0, \infty\right)"),
    (r"\begin{pmatrix} 1/2 \\ 2 \end{pmatrix}", r"\begin{pmatrix}0.5\\2\end{pmatrix}"),
    ("1e-5", "10^{-5}"),
    ("4.5e33", r"4.5 \times 10^{33}"),
    ("2e-1", "-1+2e"),
    ("-3./2", "-1.5"),
    ("5000000", r"5\text{ million}"),
    ("52_8", "52_{8}"),
    (r"\frac{-4 \pm \sqrt{31}}{15}", r"\dfrac{-4\pm\sqrt{31}}{15}"),
]
DOCUMENTED_LENIENCE = [("5", "2+3"), ("10", r"10\%"), ("0.1", r"10\%"), ("52", "52_8"), ("(-2, 1)", "-2, 1")]
UNEQUAL = [
    ("49", "149"),
    ("105263157894736842", "105263157894736848"),
    ("(1,2)", "(2,1)"),
    (r"\pm 2021", "2021"),
    ("5", r"5 \text{ or } 6"),
    ("5", "5 or six"),
    ("5", r"5 \text{ or more}"),
    ("5", "3, 5"),
    ("3", "1 2"),
    ("1,3", "1.3"),
    (r"\frac{1}{3}", "0.333"),
    (r"3\sqrt{13}", "3"),
    ("6 - 5i", "5"),
    ("2", "2t"),
    ("2t", "2"),
    ("5", r"5\text{ million}"),
    ("5", "5 million people"),
    ("52_8", "52_9"),
    ("0.0000001", "0.0000004"),
    ("0", "0.0000004"),
    (r"\frac{1}{2^{99}}", r"\frac{1}{2^{98}}"),
    (r"\frac{1}{2004!}", r"\frac{1}{2006!}"),
    ("5", "$"),
    ("5", "\ud800\x00"),
    ("5", "0+" * 1000 + "5"),
]


@pytest.mark.parametrize(("gold", "answer"), EQUAL + DOCUMENTED_LENIENCE)
def test_equal_answers(grader, gold, answer):
    (verdict,) = grader.grade_pairs([boxed(answer)], [gold])
    assert (verdict.reward, verdict.status, verdict.extracted) == (1, "correct", answer)


@pytest.mark.parametrize(("gold", "answer"), UNEQUAL, ids=lambda text: ascii(text)[:30])
def test_unequal_answers(grader, gold, answer):
    (verdict,) = grader.grade_pairs([boxed(answer)], [gold])
    assert (verdict.reward, verdict.status) == (0, "wrong")


@pytest.mark.parametrize("fixture", ["grader", "strict_grader"])
def test_the_verdicts_that_graders_have_missed(request, fixture):
    """The rows are model-labelled. An eager rule would break those with `guard`."""
    grader, rows = request.getfixturevalue(fixture), [json.loads(line) for line in lines_of("verdicts.jsonl")]
    verdicts = grader.grade_pairs([row["completion"] for row in rows], [row["answer"] for row in rows])
    assert [row for row, verdict in zip(rows, verdicts, strict=True) if verdict.reward != row["expected"]] == []


PAIRS = [re.split("  (==|!=|~~)  ", line) for line in lines_of("pairs.txt") if line and not line.startswith("#")]


@pytest.mark.parametrize(("fixture", "accepted"), [("grader", ("==", "~~")), ("strict_grader", ("==",))])
def test_the_table_of_pairs(request, fixture, accepted):
    golds, signs, answers = zip(*PAIRS, strict=True)
    verdicts = request.getfixturevalue(fixture).grade_pairs([*map(boxed, answers)], golds)
    expected = ["correct" if sign in accepted else "wrong" for sign in signs]
    assert [pair for pair, got, status in zip(PAIRS, verdicts, expected, strict=True) if got.status != status] == []


SHAPES = [
    (r"\frac{A}{B}", "A/B"),
    (r"A\sqrt{B}", "A√B"),
    ("A", r"A \text{ kg}"),
    ("A", "x = A"),
    (r"A^\circ", "A°"),
    ("(A, B)", r"\left(A,\, B\right)"),
    ("A, -B", r"-B \text{ and } A"),
    ("[-A, B)", r"-A \le x < B"),
    ("Ax^2 + B", "B + Ax²"),
    ("y = Ax + B", "y - B = Ax"),
    (r"\frac{\pi}{A^{B}}", "π / A^{B}"),
    (r"\begin{pmatrix} A \\ B \end{pmatrix}", "(A, B)"),
]


@pytest.mark.parametrize(("gold", "answer"), SHAPES)
def test_one_changed_digit_or_one_more_term_makes_a_right_answer_wrong(grader, gold, answer):
    def filled(shape, numbers):
        return re.sub("[AB]", lambda name: numbers[name[0]], shape)

    rng = random.Random(answer)
    for _ in range(4):
        numbers = {name: str(rng.randint(11, 99)) for name in "AB"}
        name, place = rng.choice(re.findall("[AB]", answer)), rng.randrange(2)
        old = numbers[name]
        changed = old[:place] + rng.choice([digit for digit in "123456789" if digit != old[place]]) + old[place + 1 :]
        term = rng.choice(["+ 1", "- t", r"+ \sqrt{2}", "+ 10^{-9}", ", 7"])
        right = filled(answer, numbers)
        answers = [right, filled(answer, numbers | {name: changed}), f"{right} {term}"]
        verdicts = grader.grade_pairs([*map(boxed, answers)], [filled(gold, numbers)] * 3)
        assert [verdict.status for verdict in verdicts] == ["correct", "wrong", "wrong"], answers


def test_any_of_several_golds_will_do_but_not_all_of_them(grader):
    verdicts = grader.grade_pairs([*map(boxed, ["0.5", "Half", "1/2, half", "2"])], [any_of(["1/2", "half"])] * 4)
    assert [verdict.reward for verdict in verdicts] == [1, 1, 0, 0]


def test_boxes_side_by_side_match_only_a_gold_of_several_parts(grader):
    verdicts = grader.grade_pairs([r"\boxed{3} and \boxed{5}"] * 3, ["3", "5", "5,3"])
    assert [verdict.reward for verdict in verdicts] == [0, 0, 1]


def test_verdicts_on_random_fractions_agree_with_exact_arithmetic(grader):
    rng = random.Random(0)
    spellings = [r"\frac{{{}}}{{{}}}", r"\dfrac{{{}}}{{{}}}", "{}/{}"]
    completions, golds, expected = [], [], []
    for _ in range(60):
        top, bottom, factor = rng.randint(-99, 99), rng.randint(1, 10**12), rng.randint(1, 9)
        other = top * factor + rng.choice([0, 1]), bottom * factor
        golds.append(rng.choice(spellings).format(top, bottom))
        completions.append(boxed(rng.choice(spellings).format(*other)))
        expected.append(Fraction(top, bottom) == Fraction(*other))
    assert [verdict.reward for verdict in grader.grade_pairs(completions, golds)] == expected


def test_golds_that_are_not_maths_are_reported():
    with closing(MathsReward(GraderSettings(workers=1))) as maths:
        assert maths.text_only(["7", r"\frac{1}{2}", "t(0,4]", "x" * 3000]) == [2, 3]


def test_every_real_gold_verifies_against_itself(grader, benchmark_files):
    files = [path for path in benchmark_files.glob("*/*") if path.suffix in (".jsonl", ".parquet")]
    golds = sorted({problem.answer for path in files for problem in load_problems(str(path)).problems})
    verdicts = grader.grade_pairs([boxed(gold) for gold in golds], golds)
    assert len(golds) > 3000
    assert [gold for gold, verdict in zip(golds, verdicts, strict=True) if not verdict.reward] == []


def test_the_grader_agrees_with_the_labels_of_real_completions(grader, benchmark_files):
    with (benchmark_files / "completions" / "gsm8k_example_model_solutions.jsonl").open() as file:
        rows = [json.loads(line) for line in file]
    samples = [(row, sample) for row in rows for sample in row.values() if isinstance(sample, dict)]
    verdicts = grader.grade_pairs(
        [sample["solution"].replace("\nA:", "\nAnswer:") for _, sample in samples],
        [row["ground_truth"] for row, _ in samples],
    )
    assert len(verdicts) == 5276
    assert [verdict.reward for verdict in verdicts] == [sample["is_correct"] for _, sample in samples]
