"""boto3's Bedrock runtime: Converse, and InvokeModel with a body for Claude. Retries happen beneath the hook."""

import io
import json
from collections.abc import Callable, Iterator
from typing import Any

from holacache_client.calls.plan import Plan
from holacache_client.planning.prompt import Json
from holacache_client.planning.sensitive import with_marks_restored
from holacache_client.sdks import thinking
from holacache_client.sdks.hooks import Hooks
from holacache_client.sdks.watchers import finish_with, take_json

_EXTRA_FIELDS = "additionalModelRequestFields"


def wrap(client: Any, hooks: Hooks) -> Any:
    # copy.copy would recurse in the client's __getattr__.
    wrapped = object.__new__(type(client))
    vars(wrapped).update(vars(client))

    def send(operation: str, parameters: Json) -> Any:
        return type(client)._make_api_call(wrapped, operation, parameters)

    def make_api_call(operation_name: str, api_params: Json) -> Any:
        plan = None
        with hooks.notices.contained("read a request"):
            plan, api_params = _planned(hooks, operation_name, api_params)
        if plan is None:
            return send(operation_name, api_params)
        try:
            response = _send_mending(plan, api_params, lambda parameters: send(operation_name, parameters))
            if operation_name == "InvokeModel":
                content = response["body"].read()
                response["body"] = type(response["body"])(io.BytesIO(content), len(content))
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
    if operation in ("Converse", "ConverseStream"):
        plan = hooks.start("bedrock-converse", "bedrock", parameters["modelId"], parameters)
        return plan, plan.request
    if operation in ("InvokeModel", "InvokeModelWithResponseStream") and isinstance(
        parameters.get("body"), str | bytes
    ):
        body = json.loads(parameters["body"])
        if "anthropic_version" in body:
            body = with_marks_restored(body)
            plan = hooks.start("anthropic", "bedrock", parameters["modelId"], body)
            return plan, parameters if plan.request is body else parameters | {"body": json.dumps(plan.request)}
    return None, parameters


def _send_mending(plan: Plan, parameters: Json, send: Callable[[Json], Any]) -> Any:
    is_converse = plan.reply.api == "bedrock-converse"
    fields = (parameters.get(_EXTRA_FIELDS) or {}) if is_converse else plan.request
    try:
        return send(parameters)
    except Exception as error:
        if not thinking.is_ours_to_mend(plan, str(error), fields):
            raise
    fields = thinking.dropping_stale_blocks(fields) | {
        "anthropic_beta": [*fields.get("anthropic_beta", ()), thinking.BETA]
    }
    return send(parameters | ({_EXTRA_FIELDS: fields} if is_converse else {"body": json.dumps(fields)}))


def _watch(plan: Plan, stream: Any) -> None:
    frames, parser, close = stream._event_generator, stream._parser, stream._raw_stream.close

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
            if frame["status_code"] != 200:
                plan.finish("failed")
            elif "chunk" in event:
                take_json(plan, event["chunk"].get("bytes", b""))
            else:
                plan.take(event)
            if plan.reply.status:
                plan.finish(plan.reply.status)
            return event

    def closed() -> None:
        plan.finish("cancelled")
        close()

    plan.is_streaming = True
    stream._event_generator, stream._parser, stream.close = watched_frames(), WatchedParser(), closed
