"""The real Claude Code and Codex, each with a home of its own and no way out but to the fake provider."""

import json
import os
import subprocess
from pathlib import Path

from tests.client.fakes.http import LocalServer
from tests.client.fakes.tool_calls import ToolCallingProvider

PACKAGES = os.environ.get("HOLACACHE_CODING_AGENTS")


class DeadEnd(LocalServer):
    """Named as the proxy for every other host. It forwards nothing."""

    def answer(self, path, headers, content):
        return 502, {}, {}


class CodingProvider(ToolCallingProvider):
    """Its model answers in words, and its replies have ids of the providers' own form."""

    def answer(self, path, headers, content):
        if not path.partition("?")[0].endswith(("/messages", "/responses")):
            return 404, {}, {}
        return super().answer(path, headers, content)

    def _tool_call(self, body):
        return None

    def _count(self, model, blocks):
        counts = super()._count(model, blocks)
        prefix = "msg" if "claude" in model else "resp"
        self.ids[-1] = self.ids[-1].replace("id", prefix)
        return counts

    def totals(self):
        """As a summary's `tokens`."""
        return {
            "uncached": sum(call.total - call.read - call.write for call in self.counts),
            "cache_read": sum(call.read for call in self.counts),
            "cache_write": sum(call.write for call in self.counts),
            "output": 7 * len(self.counts),
        }


class Tool:
    def __init__(self, folder, dead_end):
        self.home = folder / "tool-home"
        self.home.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.home), "NO_PROXY": "127.0.0.1"}
        self.env |= dict.fromkeys(["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"], dead_end.url)

    def run(self, *command):
        options = {"env": self.env, "cwd": self.home, "stdin": subprocess.DEVNULL, "timeout": 120}
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, result.stdout + result.stderr


class ClaudeCode(Tool):
    def __init__(self, folder, dead_end, provider):
        super().__init__(folder, dead_end)
        # The package's own `claude` is put in place by an install script, which npm may not run.
        self._program = next(Path(PACKAGES).glob("node_modules/@anthropic-ai/claude-code-*/claude"))
        self.logs = self.home / ".claude/projects"
        self.env |= {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "fake"}
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def report_to(self, url, key):
        self.env |= {
            "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
            "OTEL_LOGS_EXPORTER": "otlp",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_EXPORTER_OTLP_ENDPOINT": url,
            "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{key}",
        }

    def ask(self, *options):
        self.run(self._program, "--print", "Say ok.", *options)

    def converse(self):
        self.ask()
        self.ask("--continue")
        self.ask("--continue", "--fork-session")


class Codex(Tool):
    def __init__(self, folder, dead_end, provider):
        super().__init__(folder, dead_end)
        self._program = Path(PACKAGES) / "node_modules/.bin/codex"
        self.logs = self.home / ".codex/sessions"
        self.config = self.home / ".codex/config.toml"
        self.config.parent.mkdir()
        self.env["FAKE_KEY"] = "fake"
        self.config.write_text(f"""
            model = "gpt-6.2-sol"
            model_provider = "company-proxy"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            features.apps = false

            [model_providers.company-proxy]
            name = "company-proxy"
            base_url = "{provider.url}/v1"
            env_key = "FAKE_KEY"
        """)

    def configure(self, toml):
        self.config.write_text(self.config.read_text() + toml)

    def report_to(self, url, key):
        self.configure(f"""
            [otel.exporter.otlp-http]
            endpoint = "{url}/v1/logs"
            protocol = "json"
            headers = {{ Authorization = {json.dumps(f"Bearer {key}")} }}
        """)

    def converse(self):
        self.run(self._program, "exec", "--skip-git-repo-check", "Say ok.")
        for _ in range(2):
            self.run(self._program, "exec", "--skip-git-repo-check", "resume", "--last", "Say ok.")
