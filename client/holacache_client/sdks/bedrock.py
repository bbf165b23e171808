"""boto3's Bedrock runtime: Converse, and InvokeModel with a body for Claude. Retries happen beneath the hook."""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from http import HTTPStatus
from typing import Any

from holacache_client.calls.plan import Plan
from holacache_client.planning.prompt import Json
from holacache_client.sdks import thinking
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watchers import finish_with, take_json

# Where Converse takes a model's own fields, such as `thinking`.
_EXTRA_FIELDS = "additionalModelRequestFields"


def wrap(client: Any, hooks: Hooks) -> Any:
    # copy.copy would recurse in the client's __getattr__.
    wrapped = object.__new__(type(client))
    vars(wrapped).update(vars(client))

    def make_api_call(operation_name: str, api_params: Json) -> Any:
        send = partial(type(client)._make_api_call, wrapped, operation_name)
        plan = None
        with hooks.notices.contained("read a request"):
            plan, api_params = _planned(hooks, operation_name, api_params)
        if plan is None:
            return send(api_params)
        try:
            response = _send_with_thinking_retry(plan, api_params, send)
            if operation_name == "InvokeModel":
                content = _peek_at_body(response)
        except BaseException as error:
            plan.fail(error)
            raise
        with hooks.notices.contained("watch a reply"):
            plan.reply.request_id = response["ResponseMetadata"].get("RequestId") or None
            if operation_name == "InvokeModel":
                finish_with(plan, content)
            elif operation_name == "Converse":
                plan.take(response)
                plan.finish("ok")
            else:
                _watch(plan, response.get("stream") or response["body"])
        return response

    wrapped._make_api_call = make_api_call
    return wrapped


def _planned(hooks: Hooks, operation: str, parameters: Json) -> tuple[Plan | None, Json]:
    """The plan, or None for a call that holacache does not govern, and the parameters to send."""
    if operation in ("Converse", "ConverseStream"):
        plan = hooks.start("bedrock-converse", "bedrock", parameters["modelId"], parameters)
        return plan, plan.request
    if operation not in ("InvokeModel", "InvokeModelWithResponseStream"):
        return None, parameters
    if not isinstance(parameters.get("body"), str | bytes):
        return None, parameters
    body = json.loads(parameters["body"])
    if "anthropic_version" not in body:
        return None, parameters
    plan = hooks.start("anthropic", "bedrock", parameters["modelId"], body)
    if plan.request is body:
        return plan, parameters
    return plan, parameters | {"body": json.dumps(plan.request)}


def _send_with_thinking_retry(plan: Plan, parameters: Json, send: Callable[[Json], Any]) -> Any:
    """Send the call, and send it once more if Claude refuses its thinking blocks because of a tag of ours."""
    is_converse = plan.reply.api == "bedrock-converse"
    fields = plan.request
    if is_converse:
        fields = parameters.get(_EXTRA_FIELDS) or {}
    try:
        return send(parameters)
    except Exception as error:
        if not thinking.should_resend(plan, str(error), fields):
            raise
    betas = [*fields.get("anthropic_beta", ()), thinking.BETA]
    fields = thinking.dropping_stale_blocks(fields) | {"anthropic_beta": betas}
    if is_converse:
        return send(parameters | {_EXTRA_FIELDS: fields})
    return send(parameters | {"body": json.dumps(fields)})


def _peek_at_body(response: Json) -> bytes:
    """Read the response's body, and leave an unread one in its place for the caller."""
    body = response["body"]
    content: bytes = body.read()
    response["body"] = type(body)(io.BytesIO(content), len(content))
    return content


def _watch(plan: Plan, stream: Any) -> None:
    """Hook botocore's `EventStream`, so that the plan sees each event, and how the stream ends."""
    frames = stream._event_generator
    parser = stream._parser
    close_raw_stream = stream._raw_stream.close

    def watched_frames() -> Iterator[Any]:
        try:
            yield from frames
        except BaseException as error:
            plan.fail(error)
            raise
        plan.finish(plan.reply.status_at_end())

    class WatchedParser:
        def parse(self, frame: Json, shape: Any) -> Any:
            event = parser.parse(frame, shape)
            if frame["status_code"] != HTTPStatus.OK:
                plan.finish("failed")
            elif "chunk" in event:
                take_json(plan, event["chunk"].get("bytes", b""))
            else:
                plan.take(event)
            if plan.reply.status:
                plan.finish(plan.reply.status)
            return event

    def close() -> None:
        plan.finish("cancelled")
        close_raw_stream()

    plan.is_streaming = True
    stream._event_generator = watched_frames()
    stream._parser = WatchedParser()
    stream.close = close
