"""Replays stored calls under other cache settings, to show what they would have cost.

`engine` takes each call, oldest first, through three steps:

1. `observer` finds what earlier calls had cached for it, and how long ago. No setting affects that.
2. `simulator` decides how much of that the call would have read under one `Scenario`.
3. `bills` adds up the resulting tokens, and prices them.

`prefixes`, `behaviour`, `observer` and `simulator` are pure: they touch no database and no clock.
"""
