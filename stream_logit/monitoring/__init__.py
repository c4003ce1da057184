"""Running quality, drift tests, and the snapshot that other threads read."""
