/** What each model can cache, and how a model id finds its row. */

import { gptFamily, spellings } from "./model-ids.js";

const KINDS_THAT_CACHE = ["explicit", "implicit", "both"];
// A write that lives this long or less costs 1.25 times the input rate at every provider that charges for one,
// which one read repays. Longer ones cost 2 or 2.5 times, which takes two.
const SHORT_TTL_SECONDS = 1800;

/** How one model caches. Strings are open, so that an old client can read a newer server's rows. */
export interface Capability {
  provider: string;
  model: string;
  aliases: string[];
  caching: string;
  marker: string;
  ttl_seconds: number[];
  default_ttl_seconds: number | null;
  retention_seconds: Record<string, number | null> | null;
  min_prefix_tokens: number;
  max_breakpoints: number;
  paid_write: boolean;
  break_even_reuses: Record<string, number>;
  can_disable: boolean;
  policy_url: string | null;
  source: string | null;
  as_of: string | null;
  origin: "shipped" | "tenant";
}

export function canCache(capability: Capability): boolean {
  return KINDS_THAT_CACHE.includes(capability.caching);
}

export function listsTtl(capability: Capability, ttlSeconds: number | null): boolean {
  return ttlSeconds !== null && capability.ttl_seconds.includes(ttlSeconds);
}

/** How long the provider may keep a prefix after its last use, or null if that is not known. */
export function retention(capability: Capability, ttlSeconds: number | null): number | null {
  const byTtl = capability.retention_seconds ?? {};
  const ttl = listsTtl(capability, ttlSeconds) ? ttlSeconds : capability.default_ttl_seconds;
  const stated = byTtl[String(ttl)];
  if (listsTtl(capability, ttl) && stated !== undefined) return stated;
  if (ttl === capability.default_ttl_seconds) return byTtl.default ?? null;
  // `default` is the retention at the default TTL, and says nothing of a longer one.
  return null;
}

/** How many reads repay the premium of one write. */
export function reusesToBreakEven(capability: Capability, ttlSeconds: number | null): number {
  const usual = (ttlSeconds ?? 0) <= SHORT_TTL_SECONDS ? 1 : 2;
  return capability.break_even_reuses[String(ttlSeconds)] ?? usual;
}

/** A tenant's row, with the retention and the write premium that the shipped row obliges it to have. */
function noLaxerThan(shipped: Capability, own: Capability): Capability {
  if (!canCache(shipped)) return own;
  const byTtl = Object.fromEntries(own.ttl_seconds.map((ttl) => [ttl, longerRetention(shipped, own, ttl)]));
  byTtl.default = longerRetention(shipped, own, null);
  const isKnown = Object.values(byTtl).some((seconds) => seconds !== null);
  return { ...own, retention_seconds: isKnown ? byTtl : null, paid_write: own.paid_write || shipped.paid_write };
}

/** The longer of the two rows' retentions at a TTL, or null if either is not known. */
function longerRetention(shipped: Capability, own: Capability, ttl: number | null): number | null {
  // A request that names no TTL gets the provider's default, whatever the tenant's row calls the default.
  const shippedRetention = retention(shipped, ttl);
  const ownRetention = retention(own, ttl);
  if (shippedRetention === null || ownRetention === null) return null;
  // A row that lists no TTLs still has its default in every decision, and agents may ask for that.
  const hasOnlyDefault = shipped.ttl_seconds.length > 0 && own.ttl_seconds.length === 0;
  const askedTtl = hasOnlyDefault ? own.default_ttl_seconds : ttl;
  return Math.max(shippedRetention, ownRetention, askedTtl ?? 0);
}

/** The length keeps two pairs from having one key. */
function keyOf(provider: string, model: string): string {
  return `${provider.length}:${provider}${model}`;
}

/** Rows of one origin, by their ids and their aliases. */
class Index {
  readonly #byId: Map<string, Capability>;
  readonly #byAlias = new Map<string, Capability>();

  constructor(rows: Capability[]) {
    this.#byId = new Map(rows.map((row) => [keyOf(row.provider, row.model), row]));
    for (const row of this.#byId.values()) {
      for (const alias of row.aliases) this.#byAlias.set(keyOf(row.provider, alias), row);
    }
  }

  exact(provider: string, model: string): Capability | undefined {
    return this.#byId.get(keyOf(provider, model));
  }

  byAlias(provider: string, model: string): Capability | undefined {
    for (const name of spellings(provider, model)) {
      const key = keyOf(provider, name);
      const row = this.#byId.get(key) ?? this.#byAlias.get(key);
      if (row) return row;
    }
    return undefined;
  }

  /** A row for a variant such as `gpt-6.2-astra-law`, which is another model but caches as its family does. */
  byFamily(provider: string, model: string): Capability | undefined {
    const family = gptFamily(model);
    if (family === null) return undefined;
    const relative = [...this.#byId.values()].find(
      (row) => row.provider === provider && gptFamily(row.model) === family,
    );
    return relative && { ...relative, model: spellings(provider, model).at(-1) ?? model, aliases: [] };
  }
}

/** The catalog: the shipped rows and one tenant's. */
export class Capabilities {
  readonly #own: Index;
  readonly #shipped: Index;

  constructor(rows: readonly Capability[]) {
    this.#own = new Index(rows.filter((row) => row.origin === "tenant"));
    this.#shipped = new Index(rows.filter((row) => row.origin === "shipped"));
  }

  /** By the tenant's exact id, the shipped exact id, the tenant's alias, the shipped alias, then the family. */
  find(provider: string, model: string): Capability | null {
    let own = this.#own.exact(provider, model);
    if (!own && !this.#shipped.exact(provider, model)) own = this.#own.byAlias(provider, model);
    const shipped = this.#shipped.byAlias(provider, model);
    // A tenant's row for a shipped model also serves the shipped aliases of that model.
    if (!own && shipped) own = this.#own.exact(provider, shipped.model);
    if (!own) return shipped ?? this.#shipped.byFamily(provider, model) ?? null;
    // The name that was asked for and the tenant's id for it may each lead to a shipped row.
    for (const floor of [shipped, this.#shipped.byAlias(provider, own.model)]) {
      if (floor) own = noLaxerThan(floor, own);
    }
    return own;
  }

  /** The id of the model's row. */
  canonical(provider: string, model: string): string {
    return this.find(provider, model)?.model ?? model;
  }

  /** Equal for two names of one model, even where the tenant has a row for only one of them. */
  identity(provider: string, model: string): string {
    const canonical = this.canonical(provider, model);
    return this.#shipped.byAlias(provider, canonical)?.model ?? canonical;
  }
}
