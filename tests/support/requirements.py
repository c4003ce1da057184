"""Real programs that some tests drive."""

import os
import shutil

import pytest


def require(program, what_to_install):
    """The program's path. Without it the test is skipped, or fails in CI."""
    if path := shutil.which(program):
        return path
    message = f"{program} is missing: install {what_to_install}"
    if os.environ.get("CI"):
        pytest.fail(message, pytrace=False)
    pytest.skip(message)
