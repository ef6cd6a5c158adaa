import os

import pytest


def need(available, reason):
    """Skip on a machine that lacks something, except in CI, which must run everything."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {reason}")
