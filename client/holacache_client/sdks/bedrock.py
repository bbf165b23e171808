"""boto3's Bedrock runtime: Converse, and InvokeModel with a body for Claude. Retries happen beneath the hook."""

import io
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

from holacache_client.calls.plan import Plan
from holacache_client.planning.prompt import Json
from holacache_client.planning.safeguards import uncached
from holacache_client.sdks import thinking
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watch import Watch

# Where Converse takes a model's own fields, such as `thinking`.
_EXTRA_FIELDS = "additionalModelRequestFields"


def wrap(client: Any, hooks: Hooks) -> Any:
    """botocore's own events would not do: a client shares them with its copies, and they cannot send a call again."""
    # copy.copy would recurse in the client's __getattr__.
    wrapped = object.__new__(type(client))
    vars(wrapped).update(vars(client))
    original_call = type(client)._make_api_call

    def make_api_call(operation_name: str, api_params: Json) -> Any:
        send = partial(original_call, wrapped, operation_name)
        plan, parameters = _prepare(hooks, operation_name, api_params)
        if plan is None:
            return send(parameters)
        watch = Watch(plan, hooks.notices)
        with watch.noting_failure():
            response = _send_with_thinking_retry(hooks, plan, parameters, send)
        with watch.guarded():
            plan.reply.request_id = response["ResponseMetadata"].get("RequestId") or None
        if operation_name == "InvokeModel":
            _take_body(watch, response)
            return response
        with watch.attaching():
            if operation_name == "Converse":
                plan.take(response)
                watch.finish("ok")
            else:
                _tap(watch, response.get("stream") or response["body"])
        return response

    wrapped._make_api_call = make_api_call
    return wrapped


def _prepare(hooks: Hooks, operation: str, parameters: Json) -> tuple[Plan | None, Json]:
    """The plan, or None for a call that holacache does not govern, and the parameters to send. It never raises."""
    with hooks.notices.contained("read a request"):
        if operation in ("Converse", "ConverseStream"):
            plan = hooks.start("bedrock-converse", "bedrock", parameters["modelId"], parameters)
            return plan, plan.request
        if operation in ("InvokeModel", "InvokeModelWithResponseStream"):
            parameters = _with_body_read(parameters)
            return _planned_invocation(hooks, parameters)
        return None, parameters
    with hooks.notices.contained("remove a request's markers"):
        if "body" in parameters:
            return None, parameters | {"body": json.dumps(uncached(json.loads(parameters["body"])))}
        return None, uncached(parameters)
    return None, parameters


def _with_body_read(parameters: Json) -> Json:
    """boto3 also takes the body as an open file."""
    if hasattr(parameters.get("body"), "read"):
        return parameters | {"body": parameters["body"].read()}
    return parameters


def _planned_invocation(hooks: Hooks, parameters: Json) -> tuple[Plan | None, Json]:
    body = None
    # Some models take a body that is not JSON.
    with suppress(ValueError, TypeError):
        body = json.loads(parameters.get("body", ""))
    if not isinstance(body, dict):
        return None, parameters
    if "anthropic_version" not in body:
        if "messages" in body:
            hooks.warn_uncovered("InvokeModel calls to models other than Claude")
        return None, parameters
    plan = hooks.start("anthropic", "bedrock", parameters["modelId"], body)
    if plan.request is body:
        return plan, parameters
    return plan, parameters | {"body": json.dumps(plan.request)}


def _send_with_thinking_retry(hooks: Hooks, plan: Plan, parameters: Json, send: Callable[[Json], Any]) -> Any:
    """Send the call, and send it once more if Claude refuses its thinking blocks because of a tag of ours."""
    mended = None
    try:
        return send(parameters)
    except Exception as error:
        with hooks.notices.contained("mend a request"):
            mended = _mended(plan, parameters, str(error))
        if mended is None:
            raise
    return send(mended)


def _mended(plan: Plan, parameters: Json, refusal: str) -> Json | None:
    """The parameters to send again, or None if the refusal is the caller's to see."""
    is_converse = plan.reply.api == "bedrock-converse"
    fields = plan.request
    if is_converse:
        fields = parameters.get(_EXTRA_FIELDS) or {}
    if not thinking.should_resend(plan, refusal, fields):
        return None
    betas = [*fields.get("anthropic_beta", ()), thinking.BETA]
    fields = thinking.dropping_stale_blocks(fields) | {"anthropic_beta": betas}
    if is_converse:
        return parameters | {_EXTRA_FIELDS: fields}
    return parameters | {"body": json.dumps(fields)}


def _take_body(watch: Watch, response: Json) -> None:
    """Read the response's body, and leave an unread one in its place for the caller."""
    copy = io.BytesIO()
    original = None
    with watch.attaching():
        # The replacement is made first, so that a fault cannot leave the caller with a body that has been read.
        original, response["body"] = response["body"], _body_like(response["body"], copy)
    if original is None:
        return
    with watch.noting_failure():
        copy.write(original.read())
    copy.seek(0)
    watch.take_whole(copy.getvalue())


def _body_like(body: Any, content: io.BytesIO) -> Any:
    """A `StreamingBody`. It needs no length, since that of the original is checked as it is read."""
    return type(body)(content, None)


def _tap(watch: Watch, stream: Any) -> None:
    """Hook botocore's `EventStream`, so that the plan sees each event, and how the stream ends."""
    frames = stream._event_generator
    parser = stream._parser
    close_raw_stream = stream._raw_stream.close

    def watched_frames() -> Iterator[Any]:
        with watch.noting_failure():
            yield from frames
        watch.run_out()

    class WatchedParser:
        def parse(self, frame: Json, shape: Any) -> Any:
            event = parser.parse(frame, shape)
            with watch.guarded():
                _take_event(watch, frame, event)
            return event

    def close() -> None:
        watch.finish("cancelled")
        close_raw_stream()

    watch.plan.is_streaming = True
    stream._event_generator = watched_frames()
    stream._parser = WatchedParser()
    stream.close = close


def _take_event(watch: Watch, frame: Json, event: Json) -> None:
    if frame["status_code"] != HTTPStatus.OK:
        watch.finish("failed")
    elif "chunk" in event:
        watch.take_event(event["chunk"].get("bytes", b""))
    else:
        watch.plan.take(event)
        watch.finish_if_told()
