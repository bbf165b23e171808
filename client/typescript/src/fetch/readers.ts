/** Follows a reply's bytes on their way to the caller, and ends the call when they say so. */

import type { Call } from "../calls/call.js";
import { parseObject } from "../text.js";
import { isUsageChunk } from "./stream-usage.js";

/** No method throws. */
export interface BodyReader {
  /** Takes a chunk from the provider. */
  push(chunk: Uint8Array): void;
  /** The provider has sent everything. */
  end(): void;
  /** The next bytes for the caller, in memory of their own. Null if more must be pushed first. */
  next(): Uint8Array | null;
  /** The caller has been given everything. */
  runOut(): void;
}

// A server-sent event ends with a blank line.
const EVENT_END = /\r\n\r\n|\n\n|\r\r/g;
// The longest ending has four bytes, so up to three of them may have come with earlier chunks.
const ENDING_OVERLAP = 3;
const DATA = /^data: ?([^\r\n]*)/gm;
// Nearly every event is a delta of text, and is passed on unparsed.
const OF_INTEREST = /"(?:usage"\s*:\s*\{|finish_reason"\s*:\s*"|error"|message_stop"|response"\s*:)|\[DONE\]/;

/** For a reply that is one JSON object. */
export class WholeReader implements BodyReader {
  readonly #call: Call;
  #chunks: Uint8Array[] = [];
  #unsent: Uint8Array | null = null;

  constructor(call: Call) {
    this.#call = call;
  }

  push(chunk: Uint8Array): void {
    this.#chunks.push(chunk);
    this.#unsent = chunk.length > 0 ? new Uint8Array(chunk) : null;
  }

  end(): void {
    const reply = parseObject(Buffer.concat(this.#chunks).toString());
    this.#chunks = [];
    if (reply) this.#call.take(reply);
    this.#call.finish(reply ? (this.#call.reply.status ?? "ok") : "failed");
  }

  next(): Uint8Array | null {
    const unsent = this.#unsent;
    this.#unsent = null;
    return unsent;
  }

  runOut(): void {}
}

/** For server-sent events. It holds them as Latin-1, which keeps each byte as one character. */
export class EventReader implements BodyReader {
  readonly #call: Call;
  readonly #hidesUsage: boolean;
  #events: string[] = [];
  #nextEvent = 0;
  // The start of an event whose ending has yet to come, and apart from it the last few bytes of that.
  #partial = "";
  #overlap = "";

  constructor(call: Call, hidesUsage: boolean) {
    this.#call = call;
    this.#hidesUsage = hidesUsage;
  }

  push(chunk: Uint8Array): void {
    const text = this.#overlap + Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).toString("latin1");
    this.#events = [];
    this.#nextEvent = 0;
    let start = 0;
    while (EVENT_END.test(text)) {
      this.#events.push(this.#partial + text.slice(start, EVENT_END.lastIndex));
      this.#partial = "";
      start = EVENT_END.lastIndex;
    }
    const overlapStart = Math.max(start, text.length - ENDING_OVERLAP);
    this.#partial += text.slice(start, overlapStart);
    this.#overlap = text.slice(overlapStart);
  }

  end(): void {
    const rest = this.#partial + this.#overlap;
    if (rest) this.#events.push(rest);
  }

  /** An event of interest goes out first or not at all, so that it counts only once the caller has asked for it. */
  next(): Uint8Array | null {
    let shown = "";
    while (this.#nextEvent < this.#events.length) {
      const event = this.#events[this.#nextEvent] as string;
      // Until the reply's id is known, every event is parsed.
      const isOfInterest = !this.#call.reply.id || OF_INTEREST.test(event);
      if (isOfInterest && shown) break;
      this.#nextEvent += 1;
      const isHidden = isOfInterest && this.#take(event);
      if (!isHidden) shown += event;
    }
    return shown ? new Uint8Array(Buffer.from(shown, "latin1")) : null;
  }

  runOut(): void {
    this.#call.runOut();
  }

  /** Gives the call one event. Returns whether to hide it from the caller. */
  #take(event: string): boolean {
    const call = this.#call;
    const lines = Array.from(event.matchAll(DATA), ([, line]) => line);
    const text = Buffer.from(lines.join("\n"), "latin1").toString();
    if (text.startsWith("[DONE]")) {
      call.finish(call.reply.status ?? "ok");
      return false;
    }
    const data = text ? parseObject(text) : null;
    if (!data) return false;
    call.take(data);
    if (call.reply.status) call.finish(call.reply.status);
    return this.#hidesUsage && isUsageChunk(data);
  }
}
