r"""Tells LaTeX that was typed with one backslash from the escapes of JSON and YAML: `\theta` from a tab.

docs/data.md gives the rule, under "Backslashes".
"""

import logging
import re

logger = logging.getLogger(__name__)

DOUBLE_QUOTED = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_ESCAPE = re.compile(
    r"""\\(?:
      (?P<doubled> \\ )
    | (?P<command>  # as an escape, a character that no text holds, or a line or a cell that begins with no word
        [abevLNP][a-zA-Z]+ | f(?:rac|orall|box|lat|rown|rak|loor|ootnote\w*|ramebox|colorbox)
      | r(?:ight\w*|ho|angle|ceil|floor|brace|brack|[vV]ert|m|times|ef|ule|estriction|ank|oot|aisebox|enew\w+)
      | t(?:heta|imes|riangle\w*|frac|binom|ilde|anh|herefore|iny|hinspace|hicksim|woheadrightarrow|extstyle
          |ext[a-z]*(?=\ ?\{))
      | n(?:abla|ot(?:in|ag)?|ew(?:line|page|command)|[lg]eq\w*|su[bp]seteq|[lLrR](?:eft|ight)\w*arrow|[ew]arrow
          |atural|o(?:indent|number|limits|rmalsize)|gtr|equiv|v[dD]ash)
      )(?![a-zA-Z])
    | (?P<lookalike>  # as an escape, a line or a cell that begins with a word, a variable or a label
        n(?:u|eg|eq(?![\d ]*[=:])|(?:[ei]|mid|cong|sim|prec|succ)(?!\ ?[=.,:)_^])|(?:exists|parallel|less)(?!\ \w+\ ))
      | t(?:o|op|an|au|ag|ext|t|r) | [nrt][a-z]+(?=\{)
      )(?![a-zA-Z])
    | (?P<escape> ["'/0abefnrtvLNP\s] | x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | U[0-9a-fA-F]{8} )
    | (?P<unknown> [a-zA-Z]+ | . )
    )""",
    re.VERBOSE | re.DOTALL,
)
_DOLLARS = re.compile(r"\$[^$]*\$")
_INLINE_MATHS = re.compile(r"(?<!\w)\$(?: [^$]+ |(?! )[^$]+(?<! ))\$(?!\w)")
_DOUBLED_COMMAND = re.compile(r"\\\\(?:[a-zA-Z]{2}|[][(){}\\])")
_END_OF_PROSE = re.compile(r"(?:[.:?!;]|\\n|[^ -~]|\\u[0-9a-f]{4}) *\Z|(?<![\\a-zA-Z])[a-zA-Z]{3,}\Z")
_START_OF_EQUATION = re.compile(r" ?[=_^(,]| [-+] ")
_CONTEXT = 30


class Backslashes:
    """Doubles the backslashes of LaTeX in one source's quoted strings, and warns once of each kind of decision."""

    def __init__(self, source: str | None = None) -> None:
        self.source = source
        self._warned: set[str] = set()

    def in_json(self, text: str, first_line: int = 1) -> str:
        if "\\" not in text:
            return text
        line, counted = first_line, 0

        def mend(string: re.Match[str]) -> str:
            nonlocal line, counted
            line, counted = line + text.count("\n", counted, string.start()), string.start()
            return self.in_string(string[0], line)

        return DOUBLE_QUOTED.sub(mend, text)

    def in_string(self, quoted: str, line: int = 1) -> str:
        escapes = list(_ESCAPE.finditer(quoted))
        if all(escape.lastgroup in ("doubled", "escape") for escape in escapes):
            return quoted
        is_single = any(escape.lastgroup in ("command", "unknown") for escape in escapes)
        has_doubled = any(escape.lastgroup == "doubled" for escape in escapes)
        writer_doubles = has_doubled and (not is_single or bool(_DOUBLED_COMMAND.search(quoted)))
        row_breaks = is_single and (not writer_doubles or any(escape[0] == r"\end" for escape in escapes))
        # Each real escape, and each with the character before it: how this text ends its lines and its cells.
        plain = {quoted[e.start() - back : e.end()] for e in escapes if e.lastgroup == "escape" for back in (0, 1)}
        in_maths = _in_inline_maths(quoted)

        def mend(escape: re.Match[str]) -> str:
            if escape.lastgroup == "escape" or (escape.lastgroup == "doubled" and not row_breaks):
                return escape[0]
            if escape.lastgroup == "lookalike":
                if writer_doubles:
                    if not (escape.start() in in_maths and quoted[escape.start() - 1] == " "):
                        return escape[0]
                elif escape.start() not in in_maths and not _continues_formula(escape, plain):
                    self._warn(line, escape[0], "is read as a line break or a tab. If it is LaTeX, write two")
                    return escape[0]
            self._warn(line, escape[0], "is read as LaTeX, as are others like it. To be sure, write two")
            return escape[0].replace("\\", "\\\\")

        return _ESCAPE.sub(mend, quoted)

    def _warn(self, line: int, escape: str, reading: str) -> None:
        if self.source and reading not in self._warned:
            self._warned.add(reading)
            shown = escape if escape.isprintable() else "\\"
            logger.warning(f"{self.source}, line {line}: `{shown:.30}` has one backslash, and {reading}")


def protect_escapes(written: str) -> str:
    """JSON from `json.dumps`, with each real line break or tab that would be read as LaTeX spelled in digits."""
    if Backslashes().in_json(written) == written:
        return written
    digits = {"b": 8, "t": 9, "n": 10, "f": 12, "r": 13}
    return re.sub(r"\\(.)", lambda escape: f"\\u{digits[escape[1]]:04x}" if escape[1] in digits else escape[0], written)


def _in_inline_maths(quoted: str) -> set[int]:
    """Where the escapes start that stand between two dollar signs with no line break between them."""
    starts: set[int] = set()
    for pair in _DOLLARS.finditer(quoted):
        escapes = list(_ESCAPE.finditer(quoted, *pair.span()))
        if _INLINE_MATHS.match(quoted, pair.start()) and all(escape[0] != r"\n" for escape in escapes):
            starts.update(escape.start() for escape in escapes)
    return starts


def _continues_formula(escape: re.Match[str], plain: set[str]) -> bool:
    before, as_escape = escape.string[max(escape.start() - _CONTEXT, 0) : escape.start()], escape[0][:2]
    if _END_OF_PROSE.search(before):
        return False
    if before[-1] in " \"'([{=+-*/^_":
        return before[-1] + as_escape not in plain
    if escape[0] == r"\nu" and _START_OF_EQUATION.match(escape.string, escape.end()):
        return False
    return escape[0] == r"\neq" or as_escape not in plain
