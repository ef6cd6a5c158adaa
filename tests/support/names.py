"""For tables that say which test covers what."""

import re

from tests.support import CHECKOUT


def is_test(name):
    """`area/file::function`, with `test_` left off both."""
    area, file, function = re.fullmatch(r"(\w+)/(\w+)::(\w+)", name).groups()
    path = CHECKOUT / "tests" / area / f"test_{file}.py"
    return path.exists() and f"\ndef test_{function}(" in path.read_text()
