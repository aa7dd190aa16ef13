"""Writes the parts of the manual that follow from the code or from recorded results.

A page marks such a part with two comments. The first names a function of `PARTS`, and its arguments:

    <!-- generated: planning default -->
    <!-- end -->

`python -m docs.generate` writes the function's text between them, in every page.
"""

import re
from collections.abc import Callable
from pathlib import Path

from docs.generate import api, example, models, outputs, results

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PARTS: dict[str, Callable[..., str]] = {
    part.__name__: part
    for part in (
        api.reference,
        example.problem,
        example.prompt,
        example.predicates,
        models.architectures,
        outputs.model_columns,
        outputs.columns,
        results.runs,
        results.planning,
        results.verdicts,
        results.abstractions,
        results.patching,
        results.embeddings,
        results.leads,
        results.published,
        results.othello,
        results.boxes,
        results.changed,
        results.scratchpad,
    )
}
_PART = re.compile(r"^(<!-- generated: ([^\n]*) -->\n).*?^(<!-- end -->)", re.DOTALL | re.MULTILINE)


def regenerated(page: str) -> str:
    """The text of a page, with each of its generated parts written anew."""

    def written(part: re.Match[str]) -> str:
        name, *arguments = part[2].split()
        return f"{part[1]}\n{PARTS[name](*arguments).strip()}\n\n{part[3]}"

    return _PART.sub(written, page)


def rewrite_pages() -> None:
    for page in PAGES:
        page.write_text(regenerated(page.read_text("utf-8")), "utf-8")
