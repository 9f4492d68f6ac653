"""The table of all lowerings. Each family of ops adds its own as it is imported."""

from kiln.torch._ops import (  # noqa: F401
    control_flow,
    elementwise,
    indexing,
    layers,
    movement,
    reductions,
    windows,
)
from kiln.torch._ops.lowering import LOWERINGS

__all__ = ["LOWERINGS"]
