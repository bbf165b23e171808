/** Gives the caller a Response like the provider's, whose body is read by the call as it passes. */

import type { ReadableByteStreamController, ReadableStreamDefaultReader } from "node:stream/web";

import type { Call } from "../calls/call.js";
import { type BodyReader, EventReader, WholeReader } from "./readers.js";

// For a stream that the caller dropped without cancelling it.
const droppedStreams = new FinalizationRegistry<Tap>((tap) => void tap.cancel().catch(() => undefined));

/** With `hidesUsage`, the caller is not shown the usage chunk, which only holacache asked for. */
export function tapped(response: Response, call: Call, signal: AbortSignal | null, hidesUsage: boolean): Response {
  const contentType = response.headers.get("content-type") ?? "";
  // Some servers answer a request for a stream with plain JSON, and some name no type.
  const asksForStream = call.planned.body.field("stream") === true;
  const isStream = contentType.includes("event-stream") || (asksForStream && !contentType.includes("json"));
  const reader = isStream ? new EventReader(call, hidesUsage) : new WholeReader(call);
  // Another library's `fetch` may give one of Node's own streams.
  const source = response.body instanceof ReadableStream ? response.body : new Response(response.body).body;
  const tap = new Tap(source as ReadableStream<Uint8Array>, reader, call, signal);

  // A stream is read only as the caller asks. A whole reply is read ahead, so it is reported even if nobody reads it.
  const body = new ReadableStream(
    { type: "bytes", pull: (controller) => tap.pull(controller), cancel: (reason) => tap.cancel(reason) },
    { highWaterMark: isStream ? 0 : Infinity },
  );
  if (isStream) droppedStreams.register(body, tap);

  let headers = response.headers;
  if (isStream && hidesUsage && headers.has("content-length")) {
    headers = new Headers(headers);
    headers.delete("content-length");
  }
  return like(response, headers, new Response(body, { status: response.status, headers }));
}

/** Adds what the constructor of a Response cannot set. */
function like(original: Response, headers: Headers, copy: Response): Response {
  return Object.defineProperties(copy, {
    url: { value: original.url },
    redirected: { value: original.redirected },
    type: { value: original.type },
    statusText: { value: original.statusText },
    headers: { value: headers },
    clone: { value: () => like(original, headers, Response.prototype.clone.call(copy)) },
  });
}

/** It holds no reference to the caller's stream, so that a dropped one can be collected. */
class Tap {
  readonly #source: ReadableStreamDefaultReader<Uint8Array>;
  readonly #reader: BodyReader;
  readonly #call: Call;
  readonly #signal: AbortSignal | null;
  #hasEnded = false;
  #isCancelled = false;

  constructor(source: ReadableStream<Uint8Array>, reader: BodyReader, call: Call, signal: AbortSignal | null) {
    this.#source = source.getReader();
    this.#reader = reader;
    this.#call = call;
    this.#signal = signal;
    call.followUntilAborted(signal);
  }

  async pull(controller: ReadableByteStreamController): Promise<void> {
    try {
      // What was received and not yet read is lost to an abort, as in the provider's own stream.
      this.#signal?.throwIfAborted();
      let bytes = this.#reader.next();
      while (!bytes && !this.#hasEnded) {
        const { done, value } = await this.#source.read();
        if (this.#isCancelled) return;
        this.#hasEnded = done;
        if (done) this.#reader.end();
        else this.#reader.push(value);
        bytes = this.#reader.next();
      }
      if (bytes) return controller.enqueue(bytes);
    } catch (error) {
      this.#call.finish(this.#signal?.aborted ? "cancelled" : "failed");
      throw error;
    }
    this.#reader.runOut();
    controller.close();
    // A reader that brought its own buffer waits for this.
    controller.byobRequest?.respond(0);
  }

  cancel(reason?: unknown): Promise<void> {
    this.#isCancelled = true;
    this.#call.finish("cancelled");
    return this.#source.cancel(reason);
  }
}
