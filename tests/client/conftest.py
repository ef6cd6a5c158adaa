from tests.transfer.conftest import node  # noqa: F401
