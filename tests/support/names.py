"""For tables that say which test covers what."""

import re

from tests.support import CHECKOUT


def is_test(name):
    """`folder/file::function`, with `test_` left off both names. The folder may lie at any depth."""
    area, file, function = re.fullmatch(r"(\w+)/(\w+)::(\w+)", name).groups()
    paths = CHECKOUT.glob(f"tests/**/{area}/test_{file}.py")
    return any(f"\ndef test_{function}(" in path.read_text() for path in paths)
