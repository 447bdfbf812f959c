"""The look of every figure: one colour a method, and files without a date in them."""

import functools
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text

from analysis.arms import Arm

INK, GREY = "#3a3a3a", "#999999"
DASHED, DOTTED = (0, (4, 2.5)), (0, (1, 1.5))

# Okabe and Ito's palette, then Paul Tol's muted one: both are made for colour-blind readers. There are more
# methods than colours, so a colour is shared only by methods that no paper compares.
PALETTE = {
    "#0072b2": ["entropic", "dynamic_lower", "region_clip", "sign_mask"],
    "#d55e00": ["track", "steer"],
    "#009e73": ["clip_b", "psr", "dynamic_upper"],
    "#cc79a7": ["did", "nsr", "maxrl"],
    "#e69f00": ["id", "aec", "qae"],
    "#56b4e9": ["od", "kl_cov", "pkpo"],
    "#332288": ["clip_higher", "w_reinforce"],
    "#882255": ["clip_lower", "dmmpt", "pass_at_k"],
    "#999933": ["clip_v", "sapo", "ce_gppo"],
    "#44aa99": ["clip_cov", "dr_grpo", "dppo"],
    "#117733": ["entropy_bonus", "top_entropy"],
    "#aa4499": ["gspo", "cispo", "group_mask", "steer_reweight"],
    "#663333": ["ppo"],
}
COLOURS = {None: GREY, "grpo": INK} | {name: colour for colour, names in PALETTE.items() for name in names}
DASHES = ["-", (0, (5, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2))]
MARKERS = "os^DvPX*"
FEW_ARMS = 8

NO_DATES: dict[str, dict[str, str | None]] = {
    "pdf": {"CreationDate": None, "Creator": None, "Producer": None},
    "png": {"Software": None},
}


@dataclass(frozen=True)
class Pen:
    colour: str
    dashes: Any
    marker: str

    def line(self, markers: bool = False) -> dict[str, Any]:
        return {"color": self.colour, "linestyle": self.dashes, "marker": self.marker if markers else None}


Pens = dict[Arm, Pen]


def method_colour(method: str | None) -> str:
    return COLOURS.get(method) or list(PALETTE)[zlib.crc32(ascii(method).encode()) % len(PALETTE)]


def assign_pens(arms: Sequence[Arm]) -> Pens:
    """The first arm of a method has its colour. Among few arms the rest take free colours; among many, its shades."""
    colours = [method_colour(arm.method) for arm in arms]
    if len(arms) <= FEW_ARMS:
        # A second GRPO is a second baseline.
        grey = [GREY] * (len(arms) > 2 and colours[:2] == [INK, INK])
        free = (colour for colour in [*grey, *PALETTE] if colour not in colours)
        colours = [next(free) if colour in colours[:number] else colour for number, colour in enumerate(colours)]
    pens = {}
    for number, (arm, colour) in enumerate(zip(arms, colours, strict=True)):
        rank, count = colours[:number].count(colour), colours.count(colour)
        darkest = -0.5 if count > 2 and colour != INK else 0.0
        lightness = np.linspace(darkest, 0.5, count)[rank]
        shade = to_hex(tuple(max(lightness, 0) + (1 - abs(lightness)) * np.array(to_rgb(colour))))
        pens[arm] = Pen(shade, DASHES[rank % len(DASHES)], MARKERS[number % len(MARKERS)])
    return pens


@contextmanager
def paper_style() -> Iterator[None]:
    """Matplotlib's defaults and ours, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", Path(__file__).with_name("paper.mplstyle")]):
        yield


def find_fonts(figure: Figure) -> str:
    """Gives text that our font lacks an installed font that has it. Returns the characters that none has."""
    texts = [text for text in figure.findobj(Text) if not text.get_text().isascii()]
    families, boxes = _fonts_for(frozenset("".join(text.get_text() for text in texts)))
    for text in texts:
        text.set_fontfamily(families)
    return boxes


@functools.cache
def _fonts_for(characters: frozenset[str]) -> tuple[list[str], str]:
    def lacked_by(path: str, wanted: set[str]) -> set[str]:
        font = font_manager.get_font(path)
        return {character for character in wanted if not font.get_char_index(ord(character))}

    families = list(matplotlib.rcParams["font.family"])
    missing = lacked_by(font_manager.findfont(families[0]), set(filter(str.isprintable, characters)))
    # Not Matplotlib's own list, which is cached, and so lacks a font that was installed on our advice.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Bold" in path, path)) if missing else ():
        with suppress(OSError, RuntimeError):  # a damaged font, or one of bitmaps
            rest = lacked_by(path, missing)
            if rest != missing:
                font_manager.fontManager.addfont(path)
                families.append(font_manager.get_font(path).family_name)
                missing = rest
    return families, "".join(sorted(missing))


def plotted_digest(figure: Figure) -> str:
    """Of the titles, labels, lines and bands. A PNG file holds it, so a stale one is found without drawing it again."""
    parts: list[Any] = []
    for axes in figure.axes:
        parts += [axes.get_title("left"), axes.get_legend_handles_labels()[1]]
        shapes = [line.get_xydata() for line in axes.lines]
        shapes += [path.vertices for band in axes.collections for path in band.get_paths()]
        parts += [[f"{value:z.6f}" for value in np.ravel(shape)] for shape in shapes]
    return f"{zlib.crc32(ascii(parts).encode()):08x}"


def to_bytes(figure: Figure, extension: str) -> bytes:
    file = io.BytesIO()
    with paper_style():
        # Left to savefig, the layout would be worked out again for each file, after a dry run of the whole drawing.
        layout = figure.get_layout_engine()
        if layout:
            layout.execute(figure)
            figure.set_layout_engine(None)
        metadata = {"Plotted": plotted_digest(figure)} if extension == "png" else {}
        figure.savefig(file, format=extension, metadata=NO_DATES[extension] | metadata)
    return file.getvalue()
