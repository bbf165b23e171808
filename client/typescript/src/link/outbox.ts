/** The events that wait to be sent, in bounded memory. */

import type { Notices } from "../notices.js";
import type { Event } from "../rules/events.js";

/** Events that wait to be sent, and those that were dropped because the outbox was full or the server refused them. */
export interface OutboxCounts {
  waiting: number;
  dropped: number;
}

export class Outbox {
  readonly #limit: number;
  readonly #notices: Notices;
  // The oldest is first.
  readonly #events = new Set<Event>();
  #dropped = 0;

  constructor(limit: number, notices: Notices) {
    this.#limit = limit;
    this.#notices = notices;
  }

  get counts(): OutboxCounts {
    return { waiting: this.#events.size, dropped: this.#dropped };
  }

  get isEmpty(): boolean {
    return this.#events.size === 0;
  }

  add(event: Event): void {
    this.#events.add(event);
    if (this.#events.size <= this.#limit) return;
    this.remove(this.oldest(1), 1);
    this.#notices.once("full", `${this.#limit} events wait to be sent, so the oldest are being dropped.`);
  }

  /** They stay in the outbox until they are removed. */
  oldest(count: number): Event[] {
    const events: Event[] = [];
    for (const event of this.#events) {
      if (events.push(event) >= count) break;
    }
    return events;
  }

  /** Takes out events that the server has answered for. `refused` is how many of them it did not take. */
  remove(events: Event[], refused: number): void {
    const removed = events.filter((event) => this.#events.delete(event));
    // Those that were pushed out while they were on their way have been counted as dropped, and were not.
    const alreadyCounted = events.length - removed.length;
    this.#dropped += refused - alreadyCounted;
  }
}
