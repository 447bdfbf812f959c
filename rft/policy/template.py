"""A model's chat template, with the user's options for it."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import jinja2

from rft.errors import UserError, suggest

_TEMPLATED = re.compile(
    r"\A(?:<[|\uff5c][^<>\n]+[|\uff5c]>|<s>|<bos>|<start_of_turn>|\[INST\]|\[gMASK\])"
    r"|(?:<\|im_start\|>assistant|\[/INST\]|\sAssistant:|\n### Response:)\s*(?:<think>)?\Z"
)
_TRAINERS_OWN = {"messages", "tokenize", "add_generation_prompt"}
_PLACEHOLDER = "QUESTION"


class ChatTemplate:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        self.tokenizer, self.options = tokenizer, options
        code = " ".join(re.findall(r"\{[{%].*?[}%]\}", str(tokenizer.chat_template), re.DOTALL))
        known = set(re.findall(r"[a-z_]\w+", code)) - _TRAINERS_OWN
        if unread := [name for name in options if name not in known]:
            hint = suggest(unread[0], {name for name in known if "_" in name} or known)
            raise UserError(f"template_kwargs: the model's chat template has no option {unread[0]}. {hint}")

    def render(self, messages: list[dict[str, str]]) -> str:
        try:
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **self.options
            )
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise UserError(
                f"the model's chat template refuses the prompt: {error}. See data.chat and data.template_kwargs"
            ) from None

    def complete(self, prompt: str, instruction: str) -> str | None:
        """A prompt that is already in this template, with the instruction in its last message. None for bare text."""
        opening, ending = self._around_the_question
        if ending.strip() and prompt.endswith(ending.rstrip()) and (_TEMPLATED.search(prompt) or opening in prompt):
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

    @cached_property
    def _around_the_question(self) -> tuple[str, str]:
        opening, _, ending = self.render([{"role": "user", "content": _PLACEHOLDER}]).rpartition(_PLACEHOLDER)
        return opening, ending
