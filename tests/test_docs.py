"""The docs keep up with the code. `python tests/test_docs.py` writes docs/settings.md."""

import json
import re
from pathlib import Path

import pytest

from rft.config import Config
from rft.methods import BUILT_IN
from rft.settings import Settings

ROOT = Path(__file__).parent.parent
INTRODUCTION = """# Settings

Every key of a config; `rft methods` has those under `method`.
`python tests/test_docs.py` writes this page from `rft/config.py`.

| key | default | meaning |
|---|---|---|
"""


def rows(section, prefix=""):
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            yield from rows(field.annotation, f"{name}.")
        else:
            default = "required" if field.is_required() else f"`{json.dumps(field.default)}`"
            yield f"| `{prefix}{name}` | {default} | {' '.join(field.description.split())} |\n"


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == INTRODUCTION + "".join(rows(Config))


def test_every_method_is_described():
    page = (ROOT / "docs/methods.md").read_text()
    assert [name for name in BUILT_IN if not re.search(rf"\b{name}\b", page, re.IGNORECASE)] == []


@pytest.mark.parametrize(
    "page",
    [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("experiments/**/README.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


if __name__ == "__main__":
    (ROOT / "docs/settings.md").write_text(INTRODUCTION + "".join(rows(Config)))
