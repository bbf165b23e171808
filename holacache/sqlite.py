"""How every SQLite connection is set up. The benchmark's raw baseline uses the same."""

SQLITE_PRAGMAS = (
    "PRAGMA journal_mode=WAL;"
    "PRAGMA synchronous=FULL;"
    # Each web thread has its own, and a larger one makes ingest no quicker.
    "PRAGMA cache_size=-8000;"
    # A long read lets the log grow, and it would otherwise never shrink again.
    "PRAGMA journal_size_limit=67108864;"
    # One batch of events nearly fills the default of 1,000 pages, and a checkpoint after each doubles a commit's time.
    "PRAGMA wal_autocheckpoint=10000"
)
