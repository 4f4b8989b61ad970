"""The papers' pages cite only tests, scripts and public names that exist."""

import ast
import functools
import re
from pathlib import Path

import pytest

from untuned import analysis, domains, experts, games, learners, optimize

REPOSITORY = Path(__file__).parents[1]
PUBLIC_NAMES = {
    name: getattr(package, name)
    for package in (analysis, domains, experts, games, learners, optimize)
    for name in package.__all__
}
PAGES = "bernstein", "curved-sets", "gradient-variation", "model-selection", "side-information"


def resolve_citation(citation):
    path, _, function = citation.partition("::")
    if path.endswith(".py"):
        definitions = ast.parse((REPOSITORY / path).read_text(encoding="utf-8")).body
        return not function or function in {getattr(node, "name", "") for node in definitions}
    name, *attributes = citation.split(".")
    owner = PUBLIC_NAMES.get(name)
    if owner is domains.Domain:
        owner = domains.Ball(1)  # its constructor sets its attributes
    return functools.reduce(
        lambda parent, attribute: getattr(parent, attribute, None), attributes, owner
    )


@pytest.mark.parametrize("page", PAGES)
def test_every_citation_in_the_claims_table_resolves(page):
    text = (REPOSITORY / "docs" / "papers" / f"{page}.md").read_text(encoding="utf-8")
    section = text.split("\n## Claims\n")[1].split("\n## ")[0]
    citations = re.findall("`(.+?)`", section)
    assert any("::" in citation for citation in citations)
    assert [citation for citation in citations if not resolve_citation(citation)] == []
