"""Leaves out the tests and examples that need an extra which is not installed."""

from importlib.util import find_spec

#: For each optional library, the files that import it.
NEEDED_BY = {
    "river": [
        "src/untuned/integrations/river.py",
        "tests/integrations/test_river.py",
        "docs/from-river.md",
    ],
    "sklearn": [
        "src/untuned/integrations/sklearn.py",
        "tests/integrations/test_sklearn.py",
        "docs/from-sklearn.md",
    ],
    "torch": ["src/untuned/integrations/torch.py", "docs/pytorch.md"],
}

collect_ignore = [
    path for name, paths in NEEDED_BY.items() if not find_spec(name) for path in paths
]
