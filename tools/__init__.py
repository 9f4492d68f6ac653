"""What ./dev and `pip install` do. It uses only the standard library."""
