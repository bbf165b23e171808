/** What the client tells its user. Of a request it may quote only a tool's name. */

import type { BypassReason } from "./rules/events.js";
import { BYPASS_FIXES } from "./rules/reasons.js";

/** Takes the client's warnings. `console` is one. */
export interface Logger {
  warn(message: string): unknown;
}

export class Notices {
  readonly #logger: Logger;
  readonly #given = new Set<string>();

  constructor(logger: Logger) {
    this.#logger = logger;
  }

  /** Warns, unless a warning of this kind has been given. */
  once(kind: string, message: string): void {
    if (this.#given.has(kind)) return;
    this.#given.add(kind);
    const warn = async () => await this.#logger.warn(`holacache: ${message}`);
    // A logger that fails must not fail a model call, and there is nowhere left to report it.
    warn().catch(() => undefined);
  }

  bypass(reason: BypassReason, explanation: string): void {
    if (this.#given.has(reason)) return;
    this.once(reason, `caching is bypassed (${reason}). ${explanation} Fix: ${BYPASS_FIXES[reason]}`);
  }

  /** Reports an error of ours. Its message is left out, since it may quote a prompt. */
  fault(doing: string, error: unknown): void {
    const failure = error instanceof Error ? `${error.name} in ${placeOf(error)}` : "an unknown error";
    this.once(`${doing} ${failure}`, `could not ${doing} (${failure}). Model calls go on.`);
  }

  /** Keeps an error of ours from reaching the caller. After one, the result is undefined. */
  contained<Result>(doing: string, work: () => Result): Result | undefined {
    try {
      return work();
    } catch (error) {
      this.fault(doing, error);
      return undefined;
    }
  }
}

/** The name of the file and the line, without the path. */
function placeOf(error: Error): string {
  const frames = (error.stack ?? "").replace(error.message, "");
  return /^ +at .*?([\w.-]+:\d+):\d+\)?$/m.exec(frames)?.[1] ?? "an unknown place";
}
