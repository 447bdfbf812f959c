"""Finds the final answer in a completion, in time linear in its length."""

import re

from rft.data.golds import last_boxes, restore_backslashes
from rft.reward.spelling import CHANGES_THE_VALUE, NUMBER_WORDS

_THINKING = r"(?:think|thinking|thought|reasoning)"
_OPENS_THINKING = rf"<(?:seed:)?{_THINKING}>|\[THINK\]|<\|begin_of_thought\|>|◁think▷"
_CLOSES_THINKING = rf"</(?:seed:)?{_THINKING}>|\[/THINK\]|<\|end_of_thought\|>|◁/think▷"
# The tag ends the prompt or begins the reply in it. An instruction that names the tag does neither.
_OPEN_IN_PROMPT = re.compile(
    rf"(?:{_OPENS_THINKING})\s*+\Z|(?:^|>|Assistant: ?)(?:{_OPENS_THINKING})(?:(?!<[^\s<>]+>|\[/?[A-Z]{{4}}|◁).)*+\Z",
    re.I | re.M | re.S,
)
_ANSWER_LABEL = re.compile(
    r"(?:^|(?<=[.!>}。])|\b(?:so|thus|hence|therefore),? (?:the )?)[ \t*#_$-]{0,20}+(?:\\text(?:bf)?\{)?"
    r"(?:(?:my |our |the )?(?:final |correct )?answer|(?:最终)?答案)[*_}]*+ ?[:\uff1a](?:[*_]++| ?\}|</\w+>)?"
    r"|^(?:#{1,6} |\*\*)[*_]*+(?:final )?answer[*_ \t\r]*+$|<(?:final_)?answer>",
    re.I | re.M,
)
_LABEL_WORD = re.compile("[Aa]nswer|ANSWER|答案")
# Only a number or one formula that ends its sentence, since "the answer is even" takes nothing back.
_CORRECTION = re.compile(
    r"(?:the|my|our|final|correct) answer is[ :*]++"
    r"(?:(-?\d++(?:[.,/]\d++)*+)|\$([^$\n]{1,200}+)\$|\\\(([^\n]{1,200}?)\\\))\**+(?:\.?[ \t\r]*+$|\. )",
    re.I | re.M,
)
_CHOICE = re.compile(r"(?:\\text\w*\{)?\(?[A-J]\)? ?\}?")
_BEFORE_ANSWER = re.compile(r"(?:[\s*]|\\\[|\$\$|<\w+>|[Tt]he (?:final )?answer is\b)*+")
_AFTER_ANSWER = re.compile(r"\n|</\w+>|<\|\w+\|>")
_PROSE = re.compile(r"(?:[^\W\d_]{2,}+|\b[Ia]\b|\\text|\\[][() $]|[\s.,:'$*{}])*+")
_DOUBT = re.compile(r"\b(?:not?|or|minus|negative|wrong|hundred|thousand|\w+illion)\b", re.I)
_WORD_BEFORE, _WORD_AFTER = re.compile(r"(\w+)(?: of)?\W*+\Z"), re.compile(r"[\s$*{}]*+(\w+)")


def extract_answer(completion: str, prompt: str = "") -> str | None:
    """The last box or `Answer:` label outside the thinking, whichever is later. No number is guessed from prose."""
    reply = _reply(restore_backslashes(completion), prompt)
    parts, end = last_boxes(reply)
    boxed, labelled = ", ".join(_without_echo(parts)), _labelled_answer(reply, end)
    # After a boxed choice, the sentence gives that choice's text.
    if not labelled and boxed and not _CHOICE.fullmatch(boxed):
        corrections = ["".join(groups).strip() for groups in _CORRECTION.findall(reply, end)]
        labelled = next((text for text in reversed(corrections) if r"\boxed" not in text), None)
    return labelled if labelled and not (boxed and _restates(labelled, boxed)) else boxed or None


def _reply(completion: str, prompt: str) -> str:
    """What follows the last thinking that ended, up to any that did not."""
    *thinking, reply = re.split(_CLOSES_THINKING, completion, flags=re.I)
    if not thinking and _OPEN_IN_PROMPT.search(prompt):
        return ""
    return re.split(_OPENS_THINKING, reply, maxsplit=1, flags=re.I)[0]


def _without_echo(parts: list[str]) -> list[str]:
    """An answer that is given twice in a row counts once. A part that repeats within it stays."""
    distinct = list(dict.fromkeys(parts))
    return distinct if parts and parts == distinct * (len(parts) // len(distinct)) else parts


def _labelled_answer(text: str, start: int) -> str | None:
    # The pattern is slow, so it starts near the first word that it could match.
    near = _LABEL_WORD.search(text, start)
    ends = near and [label.end() for label in _ANSWER_LABEL.finditer(text, max(start, near.start() - 80))]
    if not ends:
        return None
    rest = _BEFORE_ANSWER.sub("", text[ends[-1] :], count=1)
    answer = _AFTER_ANSWER.split(rest, maxsplit=1)[0].strip(" \t\r*")
    return answer if r"\boxed" not in answer else None


def _restates(labelled: str, boxed: str) -> bool:
    """Whether the label's answer is the box's with only words around it, as in `She has 18 eggs.`"""
    in_digits = re.sub(r"[a-z]+", lambda word: str(NUMBER_WORDS.get(word[0], word[0])), labelled)
    before, found, after = (labelled if boxed in labelled else in_digits).partition(boxed)
    stands_alone = not re.search(r"[\w.]", before[-1:]) and not after[:1].isalnum()
    words = f"{before} {after}"
    if not (found and stands_alone and _PROSE.fullmatch(words)) or _DOUBT.search(words):
        return False
    neighbours = [*_WORD_BEFORE.findall(before[-40:]), *_WORD_AFTER.findall(after[:40])[:1]]
    return not any(word in ("squared", "cubed") or CHANGES_THE_VALUE.fullmatch(word) for word in {*neighbours} - {"is"})
