"""Between text and token ids: the chat template, the model's stop tokens and its context length."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import transformers

from rft.data import Problem
from rft.errors import UserError
from rft.policy.loading import explained
from rft.policy.packing import Response
from rft.policy.template import ChatTemplate
from rft.reward.extract import THINKING_TAG
from rft.weights import base_model

BOX_INSTRUCTION = "Reason step by step, and put your final answer in \\boxed{}."
PROBLEM_LABEL = "Problem:"


class ChatTokenizer:
    """Wraps transformers' tokenizer, which is `hf`."""

    def __init__(
        self, source: str, chat: bool = True, system: str | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        base = base_model(source)
        with explained(base):
            config = transformers.AutoConfig.from_pretrained(base).get_text_config()
            # An adapter may bring a tokenizer of its own.
            has_own = base == source or transformers.utils.has_file(source, "tokenizer_config.json")
            self.hf = transformers.AutoTokenizer.from_pretrained(source if has_own else base)
        if len(self.hf) <= len(self.hf.all_special_ids):
            raise UserError(f"model: {source} has no tokenizer files; save the tokenizer beside the weights")
        self.chat, self.system = chat and bool(self.hf.chat_template), system
        if options and not self.chat:
            raise UserError("template_kwargs is set, but no chat template is in use: the model has none, or chat=false")
        self._template = ChatTemplate(self.hf, options or {})
        self.context: int | None = getattr(config, "max_position_embeddings", None)
        self._known_ids = len(self.hf)
        """Some models, such as Qwen, can sample ids past these, which have no text."""

        special = {token for token, added in self.hf.added_tokens_decoder.items() if added.special}
        self._hidden = {token for token in special if not THINKING_TAG.fullmatch(self.text([token]).strip())}
        """What a reward is not shown. It must see where the thinking starts and ends."""

        declared = [self._template.end_of_turn(), self.hf.eos_token_id, getattr(config, "eos_token_id", None)]
        with contextlib.suppress(OSError):
            declared.append(transformers.GenerationConfig.from_pretrained(base).eos_token_id)
        as_lists = [entry if isinstance(entry, list) else [entry] for entry in declared]
        self.eos_ids: list[int] = sorted({token for entry in as_lists for token in entry if token is not None})

    def room_for_prompt(self, max_new_tokens: int) -> int | None:
        if self.context is None:
            return None
        if max_new_tokens >= self.context:
            raise UserError(
                f"max_new_tokens ({max_new_tokens}) leaves no room for a prompt in the model's "
                f"context of {self.context} tokens"
            )
        return self.context - max_new_tokens

    def encode(
        self, problems: Sequence[Problem], instruction: str, examples: Sequence[tuple[str, str]] = ()
    ) -> list[list[int]]:
        """`examples` are questions with their replies, shown before each problem."""
        texts = [self._render(problem, instruction, examples) for problem in problems]
        # A chat template writes its own special tokens.
        return self.hf(texts, add_special_tokens=not self.chat, verbose=False)["input_ids"]

    def _render(self, problem: Problem, instruction: str, examples: Sequence[tuple[str, str]]) -> str:
        system = problem.system or self.system
        written = self._template.complete(problem.prompt, instruction) if self.chat else None
        if written:
            if examples or system:
                raise UserError("a prompt that is already in a chat template takes no system message and no --shots")
            return written
        messages = [{"role": "system", "content": system}] if system else []
        for question, reply in [*examples, (problem.prompt, "")]:
            request = f"{question}\n\n{instruction}" if instruction else question
            if examples and not self.chat:
                messages.append({"content": f"{PROBLEM_LABEL} {request}\nSolution: {reply}".rstrip()})
            else:
                messages.append({"role": "user", "content": request})
                messages += [{"role": "assistant", "content": reply}] if reply else []
        if not self.chat:
            return "\n\n".join(message["content"] for message in messages)
        return self._template.render(messages)

    def decode(self, responses: Sequence[Response]) -> list[str]:
        """What a reward reads: the text without the closing EOS, and with no special tokens but thinking tags."""
        bodies = [response.tokens if response.truncated else response.tokens[:-1] for response in responses]
        return [self.text([token for token in body if token not in self._hidden]) for body in bodies]

    def prompt_end(self, prompt: list[int]) -> str:
        """Enough of it to show a `<think>` that the chat template left open."""
        return self.text(prompt[-16:])

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """The text that each token adds to the one before it."""
        pieces = []
        for end, token in enumerate(tokens):
            before = tokens[max(end - 4, 0) : end]
            # A character can span tokens: it goes to the one that completes it.
            start = len(self.text(before).rstrip("\ufffd"))
            pieces.append(self.text([*before, token]).rstrip("\ufffd")[start:])
        return pieces

    def name(self, token: int) -> str:
        """Its text or, for a part of a character or an id past the tokenizer's, its number."""
        text = self.text([token])
        return text if text and "\ufffd" not in text else f"<{token}>"

    def text(self, tokens: Sequence[int]) -> str:
        known = [token for token in tokens if token < self._known_ids]
        if type(self.hf) is transformers.PreTrainedTokenizerFast:
            # No subclass has a say, and the wrapper's checks take longer than the decoding.
            return self.hf.backend_tokenizer.decode(known, skip_special_tokens=False)
        return self.hf.decode(known, clean_up_tokenization_spaces=False)
