"""Which agents took part in some runs."""

from collections import defaultdict
from dataclasses import replace

from diagnostics.reports.run_figures import RunSummary
from diagnostics.storage.models.rollups import LongRun, RunRollup
from diagnostics.storage.selection import Selection


def agents_of(selection: Selection, runs: list[RunSummary]) -> dict[tuple[str, str], list[str]]:
    """By the workspace's slug and the run's name. A long run is read from its rollups."""
    selection = replace(selection, column_filters={})
    names = {run.run for run in runs}
    long_runs = LongRun.objects.filter(workspace__in=selection.workspaces, name__in=names)
    keys_by_id = {run_id: (slug, name) for run_id, slug, name in long_runs.values_list("id", "workspace__slug", "name")}
    agents: dict[tuple[str, str], set[str | None]] = defaultdict(set)
    rollups = selection.of_any_time(RunRollup.objects.filter(long_run_id__in=keys_by_id))
    for run_id, agent in rollups.values_list("long_run_id", "series__agent").distinct():
        agents[keys_by_id[run_id]].add(agent)

    if short_runs := {run.run for run in runs if (run.workspace, run.run) not in agents}:
        events = selection.events_of_runs(*short_runs)
        for slug, name, agent in events.values_list("workspace__slug", "run", "series__agent").distinct():
            agents[slug, name or ""].add(agent)
    return {(run.workspace, run.run): sorted(filter(None, agents[run.workspace, run.run])) for run in runs}
