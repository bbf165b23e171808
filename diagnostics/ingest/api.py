"""The route that agents send their events to."""

from typing import Annotated

import msgspec

from diagnostics.ingest.services import Ingested, ingest
from holacache_client.rules.errors import FieldError
from holacache_client.rules.events import MAX_BATCH_BYTES, MAX_BATCH_EVENTS, SentEvent
from tenants.api.bodies import decode_json, read_body, without_lone_surrogates
from tenants.api.schema import schema_of
from tenants.api.views import AgentView, endpoint
from tenants.errors import Refused, TooLarge
from tenants.keys.roles import SENDERS

# JSON values are counted before decoding, where millions of tiny ones would take hundreds of megabytes.
# 500 for each event is a choice, well above what a real event has.
_MOST_VALUES = 500 * MAX_BATCH_EVENTS


# The body, as the OpenAPI schema describes it.
class EventBatch(msgspec.Struct, forbid_unknown_fields=True):
    events: Annotated[list[SentEvent], msgspec.Meta(max_length=MAX_BATCH_EVENTS)]


class _UnreadBatch(msgspec.Struct, forbid_unknown_fields=True):
    """The body, with its events still undecoded. Each is decoded alone, so that a bad one is rejected alone."""

    events: list[msgspec.Raw]


class Events(AgentView):
    max_body_bytes = MAX_BATCH_BYTES

    @endpoint(SENDERS, body=schema_of(EventBatch), reads_own_body=True)
    def post(self) -> Ingested:
        """Report events.

        At most 1,000 events and 8 MiB, optionally gzipped. They are committed before the answer. A bad event is
        rejected alone, and a repeated one merges into the first.
        """
        body = without_lone_surrogates(read_body(self.request._request, self.max_body_bytes))
        # Commas stand for values. A short body cannot have too many, and is spared the count.
        if len(body) > _MOST_VALUES and body.count(b",") > _MOST_VALUES:
            raise TooLarge(FieldError("events", f"holds far more values than {MAX_BATCH_EVENTS} events have"))
        try:
            texts = decode_json(body, _UnreadBatch).events
        except msgspec.ValidationError:
            raise Refused(FieldError("events", "must be a list, and the only field of the body")) from None
        if len(texts) > MAX_BATCH_EVENTS:
            raise TooLarge(FieldError("events", f"may hold at most {MAX_BATCH_EVENTS} events"))
        return ingest(self.own_workspace(), texts, self.caller.bound_labels)
