/** Pauses and deadlines, in seconds. Only a caller who awaits something keeps the process alive. */

// A choice: the doubling stops here, however long an outage lasts.
const MOST_DOUBLINGS = 10;
// A choice: jitter takes up to a quarter off a pause, so that clients that started together drift apart.
const MOST_JITTER = 0.25;
// A choice.
const LONGEST_RETRY_AFTER_SECONDS = 3600;
// Node runs a timer at once if its delay is longer than this.
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export function doubled(seconds: number, times: number): number {
  return seconds * 2 ** Math.min(times, MOST_DOUBLINGS);
}

/** One second after the first failure, and twice as long after each further one in a row. */
export function backoffSeconds(failures: number): number {
  return doubled(1, failures - 1);
}

/** A pause that is a little shorter, and never longer. */
export function withJitter(seconds: number): number {
  return seconds * (1 - Math.random() * MOST_JITTER);
}

/** A timer that lets the process end. */
export function later(seconds: number, job: () => void): NodeJS.Timeout {
  return setTimeout(job, Math.min(Math.max(seconds * 1000, 0), LONGEST_TIMER_MS)).unref();
}

export function pause(seconds: number): Promise<void> {
  return new Promise((resume) => later(seconds, resume));
}

/** Waits for background work, for at most this long, and keeps the process alive meanwhile. The work goes on. */
export async function waitFor(work: Promise<unknown>, seconds: number): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<void>((resume) => {
    timer = later(seconds, resume).ref();
  });
  try {
    await Promise.race([work, timeout]);
  } finally {
    clearTimeout(timer);
  }
}

/** The pause that a Retry-After header asks for, as a number or as a date. Null if it asks for none. */
export function retryAfterSeconds(header: string | null | undefined): number | null {
  if (!header) return null;
  const seconds = /^\d+$/.test(header) ? Number(header) : (Date.parse(header) - Date.now()) / 1000;
  return seconds > 0 ? Math.min(seconds, LONGEST_RETRY_AFTER_SECONDS) : null;
}
