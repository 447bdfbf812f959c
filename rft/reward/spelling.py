"""Rewrites the many spellings of an answer in one subset of LaTeX."""

import re
import unicodedata
from fractions import Fraction

from rft.data.notation import normalise

# Stands before each word that was set as text, and so is no product of variables.
TEXT = "~"
DECIMAL = r"(?:\d+(?:\.\d+)?|\.\d+)"
FUNCTIONS = r"(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp|sqrt"

_SIGNS = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\u2796", "-"),
    **dict.fromkeys("\u00d7\u00b7\u22c5\u2219\u2022\u2217\u2715\u2716\u2a2f", r"\cdot "),
    **dict.fromkeys("\u00f7\u2044\u2215", "/"),
    **dict.fromkeys("\u00ba\u02da", "°"),
    **dict.fromkeys("≤≦⩽", r"\le "),
    **dict.fromkeys("≥≧⩾", r"\ge "),
    **{"√": r"\sqrt ", "∛": r"\sqrt[3]", "∜": r"\sqrt[4]", "±": r"\pm ", "∓": r"\mp ", "∞": r"\infty "},
    **{"≠": r"\ne ", "≈": r"\approx ", "∈": r"\in ", "\u222a": r"\cup ", "∩": r"\cap ", "\u2216": r"\setminus "},
    **{
        "∅": r"\{\}",
        "\u211d": r"\mathbb{R}",
        "\u2124": r"\mathbb{Z}",
        "\u2115": r"\mathbb{N}",
        "\u211a": r"\mathbb{Q}",
    },
    **{"⌊": r"\lfloor ", "⌋": r"\rfloor ", "⌈": r"\lceil ", "⌉": r"\rceil ", "⟨": "(", "⟩": ")", "\u2223": "|"},
    **{"∠": r"\angle ", "△": r"\triangle ", "\u2236": ":", "、": ", ", "\uff0c": ", ", "。": "."},
    **{"或": " or ", "且": " and "},
}
_SYNONYMS = {
    r"leq(?:slant|q)?": r"\le ",
    r"geq(?:slant|q)?": r"\ge ",
    r"neq|not ?=": r"\ne ",
    "lt": "<",
    "gt": ">",
    "times|ast": r"\cdot ",
    "div": "/",
    "[cs]frac|nicefrac": r"\frac",
    "[dt]binom": r"\binom",
    "[lr]?vert|mid": "|",
    "colon": ":",
    "langle": "(",
    "rangle": ")",
    "lbrack": "[",
    "rbrack": "]",
    "lbrace": r"\{",
    "rbrace": r"\}",
    "emptyset|varnothing": r"\{\}",
    "backslash|smallsetminus": r"\setminus ",
    "[lc]dots": r"\dots ",
    "lor|vee": " or ",
    "land|wedge": " and ",
    "(?:text)?degree": "°",
    "euro": "€",
    "pounds": "£",
    "textdollar": "¤",
    "surd": r"\sqrt ",
    "varphi": r"\phi ",
    "varepsilon": r"\epsilon ",
    "imath": "i",
    "q?quad": " ",
    r"(?:left|right)\.?|middle|[bB]igg?[lr]?|textstyle|rm|bf|it|[lL]arge|[hH]uge|small|num": "",
}
_SMALL = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_CARDINALS = dict(zip(f"{_SMALL} {_TENS}".split(), [*range(20), *range(20, 100, 10)], strict=True))
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fifth": 5, "eighth": 8, "ninth": 9, "twelfth": 12}
NUMBER_WORDS = _CARDINALS | _ORDINALS | {re.sub("y$", "ie", word) + "th": n for word, n in _CARDINALS.items()}

_GROUP = r"\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"
_FONT = re.compile(
    rf"\\(text[a-z]*|mbox|si|unit|math(?:rm|bf|it|sf|tt)|operatorname|boldsymbol|bm|underline|boxed) ?{_GROUP}"
)
_TAKES_ARGUMENTS = re.compile(r"\\frac|\\binom|\\sqrt(?: ?\[[^]]*\])?|\\overline|\\bar|\\dot(?!s)|[_^]")
_ARGUMENT = re.compile(rf"-?{DECIMAL}|\\[a-zA-Z]+|-?[a-zA-Z]")
# Only the ending that fits the number, since `6st` and `a + 2nd` are products.
_ORDINAL = r"(?<![\w.+/(-])(?<![-+] )(?:~?the )?(?:{})(?= *(?:$|,| ~?[a-z]{{3}}))".format(
    "|".join(
        rf"(\d*{last})(?: *~|[-^]~?)?(?:{ending}|\^\{{ *~?{ending} *\}})"
        for last, ending in [("1", "st"), ("2", "nd"), ("3", "rd"), (r"(?:[04-9]|1\d)", "th")]
    )
)
_RECURRING = r"(?<=\.)(\d) ?~?(?:repeating|recurring)"
_DIGITS = re.compile(r"\d+(?:,\d+)+")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_OPTION = re.compile(
    r"(?:(?i:option|choice) )?(?:[(\[] ?([A-J]) ?[)\]][.:]?|\(?([a-j])\)(?= |$)|([A-J])(?: ?[).:]|$|(?= [\d(])))"
    r"(?! ?(?:[+^/=<>!]|\\cdot))(.*)"
)
_ANOTHER_OPTION = re.compile(
    r"(?:^|[,;/&]|\b(?:or|and|but|so|is)) *[A-H] *(?:$|[,;]|[A-H]\b(?<= .))|\b[A-J] ?[)\]]|(?:^| )\(?[a-j]\)"
    r"|\b[A-J][.:] |^ *is (?:not|wrong|incorrect|false)"
)
# Words that are no unit of the number beside them.
CHANGES_THE_VALUE = re.compile(
    r"or|and|not?|is|if|but|maybe|least|most|than|plus|minus|negative|over|divided|factorial|root|power|mod|twice"
    r"|never|wrong|incorrect|false|onwards?|doubled?|tripled?|dozens?|half|halves|thirds|tens"
    r"|(?:hundred|thousand|\w+illion)\w*|lakhs?|crores?|grand|mil|[bm]l?n"
    r"|\w*(?:fif|four|six|ven|eigh|nin|teen|ten|twelf|tie)ths|alpha|beta|gamma|theta|lambda|omega|phi|tau"
    r"|\w*[十百千万亿或倍半]\w*",
    re.I,
)


def respell(answer: str) -> str:
    answer = _from_unicode(answer)
    # Before `normalise`, which drops the marks that tell thousands from lists, and money from maths.
    answer = re.sub(r"(?<=\d)(?:,\\! *|\{,\}|\\,)(?=\d{3}(?!\d))", "", answer)
    answer = re.sub(r"(?<=\d)\{,\}(?=\d)", ".", answer)
    answer = re.sub(r"^(\*\*|`)(.+)\1$", r"\2", answer)
    answer = re.sub(r"\\(?:SI|qty)\{([^{}]*)\}", r"\1 \\si", answer)
    answer = re.sub(r"\$,\$", ", ", answer.replace(r"\$", "¤").replace(TEXT, " "))
    answer = re.sub(r"\\\\(?=[a-z]{2})", r"\\", answer) if r"\begin" not in answer else answer
    answer = re.sub(r"([\d}]|\\pi) ?\\[,; ] ?([ms])(?=$|[/^$])", r"\1\\text{ \2}", answer)  # set apart: a unit
    answer = normalise(answer)
    answer = re.sub(r"\\(?:(?:text)?color|hspace) ?\{[^{}]*\}", " ", answer)
    for pattern, replacement in _SYNONYMS.items():
        answer = re.sub(rf"\\(?:{pattern})(?![a-zA-Z])", replacement.replace("\\", r"\\"), answer)
    while (plainer := _FONT.sub(_without_font, answer)) != answer:
        answer = plainer
    for pattern, replacement in [
        (r"(?<![.\s])\s*\.\s*$|\( *\)|^ *(?:\\approx|=)", ""),
        (r"\{:\}", ":"),
        (r"^ *(?:~?US ?(?=¤)|~?USD ?(?=\d))¤?", "¤"),
        (r"^ *~?(?:Rs\.?|INR) *(?=\d)", "₹"),
        (r"\\frac\{ *(~[^{}]+)\}\{ *(~[^{}]+)\}", r"\1/\2"),
        (r"^ *\]([^][]*,[^][]*[][]) *$", r"(\1"),
        (r"^ *([(\[][^][]*,[^][]*)\[ *$", r"\1)"),
        (r"\.\.\.+", r"\\dots "),
        (r"\*\*", "^"),
        (r"\*", r"\\cdot "),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"\\%", "%"),
        (r"(?:\{\})?\^ ?(?:\\circ|°|o\b|\{ ?(?:\\circ|[°o]) ?\})", "°"),
        (r"(?<![\\a-zA-Z])~?(?:infinity|inf|oo)\b", r"\\infty "),
        (rf"(?<![\\a-zA-Z])~?({FUNCTIONS}|pi)(?![a-zA-Z])", r"\\\1"),
        (r"(?<=[)\]}]) *~?U *(?=[(\[]|\\\{)", r"\\cup "),
        (r"(?:\{|^)([^{},=]*)\\over(?![a-z])([^{},]*)(?:\}|$)", r"\\frac{\1}{\2}"),
        (r"\\log_(\d)(\d+)$", r"\\log_\1 \2"),
        (r"\\mu ?~|(?<=\d )\\mu (?=[mgsLF]$)", "~micro"),
        (r"(?<=\d) (~?[kM])? ?\\Omega *$", r" \1ohm"),
        (r"(?<=[cmk]m|ft| m|~m|\(m)([23])\b", r"^\1"),
        (r"\{([^{}]*)\\choose([^{}]*)\}", r"\\binom{\1}{\2}"),
        (_ORDINAL, r"\1\2\3\4"),
        (r"^ *~?all ~?real(?:s| ~?numbers) *$|(?<=\\in ) *R\b", r"\\mathbb{R}"),
        (r"\\mathbb ?\{R\}(?:\^\+|\^\{\+\}|_\{> ?0\})", r"(0, \\infty)"),
        (r"^\{( *[a-z][^{}|]*\|.*)\}$", r"\\{\1\\}"),
        (r"^ *~?(?:one|a)[- ]~?half *$", "1/2"),
        (r"^ *~?(?:[Nn]o (?:~?real )?~?solutions?|[Ee]mpty ~?set) *$", r"\\{\\}"),
        (r" +", " "),
    ]:
        answer = re.sub(pattern, replacement, answer)
    return _numerals(_brace_arguments(answer.strip()))


def option_of(answer: str) -> tuple[str, str] | None:
    """The letter and the text of a respelt answer that names one option: `B`, `(B)` or `B. its text`."""
    option = _OPTION.fullmatch(unbraced(answer.replace(TEXT, "")))
    if not option or _ANOTHER_OPTION.search(option[4]):
        return None
    return (option[1] or option[2] or option[3]).upper(), option[4].strip()


def split(text: str, separator: str) -> list[str]:
    """Like `re.split` with the separators kept, but only outside brackets."""
    pieces, start, depth = [], 0, 0
    for token in re.finditer(rf"(?P<separator>{separator})|[(\[{{}}\])]", text):
        if token["separator"] is None:
            depth += 1 if token[0] in "([{" else -1
        elif depth == 0:
            pieces += [text[start : token.start()].strip(), token[0].strip()]
            start = token.end()
    return [*pieces, text[start:].strip()]


def bracketed(text: str) -> tuple[str, str] | None:
    """The two brackets around the whole of `text`, and what they hold."""
    found = re.fullmatch(r"(\\\{|[(\[{])(.*?)(\\\}|[)\]}])", text)
    if not found or _group_end(text, found.end(1) - 1) != len(text):
        return None
    return found[1] + found[3], found[2].strip()


def unbraced(text: str) -> str:
    while (group := bracketed(text)) and group[0] == "{}" and len(split(group[1], ",")) == 1:
        text = group[1]
    return text


def _group_end(text: str, start: int) -> int | None:
    depth = 0
    for index in range(start, len(text)):
        depth += (text[index] in "([{") - (text[index] in ")]}")
        if depth == 0:
            return index + 1
    return None


def _from_unicode(text: str) -> str:
    if text.isascii():
        return text
    text = text.replace("³√", "∛") if not re.search(r"[\w)]³√", text) else text
    text = re.sub("(\\d)\u0307", r"\\dot{\1}", text)
    text = re.sub("[⁰¹²³⁴-⁹]+[/\u2044][₀-₉]+|[¼-¾⅐-⅞]", lambda found: " " + _compatible(found[0]), text)
    text = re.sub("[⁰¹²³ⁱ⁴-ⁿᵃ-ᵛʰ-ʸˡ-ˣ]+", lambda found: f"^{{{_compatible(found[0])}}}", text)
    text = re.sub("[₀-ₜᵢ-ᵥ]+", lambda found: f"_{{{_compatible(found[0])}}}", text)
    text = re.sub("(?:\\d[\u0304\u0305])+", lambda found: rf"\overline{{{found[0][::2]}}}", text)
    signs = str.maketrans(_SIGNS)
    return "".join(map(_character, _compatible(text.translate(signs)).translate(signs)))


def _compatible(text: str) -> str:
    return unicodedata.normalize("NFKC", text)


def _character(character: str) -> str:
    greek = re.fullmatch(r"GREEK (SMALL|CAPITAL) LETTER (\w+)", unicodedata.name(character, ""))
    if greek:
        name = greek[2].lower().replace("lamda", "lambda")
        return f"\\{name if greek[1] == 'SMALL' else name.title()} "
    is_invisible = unicodedata.category(character) == "Cf"
    return "" if is_invisible else str(unicodedata.decimal(character, character))


def _without_font(font: re.Match[str]) -> str:
    is_text = font[1] in ("mbox", "mathrm", "si", "unit") or font[1].startswith("text")
    return re.sub(r"(?<![\\~a-zA-Z])(?=[a-zA-Z])", TEXT, font[2]) if is_text else f" {font[2]}"


def _brace_arguments(text: str) -> str:
    r"""`\frac12`, `\sqrt[5]7`, `\sqrt(x+1)` and `2^-1` get their braces."""
    for command in reversed(list(_TAKES_ARGUMENTS.finditer(text))):
        takes_two = command[0] in (r"\frac", r"\binom")
        takes_one_digit = takes_two or command[0] in (r"\bar", r"\dot")
        head, rest = text[: command.end()], text[command.end() :]
        for _ in range(2 if takes_two else 1):
            rest = rest.lstrip()
            end = _group_end(rest, 0) if rest.startswith(("{", "(")) else None
            argument = _ARGUMENT.match(rest)
            if end:
                head, rest = f"{head}{{{rest[1 : end - 1].strip()}}}", rest[end:]
            elif argument:
                end = 1 if takes_one_digit and rest[0].isdigit() else argument.end()
                head, rest = f"{head}{{{rest[:end]}}}", rest[end:]
        text = head + rest
    return text


def _numerals(text: str) -> str:
    """Thousands, words, mixed numbers and repeating decimals become digits and fractions."""
    text = re.sub(rf"^~?(?:({_TENS.replace(' ', '|')})[- ]~?)?([a-z]+)\b", _in_digits, text, flags=re.I)
    text = re.sub(rf"(?<=\d) ?~?({'|'.join(_SCALES)})\b", lambda word: rf" \cdot 10^{{{_SCALES[word[1]]}}}", text)
    text = re.sub(r"(?<![\d.])\d{1,3}(?: \d{3})+(?![\d/])", lambda groups: groups[0].replace(" ", ""), text)
    text = _DIGITS.sub(_without_thousands, text)
    text = re.sub(r"(?<![\d.])(\d*\.\d*) ?\\dot\{(\d)\}(?:(\d*)\\dot\{(\d)\})?", r"\1\\overline{\2\3\4}", text)
    for repeating in (r"\\(?:overline|bar)\{(\d+)\}", r"\((\d+)\)", r"(\d{1,9}?)\3+ ?\\dots", _RECURRING):
        text = re.sub(rf"(?<![\d.])(\d*)\.(\d{{0,20}}?) ?{repeating}", _repeating, text)
    return re.sub(r"(?<![\w.^/])(\d+)(?: ?\\frac\{(\d+)\}\{(\d+)\}| (\d+) ?/ ?(\d+))(?![\d.^])", _mixed, text).strip()


def _in_digits(words: re.Match[str]) -> str:
    tens, last = NUMBER_WORDS.get((words[1] or "").lower(), 0), NUMBER_WORDS.get(words[2].lower())
    if last is None or (tens and last > 9):
        return f"{tens} {words[2]}" if tens else words[0]
    return str(tens + last)


def _without_thousands(digits: re.Match[str]) -> str:
    """`2,125` is one number, but `(2,125)` is a pair and `0.5,125` a list."""
    before, after = digits.string[: digits.start()], digits.string[digits.end() :]
    fills_brackets = re.search(r"(?:[(\[]|\\\{) ?-?$", before) and re.match(r"(?:\.\d+)? ?(?:[)\]]|\\\})", after)
    is_list = fills_brackets or before.endswith((".", ",", ",-")) or re.match(r",\S", after)
    return digits[0] if is_list or not _THOUSANDS.fullmatch(digits[0]) else digits[0].replace(",", "")


def _repeating(decimal: re.Match[str]) -> str:
    whole, fixed, period = decimal.groups()
    return _fraction((int(f"0{whole}{fixed}") + Fraction(int(period), 10 ** len(period) - 1)) / 10 ** len(fixed))


def _mixed(number: re.Match[str]) -> str:
    whole, top, bottom = (int(group) for group in number.groups() if group)
    return _fraction(whole + Fraction(top, bottom)) if 0 < top < bottom else number[0]


def _fraction(value: Fraction) -> str:
    return str(value) if value.denominator == 1 else rf"\frac{{{value.numerator}}}{{{value.denominator}}}"
