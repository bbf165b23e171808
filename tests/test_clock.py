import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest

from tests.clock import TODAY


def test_today_is_the_same_in_every_run():
    assert datetime.now(UTC).date() == TODAY.date()


@pytest.mark.parametrize(
    "command", [[sys.executable, "-c", "import time; print(int(time.time()))"], ["date", "+%s"]], ids=["python", "date"]
)
def test_a_child_process_follows_the_clock(command):
    before = time.time()
    childs_time = int(subprocess.check_output(command))
    # The child rounds down to a second.
    assert before - 2 < childs_time < time.time() + 1
