/** A POST in any of the forms that `fetch` takes, and the same request with another body. */

export type Fetch = typeof globalThis.fetch;
export type FetchInput = Parameters<Fetch>[0];
export type FetchArguments = [input: FetchInput, init?: RequestInit];

// It keeps a byte order mark, so that the text encodes to the bytes that it came from.
const STRICT_UTF8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export class Outgoing {
  readonly url: URL;
  readonly headers: Headers;
  readonly signal: AbortSignal | null;
  readonly #input: FetchInput;
  readonly #request: Request | null;
  readonly #givenBody: RequestInit["body"];
  #init: RequestInit | undefined;
  #text: string | null = null;

  private constructor(input: FetchInput, request: Request | null, url: URL, init: RequestInit | undefined) {
    this.#input = input;
    this.#request = request;
    this.#givenBody = init?.body;
    this.#init = init;
    this.url = url;
    this.signal = init?.signal === undefined ? (request?.signal ?? null) : init.signal;
    const headers = init?.headers ?? request?.headers;
    this.headers = headers instanceof Headers ? headers : new Headers(headers);
    // An iterator can be read only once.
    if (headers && "next" in headers && Symbol.iterator in headers) this.#init = { ...init, headers: this.headers };
  }

  /** Null unless the request is a POST. */
  static of(input: FetchInput, init: RequestInit | undefined): Outgoing | null {
    // Not by its class, since it may be another library's.
    const isRequest = typeof input === "object" && "url" in input;
    const request = isRequest ? input : null;
    if ((init?.method ?? request?.method)?.toUpperCase() !== "POST") return null;
    // A relative URL is for the inner `fetch` to resolve or refuse.
    const url = new URL(isRequest ? input.url : input, "http://localhost");
    return new Outgoing(input, request, url, init);
  }

  /** The body, or null if it is no text. It rejects only where `fetch` would, as for a stream that breaks. */
  async readText(): Promise<string | null> {
    const body = this.#init?.body ?? this.#request?.body;
    if (typeof body === "string") return (this.#text = body);
    if (!body || body instanceof FormData || body instanceof URLSearchParams) return null;
    const abortable = new Response(body).body?.pipeThrough(new TransformStream(), { signal: this.signal ?? undefined });
    const bytes = new Uint8Array(await new Response(abortable).arrayBuffer());
    // A stream is used up now, so its bytes go in its place. A Blob is left, because it may give the content type.
    if (!(body instanceof Blob)) this.#init = { ...this.#init, body: bytes };
    try {
      return (this.#text = STRICT_UTF8.decode(bytes));
    } catch {
      return null;
    }
  }

  /** The arguments that send the request as it came. */
  untouched(): FetchArguments {
    return this.#argumentsWith(this.#init);
  }

  /** The arguments that send this text as the body, with these headers set. The caller's objects are not changed. */
  with(text: string, changedHeaders: Record<string, string> = {}): FetchArguments {
    const changes = { ...changedHeaders };
    if (text === this.#text && Object.keys(changes).length === 0) return this.untouched();
    if (this.headers.has("content-length")) changes["content-length"] = String(Buffer.byteLength(text));
    const init = { ...this.#init, body: this.#inFormOfBody(text) };
    if (Object.keys(changes).length > 0) init.headers = { ...Object.fromEntries(this.headers), ...changes };
    return this.#argumentsWith(init);
  }

  /** `fetch` derives a missing content type from the kind of body. */
  #inFormOfBody(text: string): RequestInit["body"] {
    const given = this.#init?.body;
    if (typeof given === "string") return text;
    return given instanceof Blob ? new Blob([text], { type: given.type }) : new TextEncoder().encode(text);
  }

  #argumentsWith(init: RequestInit | undefined): FetchArguments {
    // An inner `fetch` may read a Request's own body, so the Request has to hold the one to send.
    const hasNewBody = init?.body !== this.#givenBody;
    if (this.#request instanceof Request && hasNewBody) return [new Request(this.#request, init), init];
    return [this.#input, init];
  }
}
