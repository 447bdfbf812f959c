"""Finds the final answer in a completion, in time linear in its length."""

import re

from rft.data.golds import restore_backslashes
from rft.reward.boxes import boxed_answer
from rft.reward.spelling import CHANGES_THE_VALUE, NUMBER_WORDS
from rft.reward.verdict import Completions

_THINKING = r"(?:think|thinking|thought|reasoning)"
_OPENS_THINKING = rf"<(?:seed:)?{_THINKING}>|\[THINK\]|<\|begin_of_thought\|>|◁think▷"
_CLOSES_THINKING = rf"</(?:seed:)?{_THINKING}>|\[/THINK\]|<\|end_of_thought\|>|◁/think▷"
THINKING_TAG = re.compile(f"{_OPENS_THINKING}|{_CLOSES_THINKING}", re.I)
# The tag ends the prompt or begins the reply in it. An instruction that names the tag does neither.
_OPEN_IN_PROMPT = re.compile(
    rf"(?:{_OPENS_THINKING})\s*+\Z|(?:^|>|Assistant: ?)(?:{_OPENS_THINKING})(?:(?!<[^\s<>]+>|\[/?[A-Z]{{4}}|◁).)*+\Z",
    re.I | re.M | re.S,
)
_END_OF_TURN = re.compile(r"<\|(?:im_end|endoftext|eot_id|end_of_text)\|>|<\uff5cUser\uff5c>|<end_of_turn>|</s>")
# Where special tokens are dropped, a role's name is all that is left of a turn's start.
_USERS_TURN = re.compile(r"(?:\n[#* ]*+|[.}$] ?)(?:Human|User|USER)\**+:|(?:\n|<\|im_start\|>)user\n")
_NEXT_QUESTION = re.compile(r"\n[#* ]*+(?:Question|Q|Problem|问题)(?: ?\d+)?\**+[:\uff1a]")
_ITS_ANSWER = re.compile(r"\n[#* ]*+(?:Answer|A|Solution|Assistant|答案)(?: ?\d+)?\**+[:\uff1a]")
_ANSWER_LABEL = re.compile(
    r"(?:^|(?<=[.!>}。])|\b(?:so|thus|hence|therefore),? (?:the )?)[ \t*#_$-]{0,20}+(?:\\text(?:bf)?\{)?"
    r"(?:(?:my |our |the )?(?:final |correct )?answer|(?:最终)?答案)[*_}]*+ ?[:\uff1a](?:[*_]++| ?\}|</\w+>)?"
    r"|^(?:#{1,6} |\*\*)[*_]*+(?:final )?answer[*_ \t\r]*+$|<(?:final_)?answer>"
    r"|(?<!#)####(?= ?\$?-?\d++(?:[.,/]\d++)*+\s*+\Z)",
    re.I | re.M,
)
_LABEL_WORD = re.compile("[Aa]nswer|ANSWER|答案|####")
# Only a number or one formula that ends its sentence, since "the answer is even" takes nothing back.
_CORRECTION = re.compile(
    r"(?:the|my|our|final|correct) answer is[ :*]++"
    r"(?:(-?\d++(?:[.,/]\d++)*+)|\$([^$\n]{1,200}+)\$|\\\(([^\n]{1,200}?)\\\))\**+(?:\.?[ \t\r]*+$|\. )",
    re.I | re.M,
)
_STATEMENT = re.compile(r"[A-Za-z]+ (?:(?! (?:is|are) ).){0,200}? ?\b(?:is|are|equals):? ([-\d$\\].*)")
_DIGITS = re.compile(r"-?\d+(?:\.\d+)?")
_CHOICE = re.compile(r"(?:\\text\w*\{)?\(?[A-J]\)? ?\}?")
_BEFORE_ANSWER = re.compile(r"(?:[\s*]|\\\[|\$\$|<\w+>|[Tt]he (?:final )?answer is\b)*+")
_AFTER_ANSWER = re.compile(r"\n|</\w+>|<\|\w+\|>")
_PROSE = re.compile(r"(?:[^\W\d_]{2,}+|\b[Ia]\b|\\text|\\[][() $]|[\s.,:'$*{}])*+")
_DOUBT = re.compile(r"\b(?:not?|or|minus|negative|wrong|hundred|thousand|\w+illion)\b", re.I)
_TAKES_BACK = re.compile(r"n['\u2019]t\b|\b(?:no|not|cannot|un(?:able|sure)|give up|sorry|wrong|fail\w*)\b", re.I)
_WORD_BEFORE, _WORD_AFTER = re.compile(r"(\w+)(?: of)?\W*+\Z"), re.compile(r"[\s$*{}]*+(\w+)")


def extract_answers(group: Completions) -> list[str | None]:
    truncated = group.truncated or [False] * len(group.texts)
    return [extract_answer(text, group.prompt_end, cut) for text, cut in zip(group.texts, truncated, strict=True)]


def extract_answer(completion: str, prompt: str = "", truncated: bool = False) -> str | None:
    """The last box or `Answer:` label, whichever is later. No number is guessed from prose.

    Thinking that has ended counts only if the response finished without another answer. Other thinking never does.
    """
    *thoughts, rest = re.split(_CLOSES_THINKING, _first_turn(restore_backslashes(completion)), flags=re.I)
    if not thoughts and _OPEN_IN_PROMPT.search(prompt):
        return None
    reply, *unfinished = re.split(_OPENS_THINKING, rest, maxsplit=1, flags=re.I)
    answer = _final_answer(reply)
    if answer or not thoughts or unfinished or truncated:
        return answer
    answer = _final_answer("\n".join([*thoughts, reply]))
    names_another = set(_DIGITS.findall(reply)) - set(_DIGITS.findall(answer or ""))
    return None if names_another or _TAKES_BACK.search(reply) else answer


def _first_turn(completion: str) -> str:
    """A model that does not stop goes on to make up the user's next turn, or another question, and answers that."""
    completion = _END_OF_TURN.split(completion, maxsplit=1)[0]
    thinking = re.search(_CLOSES_THINKING, completion, re.I)
    start = thinking.end() if thinking else len(completion) - len(completion.lstrip())
    turn = _USERS_TURN.search(completion, start)
    completion = completion[: turn.start() + 1] if turn else completion
    # A question is a new one if an answer came before it, and it gets an answer of its own.
    answered = re.search(r"\\boxed|Answer\**:|####", completion)
    question = answered and _NEXT_QUESTION.search(completion, max(start, answered.end()))
    if question and _ITS_ANSWER.search(completion, question.end()) and _final_answer(completion[: question.start()]):
        return completion[: question.start()]
    return completion


def _final_answer(reply: str) -> str | None:
    boxed, end = boxed_answer(reply)
    labelled = _labelled_answer(reply, end)
    # After a boxed choice, the sentence gives that choice's text.
    if not labelled and boxed and not _CHOICE.fullmatch(boxed):
        corrections = ["".join(groups).strip() for groups in _CORRECTION.findall(reply, end)]
        labelled = next((text for text in reversed(corrections) if r"\boxed" not in text), None)
    if not labelled or (boxed and _restates(labelled, boxed)):
        return boxed or None
    return _stated_value(labelled)


def _labelled_answer(text: str, start: int) -> str | None:
    # The pattern is slow, so it starts near the first word that it could match.
    near = _LABEL_WORD.search(text, start)
    ends = near and [label.end() for label in _ANSWER_LABEL.finditer(text, max(start, near.start() - 80))]
    if not ends:
        return None
    rest = _BEFORE_ANSWER.sub("", text[ends[-1] :], count=1)
    answer = _AFTER_ANSWER.split(rest, maxsplit=1)[0].strip(" \t\r*")
    return answer if r"\boxed" not in answer else None


def _stated_value(labelled: str) -> str:
    """`42` of `The number of chairs is 42. I hope that helps.` Words that cast doubt keep the whole text."""
    sentence, *rest = re.split(r"(?<=[\d$)}])\. (?=[A-Z])", labelled, maxsplit=1)
    if _DOUBT.search(labelled) or _TAKES_BACK.search(labelled) or re.search(r"\d", "".join(rest)):
        return labelled
    statement = _STATEMENT.fullmatch(sentence)
    return statement[1] if statement else sentence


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
