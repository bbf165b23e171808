from types import SimpleNamespace

import httpx2
import pytest

from holacache_client.cli import main
from tests.organisation import Api


class Laptop:
    """Runs `holacache-agent` in this process, against the server in this process."""

    def __init__(self, capsys):
        self._capsys = capsys
        self.is_online = True
        # Answers in the server's place, if it is set.
        self.stand_in = None

    def answer(self, request):
        if not self.is_online:
            raise httpx2.ConnectError("refused")
        if self.stand_in:
            return self.stand_in
        headers = {
            name: request.headers[name] for name in ("Authorization", "Content-Encoding") if name in request.headers
        }
        response = Api(None).send(request.method, request.url.path, request.content, headers, **request.url.params)
        return httpx2.Response(response.status_code, headers=dict(response.headers), content=response.getvalue())

    def run(self, *arguments):
        status = main([str(argument) for argument in arguments])
        out, err = self._capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)


@pytest.fixture
def laptop(acme, capsys, monkeypatch, tmp_path):
    laptop = Laptop(capsys)
    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", lambda _, request: laptop.answer(request))
    monkeypatch.setattr("holacache_client.cli.server._RETRY_PAUSES_SECONDS", ())
    for name in ("REPORTER_KEY", "TEAM", "USER", "RELEASE"):
        monkeypatch.delenv(f"HOLACACHE_{name}", raising=False)
    monkeypatch.setenv("HOLACACHE_URL", "http://127.0.0.1:8000/")
    monkeypatch.setenv("HOLACACHE_KEY", acme.agent.key)
    monkeypatch.setenv("HOLACACHE_STATE_DIR", str(tmp_path / "state"))
    return laptop
