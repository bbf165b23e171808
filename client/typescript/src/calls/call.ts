/** One model call, from its plan to its event. */

import { randomUUID } from "node:crypto";

import type { JsonObject } from "../json.js";
import { type Moment, monotonic, now } from "../moments.js";
import type { Notices } from "../notices.js";
import {
  type Api,
  Hasher,
  NO_HINTS,
  type PlannedRequest,
  planRequest,
  type RequestBody,
  type Scope,
  uncached,
  unplanned,
} from "../planning/index.js";
import type { Bundle } from "../rules/bundle.js";
import type { Decision } from "../rules/decision.js";
import { labelsToSend, type PolicyTarget, type ReportOnlyNames } from "../rules/dimensions.js";
import type { BypassReason, Event, InvalidationReason, Status } from "../rules/events.js";
import { asLabel, ID_LENGTH, SHORTEST_UNIQUE_ID } from "../rules/labels.js";
import { heldTokens } from "../rules/losses.js";
import { COUNT_LIMIT, normaliseUsage, type Usage } from "../rules/usage.js";
import { decide, type Policy } from "./deciding.js";
import * as fallback from "./fallback.js";
import { cachedBy, reasonFor, type Snapshot, snapshotOf } from "./invalidation.js";
import { Reply } from "./replies.js";
import type { Attempt, Retries } from "./retries.js";
import { chainOf, type Sessions } from "./sessions.js";

/** What is called, and by whom. */
export interface Subject {
  api: Api;
  target: PolicyTarget;
  scope: Scope;
  labels: ReportOnlyNames;
}

/** What a call needs of its client. */
export interface Surroundings {
  readonly notices: Notices;
  readonly sessions: Sessions;
  readonly retries: Retries;
  /** The calls whose replies are being read. */
  readonly openCalls: Set<Call>;
  policy(): Policy;
  report(event: Event): void;
}

/** After a fault in planning, it is not known whether the request asks for caching. */
type Plan = Omit<PlannedRequest, "requested"> & { requested: boolean | null };

/** Send `planned.body`, give the reply to `take`, and `finish`. No method throws. */
export class Call {
  readonly planned: Readonly<Plan>;
  readonly reply: Reply;
  readonly #subject: Subject;
  readonly #attempt: Attempt;
  readonly #client: Surroundings;
  readonly #chain: string;
  readonly #previous: Snapshot | undefined;
  readonly #started: Moment;
  #decision: Decision | null = null;
  #bundle: Bundle | null = null;
  #recipe: fallback.Recipe | null = null;
  #wasResent = false;
  #hasLostTrack = false;
  #isFinished = false;
  #stopFollowing: (() => void) | null = null;

  constructor(subject: Subject, body: RequestBody, attempt: Attempt, client: Surroundings) {
    this.reply = new Reply(subject.api);
    this.#subject = subject;
    this.#attempt = attempt;
    this.#client = client;
    this.#chain = chainOf(subject.target.seat, subject.scope);
    this.#previous = client.sessions.previous(this.#chain);
    // A retry is planned anew, because a consent may have ended since the first attempt.
    this.#started = client.retries.resume(attempt, this.#chain) ?? now();
    try {
      this.planned = this.#plan(body);
    } catch (error) {
      client.notices.fault("plan a request", error);
      this.planned = this.#afterFault(body);
    }
  }

  get api(): Api {
    return this.#subject.api;
  }

  get provider(): string {
    return this.#subject.target.provider;
  }

  /** Whether holacache may have changed the conversation's start. If so, the session remembers it. */
  ownsPrefixChange(): boolean {
    // With no previous call here, another process may have made it.
    this.#wasResent = !this.#previous || this.#hasChangedStart();
    return this.#wasResent;
  }

  /** The provider has begun to answer. From now on an abort ends the call, even if nobody is reading. */
  followUntilAborted(signal: AbortSignal | null): void {
    const cancel = () => this.finish("cancelled");
    this.#client.openCalls.add(this);
    signal?.addEventListener("abort", cancel);
    this.#stopFollowing = () => signal?.removeEventListener("abort", cancel);
    if (signal?.aborted) cancel();
  }

  /** Reads the provider's reply, or one event of its stream. */
  take(data: JsonObject): void {
    try {
      this.reply.take(data);
      const { creditToken } = this.reply;
      if (creditToken && this.#recipe) fallback.remember(creditToken, this.#recipe, this.planned.body);
    } catch (error) {
      this.#hasLostTrack = true;
      this.#client.notices.fault("read a reply", error);
    }
  }

  /** Ends a call whose stream has no more events. */
  runOut(): void {
    // After a fault, the event that ends the stream may have been missed.
    this.finish(this.#hasLostTrack ? "ok" : this.reply.statusAtEnd());
  }

  /** Reports the call. Only the first ending counts. */
  finish(status: Status): void {
    this.#conclude(status, (event) => this.#client.report(event));
  }

  /** For an attempt that the SDK may retry. `retryAfter` is the pause in seconds that the provider asked for. */
  finishUnanswered(status: Status, retryAfter = 0): void {
    const { retries } = this.#client;
    this.#conclude(status, (event) => retries.hold(this.#attempt, this.#chain, event, this.#started, retryAfter));
  }

  #plan(body: RequestBody): Plan {
    const { api, target, scope } = this.#subject;
    const { notices, sessions } = this.#client;
    const policy = this.#client.policy();
    const decision = decide(policy, target);
    const hints = sessions.hints(this.#chain);
    this.#bundle = policy.bundle;
    this.#decision = decision;
    let planned: Plan;
    if (api === "anthropic") {
      [planned, this.#recipe] = fallback.planWithCredit(body, decision, policy.bundle, scope, hints);
    } else {
      planned = planRequest(api, body, decision, policy.bundle, scope, hints);
    }
    if (planned.hints.sensitive) sessions.noteSensitive(this.#chain);
    if (planned.bypassReason) notices.bypass(planned.bypassReason, planned.explanation);
    for (const [kind, message] of Object.entries(planned.warnings)) notices.once(kind, message);
    return planned;
  }

  #afterFault(body: RequestBody): Plan {
    const { api, scope } = this.#subject;
    const { notices, sessions } = this.#client;
    const decision = this.#decision;
    const withinConsent = notices.contained("keep a request within consent", () => {
      return decision && unplanned(api, body, decision, this.#bundle, scope, sessions.hints(this.#chain));
    });
    return notPlanned(withinConsent ?? withoutMarkers(body, notices), decision?.bypass_reason ?? "policy_unavailable");
  }

  #hasChangedStart(): boolean {
    const previous = this.#previous;
    return previous !== undefined && (previous.retagged || previous.reuseKey !== this.planned.reuseKey);
  }

  #conclude(status: Status, report: (event: Event) => void): void {
    if (this.#isFinished) return;
    this.#isFinished = true;
    const { notices, openCalls } = this.#client;
    openCalls.delete(this);
    notices.contained("record a call", () => {
      this.#stopFollowing?.();
      const whole = this.#event(status);
      const calls = notices.contained("read a call's iterations", () => this.reply.calls(whole));
      const [event = whole, ...sideCalls] = calls ?? [];
      let reason = notices.contained("compare a call with the one before", () => this.#compare(event)) ?? null;
      if (reason === null || reason === "unexplained" || reason === "expired") {
        reason = this.reply.diagnosedReason ?? reason;
      }
      // The server may have seen calls of this session that this process has not, and so find a reason.
      if (reason && reason !== "unexplained") event.invalidation_reason = reason;
      for (const each of [event, ...sideCalls]) report(each);
    });
  }

  #event(status: Status): Event {
    const { target, scope, labels } = this.#subject;
    const planned = this.planned;
    const event: Event = {
      id: this.#eventId(),
      time: new Date(this.#started.wall * 1000).toISOString(),
      ...labelsToSend({ ...labels, ...target }),
      run: asLabel(scope.run, ID_LENGTH),
      session: asLabel(scope.session, ID_LENGTH),
      status,
      provider_request_id: asLabel(this.reply.requestId, ID_LENGTH),
      service_tier: asLabel(this.reply.serviceTier),
      requested: planned.requested,
      ttl_seconds: planned.ttlSeconds,
      prefix_tokens: planned.prefixTokens,
      latency_ms: Math.min(Math.round((monotonic() - this.#started.monotonic) * 1000), COUNT_LIMIT - 1),
      bypass_reason: planned.bypassReason,
      reuse_key: planned.reuseKey,
      usage: this.#client.notices.contained("read a call's usage", () => this.#usage()),
    };
    // Without a bundle, no hash is under the workspace's key.
    if (!this.#bundle) return event;
    event.policy_revision = this.#bundle.revision;
    if (planned.segments.length > 0) event.segments = planned.segments;
    if (scope.principal) event.principal = new Hasher(this.#bundle.hashing_key).digest({ principal: scope.principal });
    return event;
  }

  /** The reply's own id, so that another report of the same call merges with this one. Else a random one. */
  #eventId(): string {
    const { id } = this.reply;
    if (!id || this.#client.sessions.hasSeen(id)) return randomUUID();
    const mayBeALocalServer = this.api === "openai-chat" && !this.#decision?.marker;
    if (mayBeALocalServer && id.length < SHORTEST_UNIQUE_ID) return randomUUID();
    return asLabel(id, ID_LENGTH);
  }

  #usage(): Usage | null {
    // The counts may be only a part, and absent is better than wrong.
    if (this.#hasLostTrack) return null;
    const usage = normaliseUsage(this.api === "openai-compact" ? "openai-responses" : this.api, this.reply.usage);
    return Object.values(usage).some((count) => count !== undefined) ? usage : null;
  }

  /** Remembers the call for the session's next one, and says why this one lost tokens. */
  #compare(event: Event): InvalidationReason | null {
    if (!this.#bundle || !this.#decision || event.status !== "ok") return null;
    const { scope } = this.#subject;
    const previous = this.#previous;
    const time = this.#started.wall;
    const call = snapshotOf(this.planned, this.#bundle, this.#decision, scope, time);
    call.retagged = this.#wasResent || this.#hasChangedStart();
    call.cached = cachedBy(event, time, previous, this.#decision, this.#bundle);
    if (!call.cached && previous?.cached && heldTokens(previous.cached) > 0) {
      // It cached nothing, so the next call is compared with the last one that did.
      previous.retagged = call.retagged;
      return null;
    }
    this.#client.sessions.remember(this.#chain, call);
    // Calls with no session may be of different conversations, so the previous one says nothing of a loss.
    return previous && scope.session ? reasonFor(previous, call, this.planned) : null;
  }
}

/** For a fault after which nothing is known of the call's policy. Consent fails closed. */
export function withoutMarkers(body: RequestBody, notices: Notices): RequestBody {
  return notices.contained("remove a request's markers", () => uncached(body)) ?? body;
}

function notPlanned(body: RequestBody, bypassReason: BypassReason): Plan {
  return {
    body,
    bypassReason,
    explanation: "holacache itself failed.",
    requested: null,
    ttlSeconds: null,
    prefixTokens: null,
    reuseKey: null,
    segments: [],
    hashes: [],
    firstTurn: 0,
    parametersHash: "",
    toolsAsSent: "",
    hints: NO_HINTS,
    warnings: {},
  };
}
