"""Makes each function of the client that a call passes through raise, one at a time."""

import sys
from contextlib import contextmanager
from pathlib import Path

import holacache_client

PACKAGE = Path(holacache_client.__file__).parent


class Fault(Exception):
    pass


@contextmanager
def _on_each_call(callback):
    sys.setprofile(lambda frame, event, _: event == "call" and callback(frame.f_code))
    try:
        yield
    finally:
        sys.setprofile(None)


def functions_called_by(action, *places):
    """The functions in these modules or folders of the client that the action runs, by qualified name."""
    called = set()
    with _on_each_call(called.add):
        action()
    prefixes = tuple(str(PACKAGE / place) for place in places)
    ours = [code for code in called if code.co_filename.startswith(prefixes)]
    return {f"{Path(code.co_filename).stem}.{code.co_qualname}": code for code in ours}


@contextmanager
def failing_once(function_code):
    """The next call of the function raises. Python then unsets the profiler, so later ones run as usual."""
    raised = []

    def raise_if_it_is_the_one(code):
        if code is function_code:
            raised.append(code)
            raise Fault

    with _on_each_call(raise_if_it_is_the_one):
        yield
    assert raised, function_code
