/** The class that agents use. */

import { AsyncLocalStorage } from "node:async_hooks";

import { Call } from "./calls/call.js";
import { decide } from "./calls/deciding.js";
import { asName, type Name, nested, type ScopeNames, scopeOf } from "./calls/scopes.js";
import type { Fetch } from "./fetch/outgoing.js";
import { wrapFetch } from "./fetch/wrapper.js";
import type { OutboxCounts } from "./link/outbox.js";
import { Server } from "./link/server.js";
import { type Logger, Notices } from "./notices.js";
import { checkOptions, type OptionNames } from "./options.js";
import type { Scope } from "./planning/index.js";
import type { Decision } from "./rules/decision.js";
import type { ReportOnlyNames } from "./rules/dimensions.js";
import { CLOSE_SECONDS, Runtime } from "./runtime.js";

// A choice: an event with all its segments takes a few kilobytes.
const DEFAULT_OUTBOX_LIMIT = 10_000;
// For a request that leaves the model to a stored prompt, or to a gateway.
const UNNAMED_MODEL = "unknown";

/** `url`, `key`, `team`, `user` and `release` default to HOLACACHE_URL, HOLACACHE_KEY and so on. */
export interface HolacacheOptions {
  agent?: Name;
  url?: string | undefined;
  key?: string | undefined;
  team?: Name;
  user?: Name;
  release?: Name;
  /** The most events that wait in memory. Beyond it, the oldest are dropped. */
  outboxLimit?: number | undefined;
  /** Where warnings go, in place of `console`. */
  logger?: Logger | undefined;
}

export interface FetchOptions extends ScopeNames {
  seat?: Name;
  /** Name it where the calls go through a gateway. */
  provider?: string | undefined;
  /** What sends the requests, in place of the global `fetch`. */
  fetch?: Fetch | undefined;
}

export interface DecideOptions {
  seat?: Name;
  prefixTokens?: number | undefined;
}

const CLIENT_OPTIONS: OptionNames<HolacacheOptions> = {
  agent: true,
  url: true,
  key: true,
  team: true,
  user: true,
  release: true,
  outboxLimit: true,
  logger: true,
};
const SCOPE_OPTIONS: OptionNames<ScopeNames> = {
  principal: true,
  session: true,
  run: true,
  profile: true,
  taintedTools: true,
  restrictedTools: true,
};
const FETCH_OPTIONS: OptionNames<FetchOptions> = { ...SCOPE_OPTIONS, seat: true, provider: true, fetch: true };
const DECIDE_OPTIONS: OptionNames<DecideOptions> = { seat: true, prefixTokens: true };

/** What a wrapper was made with. */
interface Wrapping {
  send: Fetch;
  scope: Scope;
  seat: string | null;
  provider: string | null;
}

const wrappings = new WeakMap<Fetch, Wrapping>();

/** A wrapper of a wrapper takes its place and adds to its names, so that each call is planned and counted once. */
function wrappingOf(options: FetchOptions): Wrapping {
  const given = options.fetch ?? globalThis.fetch;
  const inner = wrappings.get(given);
  return {
    send: inner?.send ?? given,
    scope: nested(inner?.scope, scopeOf(options)),
    seat: asName(options.seat) ?? inner?.seat ?? null,
    provider: asName(options.provider)?.toLowerCase() ?? inner?.provider ?? null,
  };
}

/** Governs the prompt caching of one agent. Make one for the whole process. Timeouts are in seconds. */
export class Holacache {
  readonly #agent: string | null;
  readonly #labels: ReportOnlyNames;
  readonly #scopes = new AsyncLocalStorage<Scope>();
  readonly #runtime: Runtime;

  constructor(options: HolacacheOptions = {}) {
    checkOptions("Holacache", options, CLIENT_OPTIONS);
    const { env } = process;
    const { outboxLimit = DEFAULT_OUTBOX_LIMIT, logger = console } = options;
    if (!Number.isInteger(outboxLimit) || outboxLimit < 1) {
      throw new RangeError("outboxLimit must be a whole number above 0.");
    }
    this.#agent = asName(options.agent);
    this.#labels = {
      team: asName(options.team) ?? env.HOLACACHE_TEAM,
      user: asName(options.user) ?? env.HOLACACHE_USER,
      release: asName(options.release) ?? env.HOLACACHE_RELEASE,
    };
    const notices = new Notices(logger);
    const url = asName(options.url) ?? env.HOLACACHE_URL ?? "";
    const key = asName(options.key) ?? env.HOLACACHE_KEY ?? "";
    this.#runtime = new Runtime(Server.at(url.trim(), key.trim(), notices), outboxLimit, notices);
  }

  /** A `fetch` for an SDK, whose model calls follow the policy. A surrounding `scope` overrides the names here. */
  fetch(options: FetchOptions = {}): Fetch {
    checkOptions("fetch", options, FETCH_OPTIONS);
    const own = wrappingOf(options);
    const wrapper = wrapFetch(own.send, {
      notices: this.#runtime.notices,
      start: (api, provider, body, attempt) => {
        const named = body.field("model");
        const model = typeof named === "string" && named ? named : UNNAMED_MODEL;
        const target = { agent: this.#agent, seat: own.seat, provider: own.provider ?? provider, model };
        const scope = nested(own.scope, this.#scopes.getStore());
        return new Call({ api, target, scope, labels: this.#labels }, body, attempt, this.#runtime);
      },
    });
    wrappings.set(wrapper, own);
    return wrapper;
  }

  /** Names whose calls `work` makes, at once or later, and returns its result. An inner scope adds to an outer one. */
  scope<Result>(names: ScopeNames, work: () => Result): Result {
    checkOptions("scope", names, SCOPE_OPTIONS);
    return this.#scopes.run(nested(this.#scopes.getStore(), scopeOf(names)), work);
  }

  /** What `/decision` would answer, from memory. */
  decide(provider: string, model: string, options: DecideOptions = {}): Decision {
    checkOptions("decide", options, DECIDE_OPTIONS);
    const { seat, prefixTokens } = options;
    return decide(this.#runtime.policy(), { agent: this.#agent, seat: asName(seat), provider, model }, prefixTokens);
  }

  outbox(): OutboxCounts {
    return this.#runtime.outbox();
  }

  /** Whether there is a policy within its lease. If not, it asks the server first. It never rejects. */
  ready(timeout = 2): Promise<boolean> {
    return this.#runtime.ready(timeout);
  }

  /** Sends what waits. False if some events are still in the outbox, where they stay for later. It never rejects. */
  flush(timeout = 5): Promise<boolean> {
    return this.#runtime.flush(timeout);
  }

  /** Flushes, and stops talking to the server. It never rejects. */
  close(timeout = CLOSE_SECONDS): Promise<void> {
    return this.#runtime.close(timeout);
  }
}
