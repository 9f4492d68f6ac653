import logging
import os

import pytest
import torch

os.environ["KILN_FLAGS"] = "--verify_ir"


@pytest.fixture(autouse=True)
def fresh_start(caplog):
    torch.compiler.reset()
    torch.manual_seed(0)
    caplog.set_level(logging.INFO, "kiln")
