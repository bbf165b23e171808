"""The ledger's guards, its export, and the check of that."""

import hashlib
import json
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import IntegrityError, connection, transaction
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from holacache.audit.checkpoints import Checkpoint
from holacache.audit.verify import VerificationError, verify_export
from holacache.cli.commands import app
from tests.installation import free_port
from tests.organisation import Api
from tests.paths import REPOSITORY


@pytest.fixture
def lines(acme):
    acme.consent(approved_by="Zoë \u2028 \U0001f600")
    acme.owner.put("policy", {"defaults": {"mode": "automatic"}})
    return acme.owner.download("audit/export").split(b"\n")[:-1]


@pytest.fixture
def verify(tmp_path):
    """Each argument is a file's lines."""

    def saved(name, content):
        path = tmp_path / name
        path.write_bytes(b"".join(line + b"\n" for line in content))
        return str(path)

    def run(export, **options):
        arguments = ["audit", "verify", saved("export", export)]
        for name, content in options.items():
            arguments += [f"--{name.replace('_', '-')}", saved(name, content)]
        result = CliRunner().invoke(app, arguments)
        return result.exit_code, result.output or str(result.exception)

    return run


def forged(entries):
    """A whole chain, signed by a key of the forger's own."""
    key, last = Ed25519PrivateKey.generate(), None
    for seq, entry in enumerate(entries, 1):
        yield (line := rfc8785.dumps(entry | {"seq": seq, "prev": last}))
        last = hashlib.sha256(line).hexdigest()
    yield Checkpoint.signed(key, "acme", seq, last, datetime.now(UTC)).line().strip()


def test_the_database_refuses_to_change_the_ledger(acme):
    statements = ["UPDATE tenants_ledgerentry SET canonical = '{}'", "DELETE FROM tenants_ledgerentry WHERE seq = 2"]
    is_sqlite = connection.vendor == "sqlite"
    statements.append(
        "REPLACE INTO tenants_ledgerentry SELECT * FROM tenants_ledgerentry"
        if is_sqlite
        else "TRUNCATE tenants_ledgerentry"
    )
    if not is_sqlite:
        statements.append("CREATE TEMP TABLE tenants_tenant (id bigint); DELETE FROM tenants_ledgerentry")
    connection.check_constraints()
    for statement in statements:
        with pytest.raises(IntegrityError, match="only grows"), transaction.atomic():
            connection.cursor().execute(statement)


def test_a_whole_export_verifies_however_it_was_saved(lines, verify):
    key = json.loads(lines[-1])["public_key"]
    assert json.loads(lines[-2])["action"] == "ledger.exported"
    as_windows = [b"\xef\xbb\xbf" + lines[0] + b"\r", *(line + b"\r" for line in lines[1:]), b"\r"]
    for saved in (lines, as_windows, [json.dumps(json.loads(line)).encode() for line in lines]):
        status, output = verify(saved)
        assert (status, f"Trusted the key in the file itself: {key}" in output) == (0, True)


def edited(lines, index, **fields):
    return [*lines[:index], json.dumps(json.loads(lines[index]) | fields).encode(), *lines[index:][1:]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: edited(lines, 2, actor="x"), "Entry 3 was changed"),
        (lambda lines: edited(lines, 2, prev="0" * 64), "Entry 3 was changed"),
        (lambda lines: edited(lines, 0, prev="0" * 64), "Entry 1 was changed"),
        (lambda lines: edited(lines, -2, actor="x"), "Entry 7 was changed"),
        (lambda lines: edited(lines, -3, actor="x"), "Entry 6 was changed"),
        (lambda lines: edited(lines, -1, time="2020-01-01T00:00:00Z"), "signature does not fit"),
        (lambda lines: lines[1:], "Entry 1 is missing"),
        (lambda lines: lines[:2] + lines[3:], "Entry 3 is missing"),
        (lambda lines: [lines[0], lines[2], lines[1], *lines[3:]], "Entry 2 is missing or out of place"),
        (lambda lines: lines[:3] + lines[2:], "Entry 4 is missing or out of place"),
        (lambda lines: lines[:4] + lines[-1:], "Entry 5 is missing"),
        (lambda lines: lines[:-1], "no checkpoint after entry 7"),
        (lambda lines: [*lines, lines[-2]], "added after the checkpoint"),
        (lambda lines: [*lines[:3], lines[3][:40]], "where entry 4"),
        (lambda lines: [b'{"actor":"x",' + lines[0][1:], *lines[1:]], "where entry 1"),
        (lambda lines: [b"[" * 100_000], "where entry 1"),
        (lambda lines: [], "empty"),
    ],
)
def test_the_first_bad_entry_is_named(lines, verify, change, words):
    status, output = verify(change(lines))
    assert (status, words in output) == (1, True), output


@pytest.mark.slow
def test_any_single_change_fails(lines):
    whole = b"\n".join(lines)

    def meaning(text):
        try:
            return [json.loads(line.decode()) for line in text.split(b"\n") if line.strip()]
        except ValueError:
            return None

    places, numbers = st.integers(0, len(whole)), st.integers(0, len(lines) - 1)
    of_a_byte = st.builds(
        lambda at, cut, new: whole[:at] + new + whole[at + cut :],
        places,
        st.integers(0, 1),
        st.binary(max_size=1) | st.sampled_from([b"0", b"a", b"A", b"1"]),
    )
    names = st.sampled_from(sorted({name for line in lines for name in json.loads(line)} | {"extra"}))
    values = st.none() | st.integers() | st.text() | st.lists(st.integers(), max_size=1)
    of_a_field = st.builds(
        lambda at, name, value: b"\n".join(edited(lines, at, **{name: value})), numbers, names, values
    )

    def moved(source, target, is_kept, is_put):
        rest = lines if is_kept else lines[:source] + lines[source + 1 :]
        return b"\n".join(rest[:target] + lines[source : source + is_put] + rest[target:])

    @settings(max_examples=1500)
    @given(of_a_byte | of_a_field | st.builds(moved, numbers, numbers, st.booleans(), st.booleans()))
    def check(changed):
        assume(meaning(changed) != meaning(whole))
        with pytest.raises(VerificationError):
            verify_export(changed.split(b"\n"))

    check()


def test_a_rewritten_history_needs_the_key_or_an_earlier_checkpoint_to_be_caught(acme, lines, verify):
    served = Api(None).get("audit/keys")
    rewritten = list(forged(json.loads(line) | {"actor": "x"} for line in lines[:-1]))
    assert verify(rewritten)[0] == 0
    for keys in (json.dumps(served), served["results"][0]["pem"], served["results"][0]["public_key"]):
        assert verify(lines, public_key=[keys.encode()])[0] == 0
        assert "not a key that you trust" in verify(rewritten, public_key=[keys.encode()])[1]
    assert "holds no Ed25519 public key" in verify(lines, public_key=[b""])[1]
    assert "not as the earlier checkpoint signed it" in verify(rewritten, checkpoint=lines[-1:])[1]

    acme.consent()
    today = acme.owner.download("audit/export").split(b"\n")
    for earlier in (lines, lines[-1:], [json.dumps(json.loads(lines[-1]), indent=2).encode()]):
        assert "extends the earlier checkpoint" in verify(today, checkpoint=earlier)[1]
    assert "Entry 8 is missing" in verify(lines, checkpoint=today)[1]


def test_the_verifier_in_the_docs_works(lines, tmp_path):
    code = (REPOSITORY / "docs/ledger.md").read_text().split("```python")[1].split("```")[0]
    exec(code, names := {})
    key = json.loads(lines[-1])["public_key"]
    names["verify"](lines, key)
    with pytest.raises(AssertionError):
        names["verify"](edited(lines, 1, actor="x"), key)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_export():
    def peak(entries):
        tracemalloc.start()
        try:
            assert verify_export(forged({"tenant": "acme", "after": "x" * 500} for _ in range(entries))).seq == entries
            _, peak_bytes = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        return peak_bytes

    assert peak(5000) < 2 * peak(100) + 100_000


def test_two_servers_write_one_chain_under_one_key_which_can_be_rotated(initialised):
    keys, ports = initialised.keys, (initialised.port, free_port())
    for port in ports:
        initialised.web(port)
    owners = [initialised.client(keys["admin_key"], f"http://127.0.0.1:{port}/api/v1/tenants/acme") for port in ports]
    terms = {"provider": "acme", "max_retention_seconds": 300}
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda n: owners[n % 2].post("consents", json=terms).status_code, range(60))) == {201}

    def export(name, owner):
        (initialised.folder / name).write_bytes(content := owner.get("audit/export").content)
        return verify_export(content.splitlines())

    first, second = export("old", owners[0]), export("old", owners[1])
    assert (first.public_key, first.seq) == (second.public_key, 65)
    initialised.output("audit", "rotate-key")
    assert export("new", owners[0]).public_key != first.public_key
    (initialised.folder / "keys").write_bytes(initialised.agent.get("audit/keys").content)
    nowhere = {"HOLACACHE_HOME": str(initialised.folder / "none"), "HOLACACHE_DATABASE_URL": "broken"}
    for arguments in (["old"], ["new", "--checkpoint", "old"]):
        assert "one that you gave" in initialised.output(
            "audit", "verify", *arguments, "--public-key", "keys", **nowhere
        )
    assert not (initialised.folder / "none").exists()


def test_the_page_filters_the_ledger_and_shows_differences(acme, lines):
    acme.owner.put("policy", {"defaults": {"mode": "off"}})
    auditor = acme.member("auditor")
    page = auditor.read("compliance/ledger", action="policy", actor="key:", object="tenant", first="2026-01-01")
    assert "The chain of 9 entries verifies" in page
    assert "- mode: automatic" in page
    assert "consent.granted" not in page
    for query in ({"last": "2026-01-01"}, {"actor": "%"}, {"object": "nothing"}, {"first": "2999-01-01"}):
        assert "No entry matches" in auditor.read("compliance/ledger", **query)
    forgery = json.dumps(json.loads(lines[0]) | {"seq": 10})
    connection.cursor().execute(
        "INSERT INTO tenants_ledgerentry (tenant_id, seq, canonical) VALUES (%s, 10, %s)", [acme.id, forgery]
    )
    assert "The chain is broken" in auditor.read("compliance/ledger")
