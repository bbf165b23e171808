from tests.diagnostics.storage.test_packing import conversation
from tests.servers import on_postgresql, on_sqlite, pgbouncer


@on_postgresql
def test_stored_calls_are_partitioned_and_the_server_goes_on_behind_pgbouncer(initialised):
    events = conversation("s", 120, run="r")
    with pgbouncer() as pooler:
        initialised.connect_through(pooler.port)
        server = initialised.serve()
        initialised.agent.post("events", json={"events": events[:110]})
        before = initialised.settled_summary()
        server.terminate()
        server.wait()

        assert "partition" in initialised.output("partition", "--partitions", 3)
        initialised.sql("SELECT * FROM diagnostics_event_2")
        initialised.serve()
        assert initialised.settled_summary() == before
        for each in events[100:]:
            assert initialised.agent.post("events", json={"events": [each]}).status_code == 200
        assert initialised.settled_summary()["calls"] == initialised.agent.get("runs/r").json()["calls"] == 120
        assert initialised.owner.get("export").content.endswith(b"\0\0")
        assert "equal a recount" in initialised.output("rollups", "verify")


@on_sqlite
def test_the_embedded_database_is_not_partitioned(installation):
    assert "This command is for PostgreSQL" in installation.run("partition").stderr
