"""The page at `/`. It polls `view`, and draws it with the files in `static/`."""
