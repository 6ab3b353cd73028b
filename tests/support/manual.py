"""Reads the pages of the manual."""

import re

from support.servers import ROOT

DOCS = ROOT / "docs"
CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def code_blocks(text, language):
    """Returns the content of each fenced code block in this language."""
    return [code for found, code in CODE_BLOCK.findall(text) if found == language]


def numbered_steps(page):
    """Returns the text of each section whose heading starts with a number, such as `## 1. Install`."""
    sections = re.split(r"^## ", (DOCS / page).read_text(), flags=re.MULTILINE)
    return [section for section in sections if re.match(r"\d+\. ", section)]
