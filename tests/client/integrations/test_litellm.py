"""The real LiteLLM, in the environment that `make test-litellm` builds, against the fake provider."""

import os
import re
import subprocess
import textwrap
from contextlib import suppress

import httpx2
import pytest

from tests.client.conversations import CLAUDE, GPT, LONG
from tests.installation import free_port
from tests.paths import REPOSITORY
from tests.waiting import eventually

LITELLM = os.environ.get("HOLACACHE_LITELLM")
pytestmark = pytest.mark.skipif(not LITELLM, reason="run these with make test-litellm")

SYSTEM = {"role": "system", "content": [{"type": "text", "text": LONG, "cache_control": {"type": "ephemeral"}}]}
MESSAGES = [SYSTEM, {"role": "user", "content": "c4nary"}]


@pytest.fixture
def environment(control, provider, tmp_path):
    provider.repeats_usage = True
    return os.environ | {
        "HOLACACHE_URL": control.url,
        "HOLACACHE_KEY": "key-1",
        "HOLACACHE_STATE_DIR": str(tmp_path / "state"),
        "ANTHROPIC_API_BASE": provider.url,
        "OPENAI_BASE_URL": provider.url,
        "ANTHROPIC_API_KEY": "test",
        "OPENAI_API_KEY": "test",
        # Otherwise it fetches these tables from GitHub.
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    }


def reported(control):
    events = sorted({event.id: event for event in control.events}.values(), key=lambda event: event.time)
    assert "c4nary" not in repr(events)
    return events


def assert_counts_agree(events, provider):
    counted = [(event.usage.cache_read or 0, event.usage.cache_write or 0) for event in events]
    assert counted == [(counts.read, counts.write) for counts in provider.counts]
    assert any(read for read, _ in counted)


def test_the_sdk_reports_each_call_once_and_no_fault_leaves_a_hook(control, provider, environment, tmp_path):
    provider.faults = [400]
    script = f"""
        import asyncio, contextlib, sys, litellm
        from holacache_client import Holacache
        sys.path.append({str(REPOSITORY)!r})
        from tests.client.faults import failing_once, functions_called_by
        cache = Holacache(agent="mira")
        litellm.callbacks = [cache.litellm_callback(seat="chat")]
        claude = dict(model="anthropic/{CLAUDE}", messages={MESSAGES!r})

        async def calls():
            with contextlib.suppress(litellm.BadRequestError):
                await litellm.acompletion(**claude)
            litellm.completion(**claude, mock_response="never sent")
            with cache.scope(session="s-1", run="r-1"):
                litellm.completion(**claude)
                list(litellm.completion(**claude, stream=True))
                await litellm.acompletion(**claude, metadata={{"holacache": {{"seat": "critic"}}}})
                [chunk async for chunk in await litellm.acompletion(**claude, stream=True)]
            litellm.completion(model="openai/{GPT}", messages={MESSAGES!r})
            await litellm.aresponses(model="openai/{GPT}", input={LONG!r})
            # LiteLLM runs callbacks in the background.
            await asyncio.sleep(2)

        async def keep(*arguments):
            finished_calls.append(arguments)

        finished_calls = []
        litellm.success_callback = [keep]
        asyncio.run(calls())

        def run_hooks():
            litellm.callbacks[0].log_pre_api_call("model", [], finished_calls[-1][0])
            litellm.callbacks[0].log_success_event(*finished_calls[-1])

        hooks = functions_called_by(run_hooks, "integrations", "calls", "client.py")
        assert len(hooks) > 10
        for name, code in hooks.items():
            if not name.endswith(("log_pre_api_call", "log_success_event", "_report")):
                with failing_once(code):
                    run_hooks()
    """
    (tmp_path / "agent.py").write_text(textwrap.dedent(script))
    subprocess.run([f"{LITELLM}/bin/python", "agent.py"], cwd=tmp_path, env=environment, check=True, timeout=120)

    failed, *events = reported(control)
    assert (failed.status, failed.usage) == ("failed", None)
    assert_counts_agree(events, provider)
    assert [(e.provider, e.model) for e in events] == [("anthropic", CLAUDE)] * 4 + [("openai", GPT)] * 2
    assert [(e.agent, e.seat, e.session, e.run) for e in events[:4]] == [
        ("mira", seat, "s-1", "r-1") for seat in ("chat", "chat", "critic", "chat")
    ]
    assert all(event.provider_request_id for event in events)


def test_the_proxy_reports_with_the_files_in_the_docs(control, provider, environment, tmp_path):
    docs = (REPOSITORY / "docs/litellm.md").read_text()
    for content, name in re.findall(r"```\w+\n(# (\S+\.\w+)\n.*?)```", docs, re.DOTALL):
        (tmp_path / name).write_text(content)
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [f"{LITELLM}/bin/litellm", "--config", "config.yaml", "--host", "127.0.0.1", "--port", str(port)]
    environment["LITELLM_MASTER_KEY"] = "sk-0123456789abcdef0123456789abcdef"
    headers = {"Authorization": f"Bearer {environment['LITELLM_MASTER_KEY']}"}

    def is_up():
        assert proxy.poll() is None
        with suppress(httpx2.TransportError):
            return client.get("/health/liveliness").is_success

    with (
        subprocess.Popen(command, cwd=tmp_path, env=environment) as proxy,
        httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client,
    ):
        try:
            eventually(is_up, 120)
            assert client.post("/chat/completions", json={"model": "nothing", "messages": MESSAGES}).is_error
            names = {"metadata": {"holacache": {"agent": "mira", "session": "s-1"}}}
            client.post("/chat/completions", json={"model": "claude", "messages": MESSAGES} | names).raise_for_status()
            native = {"model": "claude", "system": SYSTEM["content"], "messages": MESSAGES[1:], "max_tokens": 9}
            for stream in (False, True):
                client.post("/v1/messages", json=native | {"stream": stream}).raise_for_status()
            eventually(lambda: len(reported(control)) >= 3)
        finally:
            proxy.terminate()
    events = reported(control)
    assert_counts_agree(events, provider)
    assert [(e.agent, e.session, e.model) for e in events] == [("mira", "s-1", CLAUDE)] + [
        ("gateway", None, CLAUDE)
    ] * 2
