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

BOX_INSTRUCTION = "Reason step by step, and put your final answer in \\boxed{}."
PROBLEM_LABEL = "Problem:"


class TextCodec:
    def __init__(
        self, source: str, chat: bool = True, system: str | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        with explained(source):
            config = transformers.AutoConfig.from_pretrained(source).get_text_config()
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        if len(self.tokenizer) <= len(self.tokenizer.all_special_ids):
            raise UserError(f"model: {source} has no tokenizer files; save the tokenizer beside the weights")
        self.chat, self.system = chat and bool(self.tokenizer.chat_template), system
        if options and not self.chat:
            raise UserError("template_kwargs is set, but no chat template is in use: the model has none, or chat=false")
        self._template = ChatTemplate(self.tokenizer, options or {})
        self.context: int | None = getattr(config, "max_position_embeddings", None)
        self._known_ids = len(self.tokenizer)
        declared: list[Any] = [self.tokenizer, config]
        with contextlib.suppress(OSError):
            declared.append(transformers.GenerationConfig.from_pretrained(source))
        entries = [getattr(place, "eos_token_id", None) for place in declared]
        ids = [entry if isinstance(entry, list) else [entry] for entry in entries]
        self.eos_ids: list[int] = sorted({token for group in ids for token in group if token is not None})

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
        return self.tokenizer(texts, add_special_tokens=not self.chat, verbose=False)["input_ids"]

    def _render(self, problem: Problem, instruction: str, examples: Sequence[tuple[str, str]]) -> str:
        system = problem.system or self.system
        if self.chat and (written := self._template.complete(problem.prompt, instruction)):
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
        """The text without the closing EOS. Some models can sample ids past the tokenizer's: those have none."""
        bodies = [response.tokens if response.truncated else response.tokens[:-1] for response in responses]
        known = [[token for token in body if token < self._known_ids] for body in bodies]
        return [self.text(body, skip_special_tokens=True) for body in known]

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """The text that each token adds to the one before it."""
        pieces = []
        for end, token in enumerate(tokens):
            before = [earlier for earlier in tokens[max(end - 4, 0) : end] if earlier < self._known_ids]
            # A character can span tokens: it goes to the one that completes it.
            start = len(self.text(before).rstrip("\ufffd"))
            pieces.append(self.text([*before, token]).rstrip("\ufffd")[start:] if token < self._known_ids else "")
        return pieces

    def name(self, token: int) -> str:
        """Its text or, for a part of a character or an id past the tokenizer's, its number."""
        text = self.text([token]) if token < self._known_ids else ""
        return text if text and "\ufffd" not in text else f"<{token}>"

    def text(self, tokens: list[int], skip_special_tokens: bool = False) -> str:
        if type(self.tokenizer) is transformers.PreTrainedTokenizerFast:
            # No subclass has a say, and the wrapper's checks take longer than the decoding.
            return self.tokenizer.backend_tokenizer.decode(tokens, skip_special_tokens=skip_special_tokens)
        return self.tokenizer.decode(
            tokens, skip_special_tokens=skip_special_tokens, clean_up_tokenization_spaces=False
        )
