/**
 * An SDK retries above `fetch`, and does not say which attempt is its last. So the event of an attempt that got no
 * answer is held for a while. A retry takes its place, and the call has one event.
 */

import { later } from "../link/waiting.js";
import type { Moment } from "../moments.js";
import type { Event } from "../rules/events.js";
import { sha256 } from "../sha256.js";

// Choices. The providers' SDKs pause for at most 8 s. The Vercel AI SDK starts at 2 s, and doubles that.
const HOLD_SECONDS = 20;
const MOST_HELD = 1000;

/** One request of a call, as the SDK made it. */
export interface Attempt {
  url: string;
  text: string;
  /** The header in which the providers' SDKs number their retries. The Vercel AI SDK sends none. */
  retryCount: string | null;
}

interface Held {
  key: string;
  event: Event;
  started: Moment;
  timer: NodeJS.Timeout;
}

export class Retries {
  readonly #report: (event: Event) => void;
  readonly #held = new Set<Held>();

  constructor(report: (event: Event) => void) {
    this.#report = report;
  }

  get count(): number {
    return this.#held.size;
  }

  /** `chain` names the session, and `retryAfter` is the pause in seconds that the provider asked for. */
  hold(attempt: Attempt, chain: string, event: Event, started: Moment, retryAfter: number): void {
    // The providers' SDKs abort an attempt that times out, and retry it. No other abort is retried.
    if (event.status === "cancelled" && attempt.retryCount === null) return this.#report(event);
    const timer = later(HOLD_SECONDS + retryAfter, () => this.#release(held));
    const held = { key: keyOf(attempt, chain), event, started, timer };
    this.#held.add(held);
    const [oldest] = this.#held;
    if (oldest && this.#held.size > MOST_HELD) this.#release(oldest);
  }

  /** If this attempt is a retry: forgets the earlier one's event, and returns when the call began. */
  resume(attempt: Attempt, chain: string): Moment | null {
    if (this.#held.size === 0 || attempt.retryCount === "0") return null;
    const key = keyOf(attempt, chain);
    const earlier = [...this.#held].findLast((held) => held.key === key);
    if (!earlier) return null;
    this.#forget(earlier);
    return earlier.started;
  }

  releaseAll(): void {
    for (const held of this.#held) this.#release(held);
  }

  #release(held: Held): void {
    this.#forget(held);
    this.#report(held.event);
  }

  #forget(held: Held): void {
    clearTimeout(held.timer);
    this.#held.delete(held);
  }
}

function keyOf({ url, text }: Attempt, chain: string): string {
  return sha256(`${chain} ${url} ${text}`);
}
