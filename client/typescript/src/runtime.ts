/** The parts behind a `Holacache`, and their life in the process. */

import type { Call, Surroundings } from "./calls/call.js";
import type { Policy } from "./calls/deciding.js";
import { Retries } from "./calls/retries.js";
import { Sessions } from "./calls/sessions.js";
import { Outbox, type OutboxCounts } from "./link/outbox.js";
import { Poller } from "./link/poller.js";
import { Sender } from "./link/sender.js";
import type { Server } from "./link/server.js";
import { waitFor } from "./link/waiting.js";
import { monotonic } from "./moments.js";
import type { Notices } from "./notices.js";
import type { Event } from "./rules/events.js";

/** The longest that `close`, or the end of the process, waits for the server. */
export const CLOSE_SECONDS = 1.8;

const NO_POLICY: Policy = { bundle: null, isLeased: false };
const running = new Set<Runtime>();

function beforeExit(): void {
  for (const runtime of running) runtime.sendLastEvents();
}

export class Runtime implements Surroundings {
  readonly notices: Notices;
  readonly sessions = new Sessions();
  readonly retries = new Retries((event) => this.report(event));
  readonly openCalls = new Set<Call>();
  readonly #outbox: Outbox;
  readonly #link: { server: Server; poller: Poller; sender: Sender } | null = null;
  // Whether an event has come since Node last ran out of work. Each attempt is more work, so it must not repeat.
  #hasNewEvents = false;

  constructor(server: Server | null, outboxLimit: number, notices: Notices) {
    this.notices = notices;
    this.#outbox = new Outbox(outboxLimit, notices);
    if (!server) return;
    const poller = new Poller(server, notices);
    this.#link = { server, poller, sender: new Sender(server, this.#outbox, notices, () => poller.bundle) };
    if (running.size === 0) process.on("beforeExit", beforeExit);
    running.add(this);
    void poller.poll();
  }

  /** The policy as it stands. It never waits. */
  policy(): Policy {
    const poller = this.#link?.poller;
    if (!poller) return NO_POLICY;
    if (poller.isOverdue) void poller.poll();
    return { bundle: poller.bundle, isLeased: poller.isLeased };
  }

  report(event: Event): void {
    if (!this.#link) return;
    if (!running.has(this)) this.notices.once("closed", "calls that end after close() are not reported.");
    this.#outbox.add(event);
    this.#hasNewEvents = true;
    this.#link.sender.schedule();
  }

  outbox(): OutboxCounts {
    const { waiting, dropped } = this.#outbox.counts;
    return { waiting: this.#link ? waiting + this.retries.count : 0, dropped };
  }

  async ready(seconds: number): Promise<boolean> {
    if (this.#link && !this.policy().isLeased) await waitFor(this.#link.poller.renew(), seconds);
    return this.policy().isLeased;
  }

  async flush(seconds: number): Promise<boolean> {
    // The process may be frozen or gone before a retry is due.
    this.retries.releaseAll();
    if (!this.#link) return true;
    const { poller, sender } = this.#link;
    // On a serverless host, this may be the only time in which a poll can finish.
    const polling = poller.isOverdue ? poller.poll() : null;
    await waitFor(Promise.all([sender.sendAll(monotonic() + seconds), polling]), seconds);
    return this.#outbox.isEmpty;
  }

  async close(seconds: number): Promise<void> {
    if (!this.#link || !running.has(this)) return;
    const { server, poller, sender } = this.#link;
    poller.stop();
    this.#cancelOpenStreams();
    await this.flush(seconds);
    sender.stop();
    server.close();
    running.delete(this);
    if (running.size === 0) process.off("beforeExit", beforeExit);
    this.#warnOfUnsent();
  }

  /** Node has run out of work. The client stays open, because another listener may give it more. */
  sendLastEvents(): void {
    this.#cancelOpenStreams();
    this.retries.releaseAll();
    if (!this.#hasNewEvents) return;
    this.#hasNewEvents = false;
    if (!this.#outbox.isEmpty) void this.flush(CLOSE_SECONDS).then(() => this.#warnOfUnsent());
  }

  #cancelOpenStreams(): void {
    for (const call of this.openCalls) call.finish("cancelled");
  }

  #warnOfUnsent(): void {
    const { waiting } = this.#outbox.counts;
    if (waiting > 0) this.notices.once("unsent", `the client ends with events that were not sent: ${waiting}.`);
  }
}
