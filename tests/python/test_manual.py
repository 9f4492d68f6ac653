"""The manual names only files and headings that exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MANUAL = sorted(ROOT.glob("docs/*.md"))
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *MANUAL], ids=lambda page: page.name
)
FOLDERS = "base bench cluster cmake codegen examples graph hosts import include kernels lower ops"
FOLDERS += " runtime tests tools"
SOURCES = [file.as_posix() for folder in FOLDERS.split() for file in (ROOT / folder).rglob("*")]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@PAGES
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


@PAGES
def test_the_sources_that_a_page_names_exist(page):
    """A name may leave out leading folders. One with capitals, such as NAME.c, is a pattern."""
    names = re.findall(r"`([a-z\d_/]+\.(?:c|h|cpp|def|py|proto))`", page.read_text())
    missing = [name for name in names if not any(file.endswith(f"/{name}") for file in SOURCES)]
    assert missing == []


def test_the_readme_lists_every_page():
    _, contents = (ROOT / "README.md").read_text().split("## Manual")
    assert [page.name for page in MANUAL if f"(docs/{page.name})" not in contents] == []
