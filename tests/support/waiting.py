import time


def wait_until(condition, *, seconds=90, what=None):
    """Gives the first true value of `condition()`. The bound only ends a test that has failed."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"never happened: {what or condition}"
        time.sleep(0.05)
    return value
