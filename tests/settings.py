"""The real settings, in a home that is thrown away. HOLACACHE_DATABASE_URL still chooses the database."""

import atexit
import os
import shutil
import tempfile

os.environ["HOLACACHE_HOME"] = _home = tempfile.mkdtemp(prefix="holacache-tests-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)

from holacache.settings import *  # noqa: E402, F403
from holacache.settings import DATABASES  # noqa: E402

# The real hasher is slow on purpose. Tests of the real server still use it.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
# Or each new test client would list every static file.
WHITENOISE_AUTOREFRESH = True

if "sqlite" in DATABASES["default"]["ENGINE"]:
    # A file, since locking and WAL differ in memory.
    DATABASES["default"]["TEST"] = {"NAME": f"{_home}/test.sqlite3"}
