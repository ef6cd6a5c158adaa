pytest_plugins = [
    "tests.scopes",
    "tests.support.environment",
    "tests.support.commands",
    "tests.support.data",
    "tests.support.install",
    "tests.support.jobs",
]
