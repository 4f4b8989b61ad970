import pytest

from tests.commands import create_shop_table


@pytest.fixture(autouse=True)
def _enter_directory_with_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    create_shop_table().write_csv("shops.csv")
