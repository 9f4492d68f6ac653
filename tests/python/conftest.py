import os

import pytest

# Every session verifies its IR, in this process and in those that it starts.
os.environ["KILN_FLAGS"] = "--verify_ir"


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
