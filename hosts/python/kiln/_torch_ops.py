"""The table of all lowerings. Each family of ops adds its own as it is imported."""

from kiln import (  # noqa: F401
    _torch_ops_control_flow,
    _torch_ops_elementwise,
    _torch_ops_indexing,
    _torch_ops_layers,
    _torch_ops_movement,
    _torch_ops_reductions,
    _torch_ops_windows,
)
from kiln._torch_lowering import LOWERINGS

__all__ = ["LOWERINGS"]
