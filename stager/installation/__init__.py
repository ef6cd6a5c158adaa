"""Where the parts that are not Python lie: the C libraries, policies, configs and the plugin's source."""

import os

from stager.util.errors import StagerError

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
PRELOAD_LIBRARY = "libstager-preload.so"


def bundled(name: str) -> str:
    path = os.path.join(PACKAGE, "bundled", name)
    if not os.path.exists(path):
        raise StagerError(f"{path} is missing", "install stager again, or run `make build` in a checkout")
    return path
