/** A moment by both clocks, in seconds. The wall clock can be set, and the other may stop in a frozen process. */
export interface Moment {
  readonly wall: number;
  readonly monotonic: number;
}

export function monotonic(): number {
  return performance.now() / 1000;
}

export function now(): Moment {
  return { wall: Date.now() / 1000, monotonic: monotonic() };
}

/** By the clock that has moved further. */
export function secondsSince(earlier: Moment): number {
  const current = now();
  return Math.max(current.wall - earlier.wall, current.monotonic - earlier.monotonic);
}
