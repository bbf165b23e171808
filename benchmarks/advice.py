"""How true a replay is, on the public traces in HOLACACHE_TEST_DATA, through the real server and its jobs."""

import os
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from benchmarks import traces
from benchmarks.harness import Sender, finish, installed, report, wait_for_job
from benchmarks.keep_alive_cache import billed_tokens
from tests.installation import Installation
from tests.waiting import eventually

FIVE_MINUTES = 300
HOUR = 3600
# The traces' own figures use one price for every model: a plain token costs $1 a million.
RATES = {"input": "1", "cache_write": {"300": "1.25", "3600": "2"}}

# The references and margins of docs/performance.md. A reference is the percentage of tokens that is read, by TTL.
MOONCAKE_SHARE_READ = {FIVE_MINUTES: 29.34, HOUR: 37.36}
WEKA_SHARE_READ = {FIVE_MINUTES: 91.63, HOUR: 96.03}
SHARE_MARGIN_POINTS = 0.1
COST_MARGIN_PERCENT = 3
SAVING_MARGIN_PERCENT = 15
PREFERRED_TTL_TARGET_PERCENT = 17
# With reads at this share of the input rate, the advised keep-alive costs at most this percentage of uncached.
CHEAP_READS = 0.05
KEEP_ALIVE_TARGET_PERCENT = 12.2

# Fewer than the unfinished replays that the server allows a tenant.
_REPLAYS_AT_ONCE = 15
_ADVICE_SECONDS = 300
# Two models that cache alike. The benchmark sets their prices.
_MODELS_BY_READ_RATE = {CHEAP_READS: "claude-sonnet-4-6", traces.READ_RATE: "claude-sonnet-4-5"}

# What each conversation truly costs at each TTL, in plain input tokens.
Costs = dict[str, dict[int, float]]
# A TTL and a keep-alive horizon.
Plan = tuple[int, int]


def run_replays(server: Installation, settings: dict[str, int], *selections: dict[str, str]) -> list[Any]:
    """Replay each selection of calls under these settings, and wait for the results."""
    replay_ids = []
    for selection in selections:
        queued = server.owner.post("replays", json={"settings": settings, **selection}).json()
        replay_ids.append(queued["id"])
    return [eventually(partial(_result_if_done, server, replay_id)) for replay_id in replay_ids]


def _result_if_done(server: Installation, replay_id: str) -> Any:
    replay = server.owner.get(f"replays/{replay_id}").json()
    assert replay["state"] != "failed"
    if replay["state"] == "done":
        return replay
    return None


def report_error_in_percent(what: str, figure: float, truth: float, margin: float) -> None:
    error = abs(figure / truth - 1) * 100
    report(f"{what}, error in %", error, f"{figure:,.2f} against {truth:,.2f}.", at_most=margin)


def report_share_read(trace: str, ttl: int, share: float, truth: float) -> None:
    what = f"{trace}, share read at {ttl} s, error in points"
    report(what, abs(share - truth), f"{share:,.2f} against {truth:,.2f}.", at_most=SHARE_MARGIN_POINTS)


def on_mooncake(data: Path) -> None:
    requests = list(traces.mooncake(data))
    total_tokens = sum(request.tokens for request in requests)
    for ttl, reads in traces.reads(requests).items():
        report_share_read("Mooncake", ttl, sum(reads) / total_tokens * 100, MOONCAKE_SHARE_READ[ttl])


def on_weka(data: Path, server: Installation) -> None:
    sender = Sender(server)
    priced_models: set[str] = set()
    total_tokens = 0
    tokens_read: Counter[int] = Counter()
    costs: Costs = {}
    for requests in traces.weka(data):
        reads_by_ttl = traces.reads(requests)
        total_tokens += sum(request.tokens for request in requests)
        conversation = requests[0].conversation
        costs[conversation] = {}
        for ttl, reads in reads_by_ttl.items():
            tokens_read[ttl] += sum(reads)
            costs[conversation][ttl] = traces.cost(requests, reads, ttl)
        for model in {request.model for request in requests} - priced_models:
            _set_price(server, model)
            priced_models.add(model)
        sender.in_batches(traces.events(requests, reads_by_ttl[FIVE_MINUTES]))
    for ttl, truth in WEKA_SHARE_READ.items():
        report_share_read("WEKA", ttl, tokens_read[ttl] / total_tokens * 100, truth)
    _report_replay_at_an_hour(server, costs)
    _report_preferred_ttls(server, costs, total_tokens)


def _set_price(server: Installation, model: str, read_rate: float = traces.READ_RATE) -> None:
    rates = RATES | {"cache_read": str(read_rate)}
    price = {"provider": "anthropic", "model": model, "effective_from": "2026-01-01", "per_million": rates}
    server.owner.post("prices", json=price).raise_for_status()


def _total_cost(costs: Costs, ttl: int) -> float:
    return sum(cost_by_ttl[ttl] for cost_by_ttl in costs.values())


def _report_replay_at_an_hour(server: Installation, costs: Costs) -> None:
    """How near a replay of the 5-minute events comes to the true cost and saving at 1 hour."""
    true_cost_usd = _total_cost(costs, HOUR) / 10**6
    true_saving_usd = _total_cost(costs, FIVE_MINUTES) / 10**6 - true_cost_usd
    (replay,) = run_replays(server, {"ttl_seconds": HOUR}, {"agent": "weka"})
    cost_usd = float(replay["replayed"]["input_cost_usd"])
    saving_usd = float(replay["saving_usd"])
    report_error_in_percent("WEKA, cost at 1 hour from counts alone", cost_usd, true_cost_usd, COST_MARGIN_PERCENT)
    report_error_in_percent(
        "WEKA, saving of 1 hour from counts alone", saving_usd, true_saving_usd, SAVING_MARGIN_PERCENT
    )


def _report_preferred_ttls(server: Installation, costs: Costs, total_tokens: int) -> None:
    """The true cost if each seat takes the TTL that its own replay prefers."""
    remaining_seats = iter(costs)
    preferred_cost = 0.0
    while seats := list(islice(remaining_seats, _REPLAYS_AT_ONCE)):
        selections = [{"seat": seat} for seat in seats]
        replays = run_replays(server, {"ttl_seconds": HOUR}, *selections)
        for seat, replay in zip(seats, replays, strict=True):
            preferred_ttl = HOUR if float(replay["saving_usd"]) > 0 else FIVE_MINUTES
            preferred_cost += costs[seat][preferred_ttl]
    percent_at_five_minutes = _total_cost(costs, FIVE_MINUTES) / total_tokens * 100
    report(
        "WEKA, cost in % of uncached with each seat's preferred TTL",
        preferred_cost / total_tokens * 100,
        f"At 5 minutes it is {percent_at_five_minutes:.2f}.",
        at_most=PREFERRED_TTL_TARGET_PERCENT,
    )


def on_weka_with_keep_alives(data: Path, server: Installation) -> None:
    """Advice chooses on the even conversations. The odd ones, which it has not seen, are billed by its choice."""
    server.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": 3 * HOUR})
    revision = server.owner.put("policy", json={"defaults": {"mode": "automatic"}}).json()["revision"]
    sender = Sender(server)
    # Each read rate has a model, and each half of the conversations a seat.
    for read_rate, model in _MODELS_BY_READ_RATE.items():
        _set_price(server, model, read_rate)
    for number, requests in enumerate(traces.weka(data)):
        reads = traces.reads(requests)[FIVE_MINUTES]
        labels = {"seat": "odd" if number % 2 else "even", "policy_revision": revision, "can_keep_alive": True}
        for model in _MODELS_BY_READ_RATE.values():
            sender.in_batches(_as_one_model(traces.events(requests, reads), model, labels))

    wait_for_job(server)
    server.owner.post("advice/refresh", json={"from": traces.START.isoformat()}).raise_for_status()
    eventually(lambda: not server.owner.get("advice").json()["is_refreshing"], seconds=_ADVICE_SECONDS)
    plans = {rate: _advised_plan(server, model) for rate, model in _MODELS_BY_READ_RATE.items()}
    scores = _Scores(data, {*plans.values(), (FIVE_MINUTES, 0), (HOUR, 0)})
    for read_rate, plan in plans.items():
        _report_advised_plan(scores, read_rate, plan)
        _report_replay_with_keep_alives(server, scores, read_rate, plans[CHEAP_READS])


def _as_one_model(events: Iterator[dict[str, Any]], model: str, labels: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Advice is for one model. A conversation has a cache for each of its own, so those become sessions."""
    for event in events:
        session = f"{event['session']}-{event['model']}"
        yield event | labels | {"id": f"{model}-{event['id']}", "model": model, "session": session}


def _advised_plan(server: Installation, model: str) -> Plan:
    items = server.owner.get("advice", params={"seat": "even", "model": model}).json()["results"]
    change = items[0]["change"]
    return change.get("ttl_seconds", FIVE_MINUTES), change.get("keep_alive_seconds", 0)


class _Scores:
    """What the odd conversations truly cost under some plans."""

    def __init__(self, data: Path, plans: set[Plan]) -> None:
        self.total_tokens = 0
        self._bills = {plan: [] for plan in plans}
        for requests in islice(traces.weka(data), 1, None, 2):
            self.total_tokens += sum(request.tokens for request in requests)
            for plan, bills in self._bills.items():
                bills.append(billed_tokens(requests, *plan))

    def percent(self, plan: Plan, read_rate: float, ends_sessions: bool = False) -> float:
        """Of the uncached cost."""
        ttl, _ = plan
        cost = sum((ended if ends_sessions else unended).cost(read_rate, ttl) for unended, ended in self._bills[plan])
        return cost / self.total_tokens * 100


def _report_advised_plan(scores: _Scores, read_rate: float, plan: Plan) -> None:
    fixed = [scores.percent((ttl, 0), read_rate) for ttl in (FIVE_MINUTES, HOUR)]
    report(
        f"WEKA, reads at {read_rate}, cost in % of uncached as advised",
        scores.percent(plan, read_rate),
        f"A TTL of {plan[0]} s, kept alive for {plan[1]} s. With end_session it is"
        f" {scores.percent(plan, read_rate, ends_sessions=True):.2f}, at 5 minutes {fixed[0]:.2f},"
        f" and at 1 hour {fixed[1]:.2f}.",
        at_most=KEEP_ALIVE_TARGET_PERCENT if read_rate == CHEAP_READS else min(fixed),
    )


def _report_replay_with_keep_alives(server: Installation, scores: _Scores, read_rate: float, plan: Plan) -> None:
    ttl, horizon = plan
    settings = {"ttl_seconds": ttl, "keep_alive_seconds": horizon}
    (replay,) = run_replays(server, settings, {"seat": "odd", "model": _MODELS_BY_READ_RATE[read_rate]})
    percent = float(replay["replayed"]["input_cost_usd"]) * 10**6 / scores.total_tokens * 100
    what = f"WEKA, reads at {read_rate}, cost with keep-alives from counts alone"
    report_error_in_percent(what, percent, scores.percent(plan, read_rate), COST_MARGIN_PERCENT)


def on_claude_code(data: Path, server: Installation) -> None:
    server.output("import", "claude-code", data / "agent-logs/claude-code")
    (replay,) = run_replays(server, {"ttl_seconds": FIVE_MINUTES}, {})
    replayed_usd = float(replay["replayed"]["input_cost_usd"])
    actual_usd = float(replay["actual"]["input_cost_usd"])
    report_error_in_percent("Claude Code, cost at its own TTL", replayed_usd, actual_usd, COST_MARGIN_PERCENT)


def main() -> None:
    folder = os.environ.get("HOLACACHE_TEST_DATA")
    if not folder:
        raise SystemExit("HOLACACHE_TEST_DATA must name the folder of public test data.")
    data = Path(folder).absolute()
    on_mooncake(data)
    for measure in (on_weka, on_weka_with_keep_alives, on_claude_code):
        with installed() as server:
            server.serve()
            server.owner.post("consents", json={"provider": "anthropic", "max_retention_seconds": HOUR})
            measure(data, server)


if __name__ == "__main__":
    main()
    finish()
