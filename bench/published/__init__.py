"""Models that others have published, for `./dev bench --published` and the large tests."""
