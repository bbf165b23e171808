"""The class that agents use."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, Self, TypeVar, cast

from holacache_client import sdks
from holacache_client.calls import deciding
from holacache_client.calls.plan import Plan, Subject
from holacache_client.calls.scopes import Scopes, scope_of, sensitive_tool_names
from holacache_client.config import load_cache_config
from holacache_client.integrations import frameworks
from holacache_client.planning.dialects import Api, check_api, model_in, usual_api
from holacache_client.planning.dialects.base import as_object
from holacache_client.planning.prompt import Json
from holacache_client.renewals.keeper import DEFAULT_LIMIT_MB
from holacache_client.rules.bundle import Bundle
from holacache_client.rules.decision import Decision
from holacache_client.rules.dimensions import PolicyTarget
from holacache_client.rules.events import Status
from holacache_client.rules.labels import ID_LENGTH, as_label
from holacache_client.runtime import WAIT_SECONDS, Runtime
from holacache_client.state.call_log import DEFAULT_OUTBOX_LIMIT, Outbox
from holacache_client.state.database import Unavailable
from holacache_client.state.runs import RunSummary, summarise

Client = TypeVar("Client")
FilePath = str | os.PathLike[str]

# A choice: how much longer `run_summary` waits for a locked state file, once the server has used up its time.
_LOCK_GRACE_SECONDS = 1


class Holacache:
    """Governs the prompt caching of one agent. Make one for the whole process; it is safe to share among threads.

    `url`, `key`, `state_dir`, `team`, `user` and `release` default to HOLACACHE_URL, HOLACACHE_KEY and so on.
    With `threads=False`, the server is asked only by the constructor, `ready`, `flush`, `run_summary` and `close`.
    With `keep_alive=True`, entries are renewed through pauses for as long as the policy's `keep_alive_seconds` says.
    Their prefixes are held in memory for that, up to `keep_alive_limit_mb`.
    """

    def __init__(
        self,
        agent: str | None = None,
        config: FilePath | None = None,
        *,
        url: str | None = None,
        key: str | None = None,
        state_dir: FilePath | None = None,
        threads: bool = True,
        outbox_limit: int = DEFAULT_OUTBOX_LIMIT,
        team: str | None = None,
        user: str | None = None,
        release: str | None = None,
        keep_alive: bool = False,
        keep_alive_limit_mb: float = DEFAULT_LIMIT_MB,
    ) -> None:
        if not isinstance(keep_alive, bool):
            # It spends money, so a string such as "false" must not turn it on.
            raise TypeError("keep_alive must be True or False. The policy's keep_alive_seconds says for how long.")
        if not (isinstance(keep_alive_limit_mb, int | float) and keep_alive_limit_mb > 0):
            raise ValueError("keep_alive_limit_mb must be a number above 0.")
        self._labels = _named(
            team=team or os.environ.get("HOLACACHE_TEAM"),
            user=user or os.environ.get("HOLACACHE_USER"),
            release=release or os.environ.get("HOLACACHE_RELEASE"),
        )
        self._config = load_cache_config(config, agent=_name(agent))
        self._scopes = Scopes()
        url = url or os.environ.get("HOLACACHE_URL", "")
        key = key or os.environ.get("HOLACACHE_KEY", "")
        self._runtime = Runtime(url.strip(), key.strip(), state_dir, as_label(_name(agent)), threads, outbox_limit)
        if keep_alive:
            self._runtime.keep_entries_alive(keep_alive_limit_mb)

    def wrap(
        self,
        client: Client,
        *,
        seat: str | None = None,
        provider: str | None = None,
        principal: object = None,
        session: object = None,
        run: object = None,
        profile: object = None,
        tainted_tools: Iterable[str] = (),
        restricted_tools: Iterable[str] = (),
    ) -> Client:
        """A copy of an anthropic, openai, google-genai or Bedrock runtime client, whose calls follow the policy.

        It also takes a model of LangChain, Pydantic AI or Strands, and raises a TypeError if it cannot govern it.
        Name the `provider` where the client goes through a gateway. A surrounding `scope` overrides the other names.
        The cached prefix ends before the first result of any of `tainted_tools` and `restricted_tools`.
        """
        names = _named(principal=principal, session=session, run=run, profile=profile)
        names |= sensitive_tool_names(tainted_tools=tainted_tools, restricted_tools=restricted_tools)

        def wrap_client(
            sdk_client: Any, framework_names: Callable[[], dict[str, object]] = dict, *, is_for_one_call: bool = False
        ) -> Any:
            def start(api: Api, detected: str, model: str, request: Json) -> Plan:
                call_names = names | _named(**framework_names()) | self._scopes.current()
                plan = self._plan(api, provider or detected, model, request, seat, call_names)
                self._runtime.open_plans.add(plan)
                return plan

            keeper = None if is_for_one_call else self._runtime.keeper
            return sdks.wrap(sdk_client, sdks.Hooks(start, self._runtime.notices, self._scopes, keeper))

        if wrap_model := frameworks.wrapper_for(client):
            return cast(Client, wrap_model(client, frameworks.Wrapping(wrap_client, self._runtime.notices)))
        return cast(Client, wrap_client(client))

    def scope(
        self,
        *,
        principal: object = None,
        session: object = None,
        run: object = None,
        profile: object = None,
        tainted_tools: Iterable[str] = (),
        restricted_tools: Iterable[str] = (),
    ) -> AbstractContextManager[None]:
        """Name whose calls these are, in this thread or task. An inner scope adds to an outer one."""
        names = _named(principal=principal, session=session, run=run, profile=profile)
        names |= sensitive_tool_names(tainted_tools=tainted_tools, restricted_tools=restricted_tools)
        return self._scopes.within(names)

    def end_session(self, name: object) -> None:
        """Say that a conversation is over, so that its entries are not kept alive. A later call starts it again."""
        session = _name(name)
        if self._runtime.keeper and session:
            self._runtime.keeper.end_session(session)

    def decide(
        self, provider: str, model: str, *, seat: str | None = None, prefix_tokens: int | None = None
    ) -> Decision:
        """What `/decision` would answer, with the local layer and from memory."""
        return deciding.decide(*self._runtime.current(), self._config, provider, model, _name(seat), prefix_tokens)

    def plan(
        self,
        provider: str,
        request: Json,
        *,
        model: str | None = None,
        api: Api | None = None,
        seat: str | None = None,
        principal: object = None,
        session: object = None,
        run: object = None,
        profile: object = None,
    ) -> Plan:
        """For any other HTTP client. `model` is needed where the body has none, and `api` where it is unusual."""
        model = model or model_in(request)
        if not isinstance(model, str):
            raise ValueError("The request names no model. Pass it as model=.")
        check_api(api)
        names = self._scopes.current() | _named(principal=principal, session=session, run=run, profile=profile)
        return self._plan(api or usual_api(provider.lower(), model, request), provider, model, request, seat, names)

    def report(self, plan: Plan, reply: Any = None, *, status: Status | None = None) -> None:
        """Record how a plan's call went. `reply` is the provider's parsed JSON, or a list of its stream's events."""
        is_stream = isinstance(reply, Iterable) and not isinstance(reply, Mapping) and not hasattr(reply, "model_dump")
        with self._runtime.notices.contained("read a reply"):
            if is_stream:
                for event in reply:
                    plan.take(as_object(event))
            elif reply:
                plan.take(as_object(reply))
        if status in ("ok", "failed", "cancelled"):
            plan.finish(status)
        elif is_stream or reply is None:
            plan.finish(plan.reply.status_at_end())
        else:
            plan.finish(plan.reply.status or "ok")

    def litellm_callback(self, *, seat: str | None = None) -> Any:
        """For `litellm.callbacks`. It reports calls, and changes none."""
        from holacache_client.integrations.litellm import Callback

        names = self._labels | _named(agent=self._config.agent, seat=seat)
        return Callback(names, self._scopes, self._runtime.call_log, self._runtime.notices)

    def run_summary(self, run: object, *, timeout: float = 2) -> RunSummary:
        """Waits for at most `timeout` seconds to get the money from the server."""
        deadline = time.monotonic() + timeout
        label = as_label(str(run), ID_LENGTH) or ""
        # With events still on their way, the server's money would be that of a part of the run.
        served = self._runtime.fetch_run_summary(label, deadline) if self.flush(timeout) else {}
        while True:
            with suppress(Unavailable):
                return summarise(str(run), self._runtime.call_log.calls_of(label), served)
            if time.monotonic() > deadline + _LOCK_GRACE_SECONDS:
                raise TimeoutError("Another process keeps prompt-cache.sqlite3 locked.")

    def outbox(self) -> Outbox:
        return self._runtime.call_log.counts()

    def ready(self, timeout: float = 2) -> bool:
        """Whether there is a policy within its lease. If not, it asks the server first."""
        return self._runtime.ready(timeout)

    def flush(self, timeout: float = 5) -> bool:
        """Send what waits. False if some events are still in the outbox, where they stay for later."""
        return self._runtime.flush(timeout)

    def close(self, timeout: float = WAIT_SECONDS) -> None:
        """Flush, and stop the threads. The end of the process does this too."""
        self._runtime.close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _plan(
        self, api: Api, provider: str, model: str, request: Json, seat: str | None, names: dict[str, str]
    ) -> Plan:
        target = PolicyTarget(self._config.agent, _name(seat), provider.lower(), model)
        subject = Subject(api, target, scope_of(names), self._labels | names)
        runtime = self._runtime
        decide = partial(self._decide, target)
        keeps_alive = runtime.keeper is not None
        plan = Plan(subject, request, decide, runtime.call_log, runtime.notices, runtime.watch, keeps_alive)
        if runtime.keeper and plan.keep_alive:
            with runtime.notices.contained("stop renewing"):
                runtime.keeper.note_call(plan.keep_alive)
        return plan

    def _decide(self, target: PolicyTarget) -> tuple[Decision, Bundle | None]:
        bundle, is_leased = self._runtime.current()
        return deciding.decide(bundle, is_leased, self._config, target.provider, target.model, target.seat), bundle


def _name(value: object) -> str | None:
    """Ids are often numbers or UUIDs. An empty one names nobody."""
    if value is None:
        return None
    # A lone surrogate could be neither hashed nor sent.
    return str(value).encode(errors="backslashreplace").decode() or None


def _named(**values: object) -> dict[str, str]:
    names = {field: _name(value) for field, value in values.items()}
    return {field: name for field, name in names.items() if name}
