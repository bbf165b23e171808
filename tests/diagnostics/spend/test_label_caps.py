"""The cap on the names of teams, users and releases."""

from tests.organisation import event


def test_names_past_the_cap_share_one_group_and_earlier_names_keep_theirs(acme, settings):
    settings.MAX_SERIES = 1
    acme.report(*(event(read=1, team=team) for team in "abcdefg"))
    acme.report(*(event(read=1, team=team) for team in "ah"))
    calls = {group["team"]: group["calls"] for group in acme.summary(group_by="team")["groups"]}
    assert calls == {"a": 2, "b": 1, "c": 1, "d": 1, "e": 1, "_other": 3}
