import time


def wait_until(condition, timeout=20, what=None):
    """Poll `condition()` and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what or condition}"
        time.sleep(0.02)
    return value
