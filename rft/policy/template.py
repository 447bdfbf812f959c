"""A model's chat template, with the user's options for it."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jinja2

from rft.errors import UserError, suggest

# How a prompt that is already in some chat template starts or ends.
_TEMPLATED = re.compile(
    r"\A(?:<[|\uff5c][^<>\n]+[|\uff5c]>|<s>|<bos>|<start_of_turn>|\[INST\]|\[gMASK\])"
    r"|(?:<\|im_start\|>assistant|\[/INST\]|\sAssistant:|\n### Response:)\s*(?:<think>)?\Z"
)
_TRAINERS_OWN = {"messages", "tokenize", "add_generation_prompt"}
_PLACEHOLDER = "QUESTION"
_REFUSALS = (jinja2.TemplateError, TypeError, ValueError)


class ChatTemplate:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self.tokenizer, self.options = tokenizer, options
        code = " ".join(re.findall(r"\{[{%].*?[}%]\}", str(tokenizer.chat_template), re.DOTALL))
        known = set(re.findall(r"[a-z_]\w+", code)) - _TRAINERS_OWN
        unread = [name for name in options if name not in known]
        if unread:
            hint = suggest(unread[0], {name for name in known if "_" in name} or known)
            raise UserError(f"template_kwargs: the model's chat template has no option {unread[0]}. {hint}")

    def render(self, messages: list[dict[str, str]]) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **self.options
            )
        except _REFUSALS as error:
            raise UserError(
                f"the model's chat template refuses the prompt: {error}. See data.chat and data.template_kwargs"
            ) from None

    def complete(self, prompt: str, instruction: str) -> str | None:
        """A prompt that is already in this template, with the instruction in its last message. None for bare text."""
        opening, ending = self._around_the_question
        ends_like_it = ending.strip() and prompt.endswith(ending.rstrip())
        if ends_like_it and (_TEMPLATED.search(prompt) or opening in prompt):
            start, bos = prompt.removesuffix(ending.rstrip()), self.tokenizer.bos_token
            if bos and opening.startswith(bos):  # often left for the tokenizer to add
                start = bos + start.removeprefix(bos)
            return (f"{start}\n\n{instruction}" if instruction else start) + ending
        if _TEMPLATED.search(prompt):
            raise UserError(
                f"the prompt {prompt[:60]!r} already holds a chat template, and does not end as the model's own does, "
                f"with {ending!r}. Give the bare question, or send it as it is with data.chat=false and "
                'data.instruction="" (for rft eval, --chat false --instruction "")'
            )
        return None

    def end_of_turn(self) -> int | None:
        """The token with which the template closes a reply, if that is an added token such as `<|im_end|>`."""
        turns = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _PLACEHOLDER}]
        try:
            chat = self.tokenizer.apply_chat_template(turns, tokenize=False)
        except _REFUSALS:  # as when there is no template
            return None
        _, found, after = chat.rpartition(_PLACEHOLDER)
        added = self.tokenizer.get_added_vocab()
        closing = [text for text in added if found and after.lstrip().startswith(text)]
        return added[max(closing, key=len)] if closing else None

    @cached_property
    def _around_the_question(self) -> tuple[str, str]:
        opening, _, ending = self.render([{"role": "user", "content": _PLACEHOLDER}]).rpartition(_PLACEHOLDER)
        return opening, ending
