/** Takes what describes a call, such as its id, usage and status, from the provider's reply or stream. No content. */

import { isList, isObject, valueAt, type Json, type JsonObject } from "../json.js";
import { callsOfReply, Refusals } from "../rules/attempts.js";
import { diagnosedReason } from "../rules/diagnoses.js";
import type { Event, InvalidationReason, Status } from "../rules/events.js";
import { readAnthropicUsage } from "../rules/usage.js";

// The types of the events that end a stream, well or badly.
const ENDINGS: unknown[] = ["message_stop", "response.completed", "response.incomplete"];
const FAILURES: unknown[] = ["error", "response.failed"];
// The field in which an API's stream events wrap what a whole reply has at its top level.
const BODY_FIELDS = new Map([
  ["anthropic", "message"],
  ["openai-responses", "response"],
]);

/** What the provider has said of one call so far. */
export class Reply {
  id: string | null = null;
  requestId: string | null = null;
  /** In the provider's own format. */
  usage: JsonObject = {};
  /** What a refusal of Anthropic's offers to a retry on another model. */
  creditToken: string | null = null;
  diagnosedReason: InvalidationReason | null = null;
  /** How the call ended, once the provider has said so. */
  status: Status | null = null;
  /** Whether the answer is whole, although usage may yet follow. */
  answered = false;
  readonly #refusals = new Refusals();
  #tier: string | null = null;

  constructor(readonly api: string) {}

  get serviceTier(): string | null {
    if (this.usage.speed === "fast") return "fast";
    const tier = this.#tier ?? asText(this.usage.service_tier);
    return tier?.toLowerCase() ?? null;
  }

  /** The call's event, completed from the reply, and those of any other models that worked on it. */
  calls(event: Event): [Event, ...Event[]] {
    if (this.api !== "anthropic" || !event.usage) return [event];
    return callsOfReply(event, readAnthropicUsage(this.usage, "usage"), this.#refusals);
  }

  /** Read a whole reply, or one event of a stream. */
  take(data: unknown): void {
    if (!isObject(data)) return;
    const bodyField = BODY_FIELDS.get(this.api);
    const wrapped = bodyField && data[bodyField];
    const body = isObject(wrapped) ? wrapped : data;

    this.id = asText(body.id) ?? this.id;
    if (isObject(body.usage)) {
      // Counts in a stream are running totals, and a later event may leave one out or null.
      const reported = Object.entries(body.usage).filter(([, count]) => count !== null);
      this.usage = { ...this.usage, ...Object.fromEntries(reported) };
    }
    this.#tier = asText(body.service_tier) ?? this.#tier;

    if (this.api === "anthropic") {
      const ending = data.delta ?? body;
      this.creditToken = asText(valueAt(ending, "stop_details", "fallback_credit_token")) ?? this.creditToken;
      this.#refusals.takeMessage(ending);
      this.#refusals.takeBlock(data.content_block);
    }
    this.diagnosedReason = diagnosedReason(body) ?? this.diagnosedReason;

    if (FAILURES.includes(data.type) || hasError(body) || body.status === "failed") this.status = "failed";
    else if (body.status === "cancelled") this.status = "cancelled";
    else if (ENDINGS.includes(data.type)) this.status ??= "ok";

    this.answered ||= isList(data.choices) && data.choices.some((choice) => valueAt(choice, "finish_reason"));
  }

  /** The status of a stream that has run out. One that stops short of its ending was cut, and has failed. */
  statusAtEnd(): Status {
    return this.status ?? (this.answered ? "ok" : "failed");
  }
}

function asText(value: Json | undefined): string | null {
  return typeof value === "string" && value !== "" ? value : null;
}

/** An empty object names no error. */
function hasError({ error }: JsonObject): boolean {
  return isObject(error) ? Object.keys(error).length > 0 : Boolean(error);
}
