"""Puts a Python process on the tests' clock. Python imports this as it starts, since the folder is on PYTHONPATH."""

import atexit
import gc
import os
import sys
import time

# The tests start hundreds of short processes. Collecting garbage rarely, and not at exit, takes a fifth off each.
gc.set_threshold(100_000)
atexit.register(gc.freeze)

# time-machine imports these if it can, which would add a fifth of a second to every process.
_OPTIONAL_IMPORTS = ("pytest", "dateutil")

sys.modules.update(dict.fromkeys(_OPTIONAL_IMPORTS))
import time_machine  # noqa: E402

for name in _OPTIONAL_IMPORTS:
    del sys.modules[name]

time_machine.travel(time.time() + int(os.environ["TEST_CLOCK_OFFSET"])).start()
# time-machine starts ticking at the first reading.
time.time()
