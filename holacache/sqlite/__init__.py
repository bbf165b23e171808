"""How every SQLite connection is set up. The benchmark's raw baseline uses the same."""

# A choice: how long a connection waits for another's write lock.
LOCK_TIMEOUT_SECONDS = 30

SQLITE_PRAGMAS = (
    "PRAGMA journal_mode=WAL;"
    "PRAGMA synchronous=FULL;"
    # 8 MB. Each web thread has its own cache, and a larger one makes ingest no quicker.
    "PRAGMA cache_size=-8000;"
    # 64 MiB. A long read lets the log grow, and it would otherwise never shrink again.
    "PRAGMA journal_size_limit=67108864;"
    # One batch of events nearly fills the default of 1,000 pages, and a checkpoint after each doubles a commit's time.
    "PRAGMA wal_autocheckpoint=10000"
)
