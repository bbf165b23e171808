"""The WSGI application, tuned to free request bodies early and to collect garbage seldom."""

import gc
import os
import sys

import django
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest

# New objects between two garbage collections. Python's default of 700 would collect many times in one batch of events.
_GC_THRESHOLD = 20_000
# A short request waits this long for a busy thread each time that it has used the database. Python's default is 5 ms.
_SWITCH_SECONDS = 0.0001


class _Request(WSGIRequest):
    def close(self) -> None:
        super().close()
        # Views hold the request in a reference cycle. Without this, its body and those of a hundred
        # other requests would stay in memory until the garbage collector next runs.
        vars(self).clear()


class _Handler(WSGIHandler):
    request_class = _Request


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "holacache.settings")
django.setup(set_prefix=False)
application = _Handler()

# What is loaded by now lives as long as the process, and a batch of events would have the collector walk it all.
gc.freeze()
gc.set_threshold(_GC_THRESHOLD)
sys.setswitchinterval(_SWITCH_SECONDS)
