"""These tests run in the environment that `make test-frameworks` builds, and in one process, since imports are slow."""

import os

import pytest

from tests.client.fakes.tool_calls import ToolCallingProvider
from tests.clock import start_clock

if os.environ.get("HOLACACHE_FRAMEWORKS"):
    start_clock()
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def provider(monkeypatch, tmp_path):
    """Every SDK finds it by itself, and no framework sends anything elsewhere."""
    with ToolCallingProvider() as server:
        for name in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL", "AWS_ENDPOINT_URL"):
            monkeypatch.setenv(name, server.url)
        for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "test")
        monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        # Each new SDK client would otherwise spend 40 ms on reading certificates, which plain HTTP does not need.
        monkeypatch.delenv("SSL_CERT_FILE", raising=False)
        monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
        yield server
