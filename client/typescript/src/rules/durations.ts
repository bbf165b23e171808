/** Durations as providers and people write them: 300, "300s", "5m", "1 h". */

const SECONDS = { s: 1, m: 60, h: 3600 };
const DURATION = /^([1-9]\d{0,5}) *([smh])?$/;

/** The duration in seconds, or null if the value is not a duration. */
export function parseDuration(value: unknown): number | null {
  if (typeof value !== "string" && typeof value !== "number") return null;
  const parts = DURATION.exec(String(value).trim().toLowerCase());
  if (!parts) return null;
  const [, number, unit = "s"] = parts;
  return Number(number) * SECONDS[unit as keyof typeof SECONDS];
}

/** The duration in the largest unit that gives a whole number. */
export function spellDuration(seconds: number): string {
  for (const unit of ["h", "m"] as const) {
    if (seconds % SECONDS[unit] === 0) return `${seconds / SECONDS[unit]}${unit}`;
  }
  return `${seconds}s`;
}
