import json

import pytest

from holacache_client.importers import event_files
from holacache_client.importers.event_columns import Columns
from holacache_client.importers.imported_calls import ImportedCalls

EVENT = {"id": "007", "time": "2026-12-01T10:00:00Z", "provider": "acme", "model": "m1", "requested": True}
USAGE = {"uncached": 12, "cache_read": 9000}
HEAD, ROW = "id,time,provider,model,requested", "007,2026-12-01T10:00:00Z,acme,m1,true"


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    imported = ImportedCalls(event_files.EventFiles())
    imported.read([folder / name])
    return list(imported.unsent), [text.partition(", ")[2] for text in imported.skipped.messages]


@pytest.mark.parametrize(
    "table",
    [
        *(f"{HEAD},uncached,cache_read\n{ROW},12,9E+03".replace("Z", zone) for zone in ("Z", "+00", " UTC")),
        f'\ufeff{HEAD},usage.uncached,usage.cache_read,\r\n\r\n{ROW},12.0,"9,000",\r\n,,,,,,,\r\n',
        "sep=;\nID;Time;Provider;Model;Requested;Uncached;Cache Read\n"
        "007;2026-12-01 11:00:00+01:00;acme;m1;TRUE;12;9 000\n",
        f"{HEAD},uncached,cache_read,seat\r{ROW},12,9000,\r".replace(",", "\t"),
        f"{HEAD},uncached,cache_read\n{ROW},12,9000\n".replace(",", " , "),
        f'{HEAD},usage\n{ROW},"{{""uncached"": 12, ""cache_read"": 9000}}"\n',
        f"{HEAD},usage_format,usage.inputTokens,usage.cacheReadInputTokens\n{ROW},bedrock-converse,12,9000\n",
        f"Calls in December;;\nModel,m1\n\n{HEAD},uncached,cache_read,status,output\n{ROW},12,9000,OK,NaN\n",
        f",{HEAD},uncached,cache_read,notes\n0,{ROW},12,9000,a secret\n",
    ],
)
def test_a_table_reads_as_json_does_however_it_was_saved(tmp_path, table):
    events, _ = read(tmp_path, "events.jsonl", json.dumps(EVENT | {"usage": USAGE}))
    assert (events[0].usage.cache_read, events[0].source) == (9000, "import")
    assert read(tmp_path, "events.CSV", table) == (events, [])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (f"{HEAD},cache_read\n{ROW},9.000", "line 2: usage has a mark that may be for thousands"),
        (f"{HEAD},cache_read\n{ROW},9,000", "line 2: a cell is in a column with no name"),
        (f"{HEAD},cache_read\n{ROW},many", "line 2: usage.cache_read expected int"),
        (f"{HEAD}\n{ROW.replace('Z', '')}", "line 2: time must be an RFC 3339 time with its offset"),
        (f"{HEAD},cache_raed\n{ROW},9", "line 1: the column cache_raed looks like the field cache_read"),
        (f"Calls\n{HEAD},run_id\n{ROW},r", "line 2: the column run_id looks like the field run"),
        (f"{HEAD},input_tokens\n{ROW},9", "line 1: the column input_tokens is no field; the counts are"),
        (ROW, "line 1: no row names the fields"),
        (f"{HEAD},model\n{ROW},m2", "line 1: the column model is given twice"),
        (f"{HEAD},output,usage\n{ROW},1,{{}}", "line 2: usage is given both whole and in parts"),
        (f'{HEAD},seat\n{ROW},"open', "line 2: not CSV"),
        (f"{HEAD},seat\n{ROW},café".encode("cp1252"), "line 2: not UTF-8"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(tmp_path, table, cause):
    events, (skipped,) = read(tmp_path, "events.csv", table)
    assert events == []
    assert skipped.startswith(cause)


PANDAS_ROW = EVENT | {"time": 1796119200000, "uncached": 12.0, "cache_read": "9000", "output": None, "status": "OK"}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([EVENT | {"usage": USAGE}], indent=2),
        json.dumps({"events": [EVENT | {"usage": USAGE}]}),
        json.dumps(EVENT | {"usage": {"uncached": 12.0, "cache_read": "9000", "output": float("nan")}}),
        json.dumps([PANDAS_ROW]),
        json.dumps(PANDAS_ROW | {"requested": 1}),
    ],
)
def test_json_reads_the_same_however_it_was_saved(tmp_path, text):
    events, _ = read(tmp_path, "events.jsonl", json.dumps(EVENT | {"usage": USAGE}))
    assert read(tmp_path, "events.json", text) == (events, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", f"{HEAD},notes\n{ROW},secret\n{ROW},secret"), ("a.json", json.dumps([EVENT | {"notes": "secret"}] * 2))],
)
def test_a_column_that_is_no_field_is_named_once_and_left_out(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    imported = ImportedCalls(event_files.EventFiles())
    imported.read([tmp_path])
    assert [event.id for event in imported.unsent] == ["007"]
    assert imported.skipped.messages == []
    assert imported.skipped.remarks == [
        f"{tmp_path / name}: the column notes is no field of an event, and was left out"
    ]


@pytest.mark.parametrize("column", ["request_id", "stage", "resource", "cache_hit"])
def test_a_word_of_its_own_is_not_taken_for_a_misspelt_field(column):
    assert Columns(["id", "time", "model", column]).left_out == [column]


def test_a_table_names_renewals_in_any_spelling_and_may_have_purposes_of_its_own(tmp_path):
    def read_row(purpose):
        return read(tmp_path, "events.csv", f"{HEAD},cache_read,Purpose,Can keep alive\n{ROW},9,{purpose},TRUE\n")

    for text, purpose in {"Keep-Alive": "keep_alive", "keep_alive": "keep_alive", "summary": None, "": None}.items():
        (event,), _ = read_row(text)
        assert (event.purpose, event.can_keep_alive) == (purpose, True)
    assert read_row("keep_allive") == ([], ["line 2: purpose must be one of keep_alive"])
