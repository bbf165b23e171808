/** Keeps the bundle fresh, and knows whether its lease still holds. */

import { type Moment, now, secondsSince } from "../moments.js";
import type { Notices } from "../notices.js";
import { type Bundle, parseBundle } from "../rules/bundle.js";
import { type Answer, type Server, Unreachable } from "./server.js";
import { backoffSeconds, later, withJitter } from "./waiting.js";

// The interval until a bundle has named one.
const USUAL_POLL_SECONDS = 30;
// A clock that was set back by more than this could lengthen a lease.
const CLOCK_SLACK_SECONDS = 2;

export class Poller {
  readonly #server: Server;
  readonly #notices: Notices;
  #bundle: Bundle | null = null;
  #etag: string | undefined;
  // When the server was asked for the bundle in hand. Null once it has refused the key.
  #confirmed: Moment | null = null;
  #polled = now();
  #failures = 0;
  #polling: Promise<void> | null = null;
  #timer: NodeJS.Timeout | undefined;
  #isStopped = false;

  constructor(server: Server, notices: Notices) {
    this.#server = server;
    this.#notices = notices;
  }

  get bundle(): Bundle | null {
    return this.#bundle;
  }

  /** It asks the clocks each time, because no timer runs in a frozen process. */
  get isLeased(): boolean {
    if (!this.#bundle || !this.#confirmed) return false;
    const clockWasSetBack = now().wall < this.#confirmed.wall - CLOCK_SLACK_SECONDS;
    return !clockWasSetBack && secondsSince(this.#confirmed) < this.#bundle.lease_seconds;
  }

  /** Whether a poll has been missed, as when the process was frozen. */
  get isOverdue(): boolean {
    return secondsSince(this.#polled) > this.#interval;
  }

  get #interval(): number {
    return Math.max(this.#bundle?.poll_seconds ?? USUAL_POLL_SECONDS, 1);
  }

  /** Asks the server for the bundle, or joins the poll that is under way. It never rejects. */
  poll(): Promise<void> {
    if (this.#isStopped) return Promise.resolve();
    this.#polling ??= this.#pollAndSchedule().finally(() => (this.#polling = null));
    return this.#polling;
  }

  /** Polls for a caller who needs a lease. */
  async renew(): Promise<void> {
    // A poll from before the process was frozen may fail, or bring a lease that is already over.
    await this.#polling;
    if (!this.isLeased) await this.poll();
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer);
  }

  async #pollAndSchedule(): Promise<void> {
    clearTimeout(this.#timer);
    const problem = await this.#fetch();
    if (this.#isStopped) return;
    let seconds = this.#interval;
    if (problem) {
      this.#notices.once(problem, `no policy was fetched: ${problem}.`);
      this.#failures += 1;
      seconds = Math.min(seconds, backoffSeconds(this.#failures));
    } else {
      this.#failures = 0;
    }
    // Jitter only shortens the pause, so a revocation is never later than one interval.
    this.#timer = later(withJitter(seconds), () => void this.poll());
  }

  /** Renews or replaces the lease. Returns what went wrong, if anything did. */
  async #fetch(): Promise<string | null> {
    // The lease runs from the request, because a revocation may have followed the response at once.
    const asked = now();
    this.#polled = asked;
    try {
      const answer = await this.#server.ask("policy", this.#etag ? { "if-none-match": this.#etag } : {});
      return this.#take(answer, asked);
    } catch (error) {
      if (error instanceof Unreachable) return error.message;
      this.#notices.fault("fetch the policy", error);
      return "holacache itself failed";
    }
  }

  #take(answer: Answer, asked: Moment): string | null {
    const { status } = answer;
    if (status === 200) return this.#takeBundle(answer, asked);
    if (status === 304 && this.#bundle) {
      this.#confirmed = asked;
      return null;
    }
    if (status === 401) {
      this.#confirmed = null;
      return "the server refused the key. Check HOLACACHE_KEY";
    }
    if (status === 403) return `the server answered ${status}. It needs a key of the role agent`;
    return `the server answered ${status}`;
  }

  #takeBundle(answer: Answer, asked: Moment): string | null {
    let bundle: Bundle;
    try {
      bundle = parseBundle(answer.body);
    } catch {
      return "the answer is no bundle that this version reads. Check HOLACACHE_URL, or upgrade the client";
    }
    if (bundle.epoch === this.#bundle?.epoch && bundle.revision < this.#bundle.revision) {
      return "the server sent an older revision than the one in hand";
    }
    this.#bundle = bundle;
    this.#etag = answer.headers.etag;
    this.#confirmed = asked;
    return null;
  }
}
