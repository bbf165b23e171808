/** Which TTL each of a call's written tokens was written at. */

// Stands for the TTL of a write when neither the provider nor the event says what it was.
const UNSTATED_TTL = 0;

/** A call's written tokens by TTL. What the provider did not split takes the event's TTL. */
export function writesByTtl(
  write: number | null | undefined,
  split: Record<string, number> | null | undefined,
  ttlSeconds: number | null,
): Map<number, number> {
  const writes = new Map<number, number>();
  if (!write) return writes;
  let rest = write;
  for (const [ttl, tokens] of Object.entries(split ?? {})) {
    writes.set(Number(ttl), tokens);
    rest -= tokens;
  }
  const eventTtl = ttlSeconds ?? UNSTATED_TTL;
  if (rest) writes.set(eventTtl, (writes.get(eventTtl) ?? 0) + rest);
  return writes;
}
