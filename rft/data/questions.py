"""The question in a row: text, a chat, or the parts of a problem that is spread over columns."""

import itertools
import re
from collections.abc import Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from rft.data.rows import cell_text, structure

# Requests for an answer's format, from DAPO and from verl's GSM8K, that would compete with the trainer's.
_OPENING_REQUEST = (
    "Solve the following math problem step by step. The last line of your response should be of the form "
    "Answer: $Answer (without quotes) where $Answer is the answer to the problem."
)
_CLOSING_REQUESTS = (
    'Remember to put your answer on its own line after "Answer:".',
    'Let\'s think step by step and output the final answer after "####".',
)
_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "bot": "assistant", "developer": "system"}
_COPIED_SHARE = 0.8


class Chat(NamedTuple):
    system: str
    question: str
    reply: str | None


def read_chat(value: Any) -> Chat | None:
    """None if the cell holds no list."""
    turns = structure(value)
    if not isinstance(turns, list) or not turns:
        return None
    messages = [as_message(turn) for turn in turns]
    text_of = {message["role"]: _message_text(message["content"]) for message in messages}
    roles = [message["role"] for message in messages]
    if not re.fullmatch("(system )?user( assistant)?", " ".join(roles)):
        raise ValueError(f"a chat prompt is one user message, after an optional system message, not {roles!s:.200}")
    return Chat(text_of.get("system", ""), bare_question(text_of["user"]), text_of.get("assistant"))


def ends_in_reply(value: Any) -> bool:
    try:
        chat = read_chat(value)
    except ValueError:
        return False
    return bool(chat and chat.reply)


def as_message(turn: Any) -> dict[str, Any]:
    """With a `role` and a `content`, which ShareGPT calls `from` and `value`."""
    role = isinstance(turn, dict) and (turn.get("role") or turn.get("from"))
    if not role:
        raise ValueError("the prompt is a list, but not of messages with a `role` and a `content`")
    role = str(role).lower()
    return {"role": _ROLES.get(role, role), "content": turn.get("content") or turn.get("value")}


def _message_text(content: Any) -> str:
    if not isinstance(content, list):
        return cell_text(content)
    if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        raise ValueError("a message holds something other than text")
    return "\n".join(cell_text(part.get("text")) for part in content)


def bare_question(prompt: str) -> str:
    for request in _CLOSING_REQUESTS:
        prompt = prompt.removesuffix(request)
    return prompt.removeprefix(_OPENING_REQUEST).strip()


def part_text(value: Any) -> str:
    """A list of passages is its lines."""
    lines = structure(value, any_list=True)
    if isinstance(lines, list) and all(isinstance(line, str) for line in lines):
        return "\n".join(lines).strip()
    return cell_text(value)


def is_copied(part: str, prompt: str) -> bool:
    """Whether the prompt already says this, perhaps in other typesetting. A word or two recur by chance."""
    words, prompt_words = (re.findall(r"[a-z\d]+|[^\W_]|[-+*/=<>]", text.casefold()) for text in (part, prompt))
    if len(words) < 4:
        return words == prompt_words
    pairs = set(itertools.pairwise(words))
    return len(pairs & set(itertools.pairwise(prompt_words))) >= _COPIED_SHARE * len(pairs)


def options_text(value: Any, gold: str) -> str:
    """One option a line. They get letters unless the gold is an option's text, which a letter would not match."""
    options = structure(value, any_list=True)
    if isinstance(options, dict) and isinstance(options.get("text"), list):
        options = dict(zip(options.get("label") or ascii_uppercase, options["text"], strict=False))
    elif isinstance(options, list) and options and all(isinstance(o, dict) and "label" in o for o in options):
        options = {option["label"]: option.get("text") for option in options}
    if isinstance(options, dict):
        labelled = {str(label): cell_text(option) for label, option in options.items() if cell_text(option)}
    elif isinstance(options, list):
        texts = [cell_text(option) for option in options]
        if _carry_letters(texts):
            return "\n".join(texts)
        if len(texts) > len(ascii_uppercase):
            raise ValueError(f"{len(texts)} options are more than there are letters")
        labelled = dict(zip(ascii_uppercase, texts, strict=False))
    else:
        return cell_text(value)
    if gold not in labelled and gold in labelled.values():
        return "\n".join(f"- {text}" for text in labelled.values())
    if gold.isdecimal() and gold not in labelled and int(gold) <= len(labelled):
        raise ValueError(
            f"the answer {gold} is neither the letter nor the text of an option, and may count them from 0 or from 1. "
            "Write the letter, or leave the options out by naming the prompt with --prompt-column or data.prompt_column"
        )
    return "\n".join(f"{label}. {text}" for label, text in labelled.items())


def _carry_letters(texts: Sequence[str]) -> bool:
    return all(re.match(rf"\(?{a} ?[).:]", text, re.I) for a, text in zip(ascii_uppercase, texts, strict=False))
