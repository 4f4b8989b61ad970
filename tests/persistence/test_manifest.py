import json

import pytest

from tests.fixtures.manifest import MANIFEST_CASES, MANIFEST_PATH, list_tensor_names
from untuned.core.model_file import FORMAT


@pytest.mark.parametrize("case_name", MANIFEST_CASES)
def test_saved_tensor_names_match_the_manifest(case_name):
    expected = set(json.loads(MANIFEST_PATH.read_text())[case_name])
    actual = set(list_tensor_names(case_name))
    assert actual == expected, (
        f"The tensor names of format {FORMAT} changed: removed {sorted(expected - actual)}, "
        f"added {sorted(actual - expected)}. Add a migration in untuned.persistence.migrations: "
        f"a new step and a higher FORMAT if format {FORMAT} is released, or else an edit to the "
        "last step. Then run `python -m tests.fixtures.manifest`."
    )
