/** Requests to the holacache server. They use Node's own client, since a `fetch` keeps the process alive. */

import { type ClientRequest, type IncomingHttpHeaders, type IncomingMessage, request as httpRequest } from "node:http";
import { request as httpsRequest } from "node:https";
import { text } from "node:stream/consumers";

import type { Notices } from "../notices.js";
import { later } from "./waiting.js";

// A choice.
const LONGEST_REQUEST_SECONDS = 10;
// A choice. Node does not exit while a socket is connecting, so this is kept short.
const LONGEST_CONNECT_SECONDS = 2;

export interface Answer {
  status: number;
  headers: IncomingHttpHeaders;
  body: string;
}

/** Whether the same request may succeed later. */
export function isBusy({ status }: Answer): boolean {
  return status === 429 || status >= 500;
}

/** No response came from the server in time. The message is safe to log. */
export class Unreachable extends Error {
  constructor(code: string) {
    super(`the server cannot be reached (${code})`);
  }
}

export class Server {
  readonly #url: string;
  readonly #key: string;
  readonly #underWay = new Set<ClientRequest>();
  #isClosed = false;

  private constructor(url: string, key: string) {
    this.#url = url.replace(/\/+$/, "");
    this.#key = key;
  }

  /** Null, with a notice, if the URL or the key cannot be used. */
  static at(url: string, key: string, notices: Notices): Server | null {
    if (!/^https?:\/\//.test(url) || !URL.canParse(url)) {
      notices.once("url", "HOLACACHE_URL must be set, and start with http:// or https://.");
      return null;
    }
    if (!/^[ -~]+$/.test(key)) {
      notices.once("key", "HOLACACHE_KEY must be set to an agent's key.");
      return null;
    }
    return new Server(url, key);
  }

  /** A GET, or with a body a POST. It rejects with `Unreachable`. */
  async ask(path: string, headers: Record<string, string> = {}, body?: Uint8Array): Promise<Answer> {
    if (this.#isClosed) throw new Unreachable("the client is closed");
    const send = this.#url.startsWith("https:") ? httpsRequest : httpRequest;
    const request = send(`${this.#url}/api/v1/${path}`, {
      method: body ? "POST" : "GET",
      headers: { ...headers, authorization: `Bearer ${this.#key}` },
    });
    this.#underWay.add(request);
    try {
      return await answerTo(request, body);
    } catch (error) {
      const code = (error as NodeJS.ErrnoException).code ?? "no answer in time";
      // The server closes idle connections, which a process that was frozen learns only by using one.
      if (request.reusedSocket && code === "ECONNRESET") return await this.ask(path, headers, body);
      throw new Unreachable(code);
    } finally {
      this.#underWay.delete(request);
    }
  }

  close(): void {
    this.#isClosed = true;
    for (const request of this.#underWay) request.destroy();
  }
}

async function answerTo(request: ClientRequest, body: Uint8Array | undefined): Promise<Answer> {
  const giveUp = () => request.destroy(new Error("timeout"));
  const requestTimer = later(LONGEST_REQUEST_SECONDS, giveUp);
  const connectTimer = later(LONGEST_CONNECT_SECONDS, () => {
    if (request.socket?.connecting) giveUp();
  });
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request.on("socket", (socket) => socket.unref());
      request.on("response", resolve).on("error", reject).end(body);
    });
    return { status: response.statusCode ?? 0, headers: response.headers, body: await text(response) };
  } finally {
    clearTimeout(requestTimer);
    clearTimeout(connectTimer);
  }
}
