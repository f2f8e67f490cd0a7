import pytest


@pytest.fixture(autouse=True)
def no_driver(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "")
