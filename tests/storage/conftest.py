import os

import pytest


@pytest.fixture(autouse=True)
def _without_waiting_for_the_disk(monkeypatch):
    """These tests write thousands of files, and cut no power."""
    monkeypatch.setattr(os, "fsync", lambda file: None)
