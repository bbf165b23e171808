import gc
import os

import django
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest


class _Request(WSGIRequest):
    def close(self) -> None:
        super().close()
        # Views hold it in a cycle, so its body would wait for the collector, with those of a hundred others.
        vars(self).clear()


class _Handler(WSGIHandler):
    request_class = _Request


os.environ.setdefault("DJANGO_SETTINGS_MODULE", "holacache.settings")
django.setup(set_prefix=False)
application = _Handler()

# What is loaded by now lives as long as the process, and a batch of events would have the collector walk it all.
gc.freeze()
gc.set_threshold(20_000)
