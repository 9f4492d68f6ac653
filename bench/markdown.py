"""Numbers and tables as the manual shows them, and the parts of a page that a benchmark writes."""

import math
import sys
from pathlib import Path


def three_digits(number: float) -> str:
    return f"{number:.{max(0, 2 - math.floor(math.log10(number)))}f}"


def format_speedup(speedup: float | None) -> str:
    return "none" if speedup is None else f"{three_digits(speedup)}x"


def markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def split_page(page: Path, name: str) -> tuple[str, str, str]:
    """What is before, between and after the comments that mark a section."""
    start, end = f"<!-- {name} -->", f"<!-- end of {name} -->"
    before, _, rest = page.read_text().partition(start)
    section, found, after = rest.partition(end)
    if not found:
        sys.exit(f"{page} needs the lines {start} and {end}")
    return before + start, section.strip(), end + after


def replace_section(page: Path, name: str, text: str) -> None:
    before, _, after = split_page(page, name)
    page.write_text(f"{before}\n\n{text}\n\n{after}")
