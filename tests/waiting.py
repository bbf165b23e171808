import time


def eventually(check, seconds=60):
    """The first true answer. The limit only keeps a broken run from hanging."""
    deadline = time.monotonic() + seconds
    while not (answer := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return answer
