"""A program whose children report calls in each way that multiprocessing offers."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from holacache_client import Holacache

# With no threads, only the end of a process sends anything.
cache = Holacache(agent="mira", threads=False)


def call(name):
    plan = cache.plan("anthropic", {"model": "claude-opus-5", "messages": []}, session="s", run="r")
    cache.report(plan, {"id": name, "usage": {"input_tokens": 1}})


def call_and_vanish(name):
    call(name)
    os._exit(0)


def run(context, target, name):
    child = context.Process(target=target, args=[name])
    child.start()
    child.join()


def end_in_good_order(context):
    run(context, call, "process")
    assert cache.outbox() == (0, 0)
    with ProcessPoolExecutor(1, context) as executor:
        executor.submit(call, "executor").result()
    assert cache.outbox() == (0, 0)


def end_abruptly(context):
    with context.Pool(1) as pool:
        pool.map(call, ["pool-1", "pool-2"])
    run(context, call_and_vanish, "vanished")


if __name__ == "__main__":
    start_method, ending = sys.argv[1:]
    {"orderly": end_in_good_order, "abrupt": end_abruptly}[ending](multiprocessing.get_context(start_method))
    # Otherwise the parent would wait for the test's lock.
    cache.close(timeout=0)
