"""Keep-alives: renewing a session's cache entry through a pause."""
