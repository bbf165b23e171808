"""The tests' one clock. Every run starts at TODAY, whatever the real date, and the processes that it starts follow."""

import os
import time
from datetime import UTC, datetime
from pathlib import Path

import time_machine

# Far from midnight and from the next hour, so that a run crosses neither.
TODAY = datetime(2026, 12, 26, 12, 5, tzinfo=UTC)
# The time of a test's first event, within the 30 days that pages show by default.
START = datetime(2026, 12, 1, 10, tzinfo=UTC)

_HOOKS = Path(__file__).with_name("clock_hooks")


def offset_to(moment):
    """Whole seconds from now. Processes that add the same offset to the real time agree with each other."""
    return round(moment.timestamp() - time.time())


def start_clock(moment=TODAY):
    """Sets the clock for the rest of this process, and for its children. It goes on ticking."""
    offset = offset_to(moment)
    os.environ["TEST_CLOCK_OFFSET"] = str(offset)
    os.environ["TZ"] = "UTC"
    time.tzset()
    for name in ("PATH", "PYTHONPATH"):
        os.environ[name] = os.pathsep.join(filter(None, [str(_HOOKS), os.environ.get(name)]))
    time_machine.travel(time.time() + offset).start()
    # time-machine starts ticking at the first reading.
    time.time()


def clock_variables():
    """What a child process needs to follow the clock, if it does not inherit the environment."""
    ours = ("TEST_CLOCK_OFFSET", "TZ", "PYTHONPATH")
    # Under datefudge, the offset counts from the fudged date.
    datefudges = ("DATEFUDGE", "LD_PRELOAD", "LD_LIBRARY_PATH")
    return {name: os.environ[name] for name in (*ours, *datefudges) if name in os.environ}


def node_clock_variables():
    """What a Node process needs to follow the clock, beside the environment that it inherits."""
    return {"NODE_OPTIONS": f"--import={(_HOOKS / 'node-clock.mjs').as_uri()}"}


def stopped_at(moment):
    """A context in which this process's clock stands still. Its value moves the clock with `shift` and `move_to`."""
    return time_machine.travel(moment, tick=False)
