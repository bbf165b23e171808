/** Empties the outbox. An event leaves it only once the server has answered for it. */

import { promisify } from "node:util";
import { gzip } from "node:zlib";

import { monotonic } from "../moments.js";
import type { Notices } from "../notices.js";
import type { Bundle } from "../rules/bundle.js";
import type { Event } from "../rules/events.js";
import { parseObject } from "../text.js";
import type { Outbox } from "./outbox.js";
import { type Answer, isBusy, type Server, Unreachable } from "./server.js";
import { forServer } from "./versions.js";
import { backoffSeconds, doubled, later, pause, retryAfterSeconds, withJitter } from "./waiting.js";

// These figures are choices.
// Between rounds of sending.
const PAUSE_SECONDS = 1;
// After a 429 or 5xx with no Retry-After. It doubles with each failure, up to `PAUSE_SECONDS`.
const BUSY_SERVER_PAUSE_SECONDS = 0.1;
const LONGEST_BACKOFF_SECONDS = 60;
const BATCH_SIZE = 500;

// What every server says of a field that is newer than itself.
const UNKNOWN_FIELD = "is not a known field";
const BATCH_HEADERS = { "content-type": "application/json", "content-encoding": "gzip" };
const compress = promisify(gzip);

type Rejection = { field: string; detail: string };

export class Sender {
  readonly #server: Server;
  readonly #outbox: Outbox;
  readonly #notices: Notices;
  readonly #bundle: () => Bundle | null;
  #batchSize = BATCH_SIZE;
  #failures = 0;
  // By the monotonic clock: when our own backoff ends, and when the server's Retry-After does.
  #backoffEnd = 0;
  #retryAfterEnd = 0;
  #sending: Promise<boolean> | null = null;
  #timer: NodeJS.Timeout | null = null;
  #isStopped = false;

  constructor(server: Server, outbox: Outbox, notices: Notices, bundle: () => Bundle | null) {
    this.#server = server;
    this.#outbox = outbox;
    this.#notices = notices;
    this.#bundle = bundle;
  }

  /** Arranges for a round in the background, if events wait and none is arranged. */
  schedule(): void {
    if (this.#timer || this.#isStopped || this.#outbox.isEmpty) return;
    const untilAllowed = Math.max(this.#backoffEnd, this.#retryAfterEnd) - monotonic();
    this.#timer = later(Math.max(untilAllowed, PAUSE_SECONDS), () => void this.#sendInBackground());
  }

  /** For a caller who waits until `deadline`. Our own backoff is skipped, and the server's is kept. It never rejects. */
  async sendAll(deadline: number): Promise<void> {
    while (!this.#outbox.isEmpty && !this.#isStopped && Math.max(monotonic(), this.#retryAfterEnd) < deadline) {
      const untilAllowed = this.#retryAfterEnd - monotonic();
      if (this.#sending) {
        await this.#sending;
      } else if (untilAllowed > 0) {
        await pause(untilAllowed);
      } else if (!(await this.#sendNext())) {
        return;
      }
    }
  }

  stop(): void {
    this.#isStopped = true;
    clearTimeout(this.#timer ?? undefined);
  }

  async #sendInBackground(): Promise<void> {
    const isAllowed = () => monotonic() >= Math.max(this.#backoffEnd, this.#retryAfterEnd);
    while (!this.#outbox.isEmpty && !this.#isStopped && isAllowed()) {
      await this.#sendNext();
      // The events of calls that ended meanwhile wait for the next round, so that they go together.
      if (this.#outbox.counts.waiting < this.#batchSize) break;
    }
    this.#timer = null;
    this.schedule();
  }

  /** One batch is on its way at a time. Returns whether a caller who waits should try another. */
  #sendNext(): Promise<boolean> {
    this.#sending ??= this.#sendBatch(this.#outbox.oldest(this.#batchSize)).finally(() => (this.#sending = null));
    return this.#sending;
  }

  async #sendBatch(events: Event[]): Promise<boolean> {
    try {
      let answer = await this.#post(events, this.#bundle());
      // The server has been downgraded since the bundle came. It ignores repeats of the events that it took.
      if (rejectionsIn(answer)?.some(({ detail }) => detail === UNKNOWN_FIELD)) answer = await this.#post(events, null);
      return this.#take(answer, events);
    } catch (error) {
      if (error instanceof Unreachable) {
        this.#backOff(error.message);
      } else {
        this.#notices.fault("send events", error);
        this.#backOff("holacache itself failed");
      }
      return false;
    }
  }

  async #post(events: Event[], bundle: Bundle | null): Promise<Answer> {
    const batch = JSON.stringify({ events: await forServer(this.#server, bundle, events) });
    return this.#server.ask("events", BATCH_HEADERS, await compress(batch, { level: 1 }));
  }

  #take(answer: Answer, events: Event[]): boolean {
    const { status } = answer;
    const refused = this.#countRefused(answer, events.length);
    if (refused !== null) {
      this.#failures = 0;
      this.#backoffEnd = 0;
      this.#outbox.remove(events, refused);
      return true;
    }
    if (status === 413) {
      // A proxy's limit may be lower than the server's.
      this.#batchSize = Math.floor(events.length / 2);
      return true;
    }
    this.#backOff(`the server answered ${status}`);
    if (!isBusy(answer)) return false;
    const ownPause = Math.min(doubled(BUSY_SERVER_PAUSE_SECONDS, this.#failures), PAUSE_SECONDS);
    this.#retryAfterEnd = monotonic() + (retryAfterSeconds(answer.headers["retry-after"]) ?? ownPause);
    return true;
  }

  /** How many events the server will never take, or null if they are all to be sent again. */
  #countRefused(answer: Answer, batchSize: number): number | null {
    const { status, headers } = answer;
    const batchIsInvalid = status === 400 && headers["content-type"]?.startsWith("application/problem+json");
    const eventIsTooLarge = status === 413 && batchSize === 1;
    if (batchIsInvalid || eventIsTooLarge) {
      this.#notices.once("batch", `the server refused events (${status}), and they are dropped.`);
      return batchSize;
    }
    const rejections = rejectionsIn(answer);
    if (!rejections) return null;
    for (const { field, detail } of rejections) {
      this.#notices.once(field, `the server rejected an event: ${field} ${detail}.`);
    }
    return rejections.length;
  }

  #backOff(problem: string): void {
    this.#failures += 1;
    this.#backoffEnd = monotonic() + withJitter(Math.min(backoffSeconds(this.#failures), LONGEST_BACKOFF_SECONDS));
    if (!this.#isStopped) this.#notices.once(`events: ${problem}`, `events are kept for later: ${problem}.`);
  }
}

/** Null for an error, and for a page that is not the server's. */
function rejectionsIn({ status, body }: Answer): Rejection[] | null {
  const result = parseObject(body);
  if (status !== 200 || typeof result?.accepted !== "number") return null;
  return (result.rejected ?? []) as Rejection[];
}
