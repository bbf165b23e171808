"""The tutorial's agent. It answers three questions from a staff handbook in each conversation."""

import argparse
import uuid

import anthropic
from anthropic.types import MessageParam

from holacache_client import Holacache

# Filler that stands for a real handbook. Providers do not cache a short prompt.
HANDBOOK = "Staff may work abroad for 30 days a year, with their manager's approval.\n" * 300
QUESTIONS = ["May I work from Lisbon?", "For how long?", "Who approves it?"]

cache = Holacache(agent="helpdesk")
claude = cache.wrap(anthropic.Anthropic(), seat="chat")


def converse(number: int) -> None:
    messages: list[MessageParam] = []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        reply = claude.messages.create(model="claude-sonnet-4-6", max_tokens=200, system=HANDBOOK, messages=messages)
        messages.append({"role": "assistant", "content": reply.content})

        read, written = reply.usage.cache_read_input_tokens, reply.usage.cache_creation_input_tokens
        outcome = "hit" if read else "miss"
        print(f"conversation {number}: {outcome:4}  read {read:4}  wrote {written:4}  {question}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--conversations", type=int, default=1)

# Optional. By itself, the client waits at most 2 seconds for the server at start and at exit.
cache.ready(timeout=30)
for number in range(1, parser.parse_args().conversations + 1):
    with cache.scope(session=uuid.uuid4()):
        converse(number)
cache.flush(timeout=30)
