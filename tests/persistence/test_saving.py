import pytest

from tests.fixtures.cases import (
    CASES,
)


def test_saved_file_has_default_permissions_or_those_of_the_replaced_file(tmp_path):
    (tmp_path / "default").touch()
    CASES["linear"].create_model().save(path := tmp_path / "model")
    assert path.stat().st_mode == (tmp_path / "default").stat().st_mode
    path.chmod(0o640)
    CASES["linear"].create_model().save(path)
    assert path.stat().st_mode & 0o777 == 0o640


def test_failed_save_keeps_the_old_file(tmp_path):
    model = CASES["linear"].create_model()
    model.save(tmp_path / "model")
    before = (tmp_path / "model").read_bytes()
    model.notes["unserializable"] = object()
    with pytest.raises(TypeError):
        model.save(tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]
