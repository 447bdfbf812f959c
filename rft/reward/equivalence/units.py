"""Tells a quantity's unit from its value, and words from products of variables."""

import re
import string
from typing import NamedTuple

from rft.reward.spelling import CHANGES_THE_VALUE, DECIMAL, NUMBER_WORDS, TEXT

# A line of spellings for each unit, its symbol first.
_SPELLINGS = """
    m meter metre; cm centimeter centimetre; mm millimeter millimetre; km kilometer kilometre; nm nanometer nanometre;
    in inch inches; ft foot feet; yd yard; mi mile; g gram gramme; kg kilogram kilo; mg milligram; lb pound £;
    oz ounce; L l liter litre; ml mL milliliter millilitre; gal gallon; s sec second; ms millisecond; min minute;
    h hr hour; day; wk week; mo month; yr year; ° deg degree; rad radian; C celsius; F fahrenheit; K kelvin;
    N newton; J joule; W watt; V volt; A amp ampere; Hz hertz; Pa pascal; % percent pct; ¤ dollar usd; ¢ cent;
    € euro eur; ¥ yen yuan 元; ₹ rupee; people person; children child; men man;
    kW kilowatt; kWh; kJ kilojoule; kPa; MB megabyte; GB gigabyte; mol mole; rpm; pcs piece; T tesla; ohm
"""
_SYMBOLS = {word: line.split()[0] for line in _SPELLINGS.split(";") for word in line.split()}
_ABBREVIATIONS = {"mph": "mi/h", "kph": "km/h", "kmph": "km/h", "cc": "cm^{3}"}
_NEVER_VARIABLES = {"cm", "mm", "km", "kg", "ft", "lb", "oz", "ml", "mL", "hr", "yd", "mi", "sq"}
_POWERS = {"square": 2, "sq": 2, "cubic": 3, "cu": 3}
_POWERS_AFTER = {"squared": 2, "cubed": 3}
_WORD = r"[^\W\d_]+"
_TOKEN = re.compile(rf"(~?)({_WORD}|[°%¢¤€£¥₹])\.?(?:\^\{{(-?\d)\}})?|/|\\cdot|[ ()-]")
_START = re.compile(rf"(?<=[^ ~]) ?(?=\(? ?(?:~|[°%¢¤€£¥₹]|(?<![\\a-zA-Z]){_WORD}))")
_NUMBER = re.compile(rf"[-+]?{DECIMAL}(?: ?\\cdot ?10\^\{{-?\d+\}})?")
_BASE = re.compile(r"(-?\d[\dA-F.]*)_\{? ?\(?(-?\d+)\)? ?\}?")
_CURRENCY = re.compile(r"(-?) ?([¤€£¥₹]) ?(.+)")


class Quantity(NamedTuple):
    value: str
    unit: frozenset[tuple[str, int]] = frozenset()
    """Words and their powers. The base of a numeral counts as one."""


def quantity(text: str) -> Quantity:
    """The unit is the longest ending that holds nothing but words, so no number is ever dropped with it."""
    numeral = _BASE.fullmatch(text)
    if numeral:
        return Quantity(numeral[1], frozenset({("base", int(numeral[2]))}))
    money = _CURRENCY.fullmatch(text)
    if money:
        value, unit = quantity(money[1] + money[3])
        return Quantity(value, unit | {(_SYMBOLS[money[2]], 1)})
    for start in _START.finditer(text):
        value, ending = text[: start.start()], text[start.start() :]
        is_whole = re.search(r"[\w)}!|]$", value) and value.count("(") == value.count(")")
        found = _unit(value, ending) if is_whole and re.search(r"\d|\\pi", value) else None
        if found is not None:
            return Quantity(value, found)
    return Quantity(text)


def units_agree(one: Quantity, other: Quantity) -> bool:
    """A unit may be left off, or a word of it, but a length is not a speed."""
    shorter, longer = sorted((one.unit, other.unit), key=len)
    is_physical = any(word.isalpha() and word in _SYMBOLS for word, _ in shorter)
    return shorter <= longer and not (is_physical and any(power < 0 for _, power in longer - shorter))


def is_word(letters: str, as_text: bool = False) -> bool:
    """`east` is, but `ab`, `xyz` and `mgh` are products. Set as text, a word needs no vowel."""
    if len(letters) > 1 and "".join(sorted(letters)) in string.ascii_lowercase:
        return letters == "no"
    is_english = re.fullmatch(r"(?=\w*(?i:[aeiou]|\wy))\w[a-z]{2,}|[A-Z]{2,}s", letters)
    return not letters.isascii() or (as_text and len(letters) > 1) or bool(is_english)


def has_variables(text: str) -> bool:
    return bool(re.search(r"(?<![\\a-zA-Z])[a-zA-Z]", text))


def has_words(text: str) -> bool:
    """Such text is no formula: `0 \\text{ or more}` is not zero times six variables."""
    words = re.findall(rf"(?<![\\a-zA-Z])(~?)({_WORD})", re.sub(r"_\{[^{}]*\}|\\(?:begin|end)\{\w*\}", "", text))
    return any((mark and is_word(word, as_text=True)) or _changes_the_value(word) for mark, word in words)


def separate_quantities(text: str) -> str:
    """`2 days 7 hours` has two parts."""
    return re.sub(
        rf"(?<=[\d}}])( ?~?({_WORD})\.?) ?(?=\d[\d.]* ?~?{_WORD})",
        lambda found: f"{found[1]}, " if _symbol(found[2]) and found[1][0] in " ~" else found[0],
        text,
    )


def _unit(value: str, ending: str) -> frozenset[tuple[str, int]] | None:
    ending = re.sub(rf"\b(?:{'|'.join(_ABBREVIATIONS)})\b", lambda found: _ABBREVIATIONS[found[0]], ending)
    tokens = list(_TOKEN.finditer(ending))
    if "".join(token[0] for token in tokens) != ending or re.fullmatch(r"(?: [a-zA-Z]){2,}", ending):
        return None
    unit: list[tuple[str, int]] = []
    power = 1
    for token in tokens:
        word = token[2]
        if token[0] == "/" or word == "per":
            power = -1
        elif word in _POWERS:
            power *= _POWERS[word]
        elif word in _POWERS_AFTER:
            if not unit:
                return None
            unit[-1] = unit[-1][0], unit[-1][1] * _POWERS_AFTER[word]
        elif word:
            if _changes_the_value(word) or not _may_be_unit(token, value, follows_unit=bool(unit)):
                return None
            unit.append((_symbol(word) or _singular(word), power * int(token[3] or 1)))
            power = 1 if power > 0 else -1
        elif token[0] in ("-", r"\cdot") and not unit:
            return None
    return frozenset(entry for entry in unit if entry[0] != "unit") if unit else None


def _may_be_unit(token: re.Match[str], value: str, follows_unit: bool) -> bool:
    word, symbol = token[2], _symbol(token[2])
    if not word.isalpha() or not word.isascii():
        return not re.fullmatch("[\u00c0-\u052f]", word) or word == "Å"
    if token[1] == TEXT or follows_unit or (token.string.startswith(" (") and not has_variables(value)):
        return bool(symbol) or is_word(word, as_text=True) or (follows_unit and word == "a")
    if has_variables(value):
        return False
    if word in _NEVER_VARIABLES or (symbol and len(word) > 2):
        return True
    is_apart = token.string.startswith(" ")
    is_short_unit = bool(symbol and _NUMBER.fullmatch(value)) and (len(word) == 2 or word in "mgshLNJWV")
    # Alone after a number, a noun would be plural and longer: `6 axy` is a product.
    is_noun = is_word(word) and (len(token.string.strip()) > 3 or value == "1")
    return is_apart and (is_noun or is_short_unit)


def _symbol(word: str) -> str | None:
    if word in _SYMBOLS or len(word) < 3:
        return _SYMBOLS.get(word)
    return _SYMBOLS.get(word.lower()) or _SYMBOLS.get(word.lower().removesuffix("s"))


def _singular(word: str) -> str:
    """Case does not count, except in the prefix that tells mega from milli."""
    return word if word[0] == "M" and word[1:] in _SYMBOLS else re.sub("(?:ies|y|e?s|e)$", "", word.lower())


def _changes_the_value(word: str) -> bool:
    return bool(CHANGES_THE_VALUE.fullmatch(word)) or (word.lower() in NUMBER_WORDS and not _symbol(word))
