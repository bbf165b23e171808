"""Phrases that the commands of both distributions print."""


def counted(count: int, noun: str) -> str:
    """Such as "1 call" or "1,200 calls"."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}s"
