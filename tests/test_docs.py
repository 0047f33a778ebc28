"""Tests that the docs' links resolve, and that the glossary matches the metric descriptions."""

import re
from pathlib import Path

from gan_cli.metrics.descriptions import METRIC_DESCRIPTIONS

ROOT = Path(__file__).parents[1]


def get_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_glossary_matches_metric_descriptions():
    glossary = (ROOT / "docs/glossary.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| (.+) \| (.+) \|$", glossary, re.M)
    assert {name: (title, text) for name, title, text in rows} == METRIC_DESCRIPTIONS


def test_links_have_existing_targets():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        links = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
        for path, anchor in links:
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in get_anchors(target), (page, path, anchor)
