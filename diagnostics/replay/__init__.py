"""Replays stored calls under other cache settings, to show what they would have cost.

`seats` groups the calls, and holds each group's trials. `engine` takes each call, oldest first, through three steps:

1. `observer` finds what earlier calls had cached for it, and how long ago. No setting affects that.
   `callers` learns what the agent's own code decides, and `tags` what the call would have found under another tag.
   `waits` follows each entry from one call to the next, which is when it may be renewed.
2. `simulator` decides how much of that the call would have read under one `Scenario`, and what renewals follow it.
3. `bills` adds up the resulting tokens, and prices them.

The modules of the first two steps, `prefixes` and `behaviour` are pure: they touch no database and no clock.
"""
