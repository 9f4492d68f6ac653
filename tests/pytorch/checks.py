"""Compares a compiled function with eager mode, and reads what the backend has logged."""

import re

import torch


def compiled(function, dynamic=None, **options):
    return torch.compile(function, backend="kiln", fullgraph=True, dynamic=dynamic, options=options)


def expect_eager(function, eager, *inputs, **tolerances):
    found = function(*inputs)
    torch.testing.assert_close(found, eager(*inputs), equal_nan=True, **tolerances)
    return found


def group_counts(caplog):
    """For each graph that was compiled."""
    return [int(count) for count in re.findall(r"ops in (\d+) group", caplog.text)]


def left_to_pytorch(caplog):
    return sorted(re.findall(r"(\S+) \(\d+\) stays in PyTorch", caplog.text))


def session_count(caplog):
    return caplog.text.count("kernels ready")
