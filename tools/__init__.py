"""What ./dev and `pip install` do. It uses only the standard library."""

import sys

if sys.platform != "linux":
    sys.exit("Kiln builds only on Linux. On Windows, use WSL; on macOS, a container.")
