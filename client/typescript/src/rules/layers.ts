/** Merges policy documents, field by field, into the settings for one agent, seat and model. */

import { byCodePoint, isList, isObject, own, type Json, type JsonObject } from "../json.js";
import type { Capabilities } from "./capabilities.js";
import type { PolicyTarget } from "./dimensions.js";
import { joinPath } from "./errors.js";
import { isSettingName, SETTING_NAMES, SETTINGS, type SettingName, type Settings } from "./settings.js";

// The sources of a setting that no document set.
export const DEFAULT_SOURCE = "default";
export const CAPABILITY_SOURCE = "capability";

const DEFAULT_SETTINGS = forEachSetting((name) => SETTINGS[name].default) as Settings;
const DEFAULT_SOURCES = forEachSetting(() => DEFAULT_SOURCE);

export interface MergedPolicy {
  settings: Settings;
  /** For each setting, the layer and the path that set it, as in `workspace:agents.planner.defaults`. */
  sources: Record<SettingName, string>;
  ambientSource: string | null;
  paidWrite: boolean;
  /** Where the first value that this version does not know was met. */
  unreadableAt: string | null;
}

type Layer = "tenant" | "workspace" | "local";
type Block = [path: string, settings: JsonObject];

/** A document holds something that this version does not know. The message is its path. */
class Unreadable extends Error {}

/** The tenant's document, then the workspace's, then the agent's own. A later one overrides an earlier one. */
export function mergeLayers(
  target: PolicyTarget,
  catalog: Capabilities,
  tenant: Json,
  workspace: Json,
  local: readonly Json[] = [],
): MergedPolicy {
  const merger = new Merger(target, catalog);
  merger.add("tenant", tenant);
  merger.add("workspace", workspace);
  for (const document of local) merger.add("local", document);
  const { merged } = merger;
  // `disabled` asks for no more caching than `off` does, so it may stand.
  if (merged.unreadableAt && merged.settings.mode !== "disabled") {
    merged.settings.mode = "off";
    merged.sources.mode = merged.unreadableAt;
  }
  return merged;
}

class Merger {
  readonly merged: MergedPolicy = {
    settings: { ...DEFAULT_SETTINGS },
    sources: { ...DEFAULT_SOURCES },
    ambientSource: null,
    paidWrite: false,
    unreadableAt: null,
  };
  readonly #target: PolicyTarget;
  readonly #catalog: Capabilities;
  readonly #agentPath: string;
  #locked: Json[] = [];
  /** What the server's two layers came to. It is set once a local layer is reached. */
  #served: MergedPolicy | null = null;

  constructor(target: PolicyTarget, catalog: Capabilities) {
    this.#target = target;
    this.#catalog = catalog;
    this.#agentPath = `agents.${target.agent ?? ""}`;
  }

  add(layer: Layer, given: Json): void {
    if (layer === "local") this.#served ??= structuredClone(this.merged);
    try {
      const document = asObject(given, "");
      this.#apply(layer, document);
      if (layer === "tenant") this.#locked = asList(document.locked, "locked");
    } catch (error) {
      if (!(error instanceof Unreadable)) throw error;
      this.merged.unreadableAt ??= `${layer}:${error.message}`;
    }
  }

  #apply(layer: Layer, document: JsonObject): void {
    const providers = asList(document.paid_write_providers, "paid_write_providers");
    this.merged.paidWrite ||= providers.some(
      (name) => typeof name === "string" && name.toLowerCase() === this.#target.provider,
    );
    const agents = asObject(document.agents, "agents");
    const agent = asObject(own(agents, this.#target.agent ?? ""), this.#agentPath);
    const { ambient = false } = agent;
    if (typeof ambient !== "boolean") throw new Unreadable(`${this.#agentPath}.ambient`);
    if (ambient) this.merged.ambientSource ??= `${layer}:${this.#agentPath}`;
    for (const [path, settings] of this.#blocks(document, agent)) {
      for (const [name, value] of Object.entries(settings)) {
        if (!isSettingName(name) || !SETTINGS[name].accepts(value)) throw new Unreadable(path);
        if (!this.#maySet(name, value)) continue;
        Object.assign(this.merged.settings, { [name]: value });
        this.merged.sources[name] = `${layer}:${path}`;
      }
    }
  }

  #maySet(name: SettingName, value: unknown): boolean {
    if (this.#locked.includes(name)) return false;
    if (!this.#served) return true;
    const { settings, sources } = this.#served;
    if (name === "mode") {
      // A local layer cannot undo an `off` or a `disabled` that an admin chose.
      const wasSwitchedOff = ["off", "disabled"].includes(settings.mode) && sources.mode !== DEFAULT_SOURCE;
      return !wasSwitchedOff || value === "disabled";
    }
    const order = SETTINGS[name].localLimitOrder;
    return !order || order.indexOf(value) <= order.indexOf(settings[name]);
  }

  /** Each block that reaches the target, from the most general to the most exact. */
  *#blocks(document: JsonObject, agent: JsonObject): Generator<Block> {
    yield block("defaults", document.defaults);
    yield* this.#modelBlocks("", document);
    yield block(`${this.#agentPath}.defaults`, agent.defaults);
    yield* this.#modelBlocks(this.#agentPath, agent);
    yield* this.#seatBlocks(agent);
  }

  *#seatBlocks(agent: JsonObject): Generator<Block> {
    const { seat } = this.#target;
    const seats = asObject(agent.seats, `${this.#agentPath}.seats`);
    if (seat !== null && Object.hasOwn(seats, seat)) {
      const path = `${this.#agentPath}.seats.${seat}`;
      // A seat has no `defaults`: its own settings stand beside its `models`.
      const { models, ...settings } = asObject(seats[seat], path);
      yield [path, settings];
      yield* this.#modelBlocks(path, { models });
      return;
    }
    const path = `${this.#agentPath}.unlisted_seats`;
    const { unlisted_seats = "inherit" } = agent;
    if (unlisted_seats === "off") yield [path, { mode: "off" }];
    else if (unlisted_seats !== "inherit") throw new Unreadable(path);
  }

  /** `provider/*`, then the model by its row's id, by its other names in sorted order, and by the id as sent. */
  *#modelBlocks(parent: string, node: JsonObject): Generator<Block> {
    const { provider, model } = this.#target;
    const path = joinPath(parent, "models");
    const entries = asObject(node.models, path);
    const targets = Object.keys(entries)
      .map(splitTarget)
      .filter((target) => target.provider === provider);
    if (targets.length === 0) return;
    const identity = this.#catalog.identity(provider, model);
    const exactness = (name: string): number => {
      if (name === "*") return 0;
      if (name === model) return 3;
      return name === identity ? 1 : 2;
    };
    const matching = targets.filter(({ name }) => name === "*" || this.#catalog.identity(provider, name) === identity);
    matching.sort(
      (a, b) => exactness(a.name) - exactness(b.name) || byCodePoint(a.name, b.name) || byCodePoint(a.key, b.key),
    );
    for (const { key } of matching) yield block(`${path}.${key}`, entries[key]);
  }
}

/** The provider, which is the same in any letter case, and the model or `*`. */
function splitTarget(key: string): { key: string; provider: string; name: string } {
  const [provider = "", ...rest] = key.split("/");
  return { key, provider: provider.toLowerCase(), name: rest.join("/") };
}

function forEachSetting<Value>(valueOf: (name: SettingName) => Value): Record<SettingName, Value> {
  return Object.fromEntries(SETTING_NAMES.map((name) => [name, valueOf(name)])) as Record<SettingName, Value>;
}

function block(path: string, settings: Json | undefined): Block {
  return [path, asObject(settings, path)];
}

/** What is left out is empty. A null is not. */
function asObject(value: Json | undefined, path: string): JsonObject {
  if (value === undefined) return {};
  if (!isObject(value)) throw new Unreadable(path);
  return value;
}

function asList(value: Json | undefined, path: string): Json[] {
  if (value === undefined) return [];
  if (!isList(value)) throw new Unreadable(path);
  return value;
}
