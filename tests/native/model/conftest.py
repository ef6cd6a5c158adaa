import contextlib

import pytest

from tests.native.model.worlds import Worlds


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    with contextlib.closing(Worlds(tmp_path_factory.mktemp("worlds"), tmp_path_factory.mktemp("scratch"))) as made:
        yield made
