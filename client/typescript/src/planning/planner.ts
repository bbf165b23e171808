/** The planner: from a request and a decision to the request to send, and what may be said of it. */

import type { Bundle } from "../rules/bundle.js";
import type { Decision } from "../rules/decision.js";
import type { BypassReason } from "../rules/events.js";
import { isTooShort } from "../rules/gates.js";
import { BYPASS_FIXES } from "../rules/reasons.js";
import { MAX_SEGMENTS, type Segment } from "../rules/segments.js";
import { jsonAsGiven } from "../wire/writing.js";
import type { RequestBody } from "./body.js";
import { automatic, Bypass, expert, fitAmongCallers } from "./boundaries.js";
import { aboutTag, aboutTtl } from "./cautions.js";
import { Chain } from "./chain.js";
import type { Dialect } from "./dialects/base.js";
import { DIALECTS, type Api } from "./dialects/index.js";
import { Hasher } from "./hasher.js";
import { NO_HINTS, type Hints } from "./hints.js";
import { withSortedKeys } from "./key-order.js";
import { HASH_DIGITS, keyParts, missingFrom, OFFLINE_KEY, sharedParts, tagFor, type Scope } from "./keys.js";
import { Layout } from "./layout.js";
import { at, except, inPrefixOrder, isAmong, isBefore, TAG_BLOCK, WHOLE_REQUEST } from "./positions.js";
import type { Marker, Position } from "./positions.js";
import { itemAt, type Edits, type Prompt } from "./prompt.js";
import { capabilityOf, exceedsConsent, withoutCaching } from "./safeguards.js";

const GATE_ORDER = Object.keys(BYPASS_FIXES) as BypassReason[];
// A choice: of an event's segments, a quarter at most are tools and instructions. The rest are the latest turns.
const MOST_LEADING_SEGMENTS = MAX_SEGMENTS / 4;

/** `body` is the one to send. Every other field is metadata, and holds nothing of the prompt. */
export interface PlannedRequest {
  /** The very same object as was given, where a bypass leaves the request alone. */
  body: RequestBody;
  bypassReason: BypassReason | null;
  explanation: string;
  requested: boolean;
  ttlSeconds: number | null;
  prefixTokens: number | null;
  reuseKey: string | null;
  segments: Segment[];
  /** Every stable segment's hash, by piece, spelled as a segment's is. */
  hashes: string[];
  /** The index in `hashes` at which the turns start. */
  firstTurn: number;
  /** A keyed hash of the fields, besides the prompt, whose change loses the cache. */
  parametersHash: string;
  /** A keyed hash of the tools that changes with the order of keys. Empty if there are none, or none may be cached. */
  toolsAsSent: string;
  hints: Hints;
  /** What to tell the caller once, by kind. */
  warnings: Record<string, string>;
}

/** Throws if the request is not of the API's shape. Send `unplanned` then. */
export function planRequest(
  api: Api,
  body: RequestBody,
  decision: Decision,
  bundle: Bundle | null,
  scope: Scope,
  hints: Hints = NO_HINTS,
): PlannedRequest {
  return new Planner(api, body, decision, bundle, scope, hints).plan();
}

/** Plans one request. */
class Planner {
  private readonly dialect: Dialect;
  private readonly hasher: Hasher;
  /** The prompt as the caller wrote it. The layout has it with its tools sorted. */
  private readonly given: Prompt;
  private readonly chain: Chain;
  private readonly layout: Layout;
  private readonly continuesStoredPrompt: boolean;
  private readonly isSensitive: boolean;
  private readonly isShort: boolean;
  private readonly ttlSeconds: number | null;
  private readonly minimum: number;
  private readonly callersMarkers: Marker[];
  /** Those of the caller's markers that are sent on. */
  private keptMarkers: Marker[];
  /** Whether the provider's own marker, at the end of the prompt, is left on beside ours. */
  private providerMarksTail = false;
  /** Each closed gate, with its explanation. */
  private readonly gates: Partial<Record<BypassReason, string>> = {};

  constructor(
    private readonly api: Api,
    private readonly body: RequestBody,
    private readonly decision: Decision,
    private readonly bundle: Bundle | null,
    private readonly scope: Scope,
    private readonly hints: Hints,
  ) {
    const dialect: Dialect = new DIALECTS[api](capabilityOf(decision, bundle));
    this.dialect = dialect;
    this.hasher = new Hasher(bundle?.hashing_key ?? OFFLINE_KEY);
    this.given = dialect.read(body.fields);
    const prompt = dialect.inCanonicalOrder(this.given);
    this.chain = new Chain(prompt.pieces, this.hasher, api);
    this.layout = new Layout(dialect, prompt, this.chain, this.hasher, scope.sensitiveTools);
    this.continuesStoredPrompt = dialect.continuesStoredPrompt(body.fields);
    this.isSensitive = this.layout.sensitive !== null || (this.continuesStoredPrompt && hints.sensitive);
    this.ttlSeconds = dialect.ttlToAsk(decision.ttl_seconds);
    this.minimum = decision.min_prefix_tokens ?? 0;
    this.callersMarkers = dialect.callerMarkers(this.layout.prompt);
    this.keptMarkers = decision.caller_markers === "keep" ? this.safeMarkers() : [];
    // An empty prefix is too short even where the model has no minimum.
    this.isShort = this.layout.isShortBefore(this.layout.end, Math.max(this.minimum, 1));
  }

  plan(): PlannedRequest {
    this.chain.keepAmongFirst(this.stablePieces());
    this.closeGates();
    // A bad breakpoint outranks a small prefix, so markers are chosen even then.
    const added = Object.keys(this.gates).every((gate) => gate === "size") ? this.chooseMarkers() : [];
    if (!this.firstGate() && this.bundle && !this.exceedConsent(this.keptMarkers)) {
      return this.withMarkers(this.bundle, added);
    }
    if (this.exceedConsent(this.safeMarkers())) {
      this.gates.retention ??= "A marker that the caller set keeps the prefix longer than any consent allows.";
    }
    return this.bypass();
  }

  /** How many pieces lie wholly in the stable prefix. */
  private stablePieces(): number {
    const { end, prompt } = this.layout;
    // The turns in a request that continues a stored prompt are not the ones that come first.
    return this.continuesStoredPrompt ? Math.min(end.piece, prompt.firstTurn) : end.piece;
  }

  private firstGate(): BypassReason | undefined {
    return GATE_ORDER.find((reason) => reason in this.gates);
  }

  /** To the decision's gate, add those that depend on the request. */
  private closeGates(): void {
    const { decision, dialect, gates } = this;
    if (decision.bypass_reason) gates[decision.bypass_reason] = decision.explanation;
    if (dialect.capability && !dialect.cachesImplicitly) {
      if (!dialect.takesMarkers) {
        gates.capability ??= `holacache cannot mark this model through the API ${this.api}.`;
      } else if (this.continuesStoredPrompt) {
        gates.capability ??= "holacache cannot mark a conversation that the provider stores.";
      }
    }
    const problem = dialect.ttlProblem(decision.ttl_seconds);
    if (problem) gates.ttl ??= problem;
    const missing = missingFrom(this.scope, decision).join(" or ");
    if (missing) gates.partition = `The call does not name its ${missing}, by which the policy keeps caches apart.`;
    if (this.continuesStoredPrompt) {
      if (this.isSensitive) gates.sensitivity = "The stored conversation holds tainted or restricted data.";
    } else if (this.isShort) {
      this.closeSizeGate(this.layout.prefixTokens);
    }
  }

  private closeSizeGate(tokens: number): void {
    const size = `about ${tokens} tokens, and the minimum is ${this.minimum}`;
    if (this.layout.cutShort) this.gates.sensitivity = `Tainted or restricted data ends the prefix after ${size}.`;
    else this.gates.size = `The stable prefix that can be marked is ${size}.`;
  }

  /** Where our own markers go. It closes a gate if they cannot be set. */
  private chooseMarkers(): Position[] {
    let limit = this.decision.max_breakpoints ?? 0;
    // Providers refuse a request with too many, and the latest cover the most.
    if (this.dialect.takesMarkers) this.keptMarkers = this.keptMarkers.slice(-limit);
    try {
      let wanted: Position[];
      if (this.decision.mode === "expert") {
        wanted = this.expertBoundaries(limit);
      } else if (this.dialect.takesMarkers && !this.continuesStoredPrompt) {
        wanted = automatic(this.layout, this.minimum, this.hints.written);
        this.providerMarksTail = this.needsProvidersMarker(wanted);
      } else {
        return [];
      }
      // The provider's marker takes one of the slots.
      if (this.providerMarksTail && !isAmong(WHOLE_REQUEST, this.keptMarkers)) limit -= 1;
      if (wanted.length === 0 && !this.providerMarksTail && !this.firstGate()) {
        this.closeSizeGate(Math.min(this.layout.prefixTokens, this.minimum - 1));
      }
      return fitAmongCallers(this.layout, wanted, this.keptMarkers, this.ttlSeconds ?? 0, limit);
    } catch (error) {
      if (!(error instanceof Bypass)) throw error;
      this.gates[error.reason] = error.message;
      return [];
    }
  }

  /** Whether our markers alone would cache less than the provider does by itself, and it is safe to let it. */
  private needsProvidersMarker(wanted: Position[]): boolean {
    const { layout } = this;
    const overrides = this.decision.caller_markers === "replace";
    if (this.isSensitive || !this.dialect.marksTailItself(this.given.request, overrides)) return false;
    if (wanted.length === 0 || layout.hasUnmarkableResults(layout.end)) return true;
    // No marker of ours can reach the entry that the provider's marker wrote in the call before.
    return layout.hasUnmarkableResults(layout.endOneCallAgo());
  }

  private expertBoundaries(limit: number): Position[] {
    const wanted = expert(this.layout, this.decision.breakpoints, limit);
    // Again, for the error that names the first breakpoint for which the caller's markers leave no room.
    expert(this.layout, this.decision.breakpoints, limit - except(this.keptMarkers, wanted).length);
    return this.layout.isShortThrough(itemAt(wanted, 0), this.minimum) ? [] : wanted;
  }

  /** The caller's markers that come before any marked data. */
  private safeMarkers(): Marker[] {
    const { sensitive } = this.layout;
    return this.callersMarkers.filter((marker) => sensitive === null || isBefore(marker, sensitive));
  }

  private exceedConsent(markers: Marker[]): boolean {
    return markers.some(({ ttl }) => exceedsConsent(ttl, this.decision, this.bundle));
  }

  private bypass(): PlannedRequest {
    const { decision, gates } = this;
    const reason = this.firstGate() ?? "policy_unavailable";
    let body = this.body;
    let sentMarkers = this.callersMarkers;
    const mustNotCache = "retention" in gates || "sensitivity" in gates;
    if (decision.suppress_caching || (mustNotCache && decision.mode !== "off")) {
      body = withoutCaching(this.api, body, decision, this.bundle);
      sentMarkers = [];
    } else if (this.isSensitive && reason !== "off") {
      // Positions among the tools are those of the sorted list, which a bypass does not send.
      sentMarkers = this.layout.sensitive?.piece ? this.safeMarkers() : [];
      body = this.withOnly(sentMarkers);
    }
    const planned = { ...this.describe(body, sentMarkers), bypassReason: reason };
    planned.explanation = gates[reason] ?? decision.explanation;
    const mayBeCached = planned.requested || (this.dialect.cachesImplicitly && !decision.suppress_caching);
    if (mayBeCached && !this.isShort) planned.toolsAsSent = this.hashAsSent(this.given);
    return planned;
  }

  /** The request as given, without the caller's other markers. */
  private withOnly(kept: Marker[]): RequestBody {
    let removed = this.dialect.callerMarkers(this.given);
    if (kept.length > 0) removed = except(removed, kept).filter((marker) => marker.piece > 0);
    const edits = { removed, added: [], ttlSeconds: null, onlyAtMarkers: true };
    return this.body.edited(this.dialect.write(this.given, edits));
  }

  private withMarkers(bundle: Bundle, added: Position[]): PlannedRequest {
    const { decision } = this;
    const parts = keyParts(bundle, decision, this.scope);
    const reuseKey = this.hasher.digest(parts);
    // A key that differed by session would keep the shared instructions apart too.
    const firstKey = decision.share_instructions ? this.hasher.digest(sharedParts(parts)) : reuseKey;
    const markerTtl = this.dialect.takesMarkers ? this.ttlSeconds : null;
    const prompt = withSortedKeys(this.layout.prompt);
    const request = this.dialect.write(prompt, {
      removed: except(this.callersMarkers, this.keptMarkers),
      added,
      ttlSeconds: markerTtl,
      ...this.tags(added, firstKey, reuseKey),
      key: firstKey,
      overrides: decision.caller_markers === "replace",
      keepsMarkers: this.keptMarkers.length > 0,
      onlyAtMarkers: !(this.continuesStoredPrompt || this.providerMarksTail),
    });
    const ourMarkers = added.map((position) => ({ ...position, ttl: this.ttlSeconds ?? 0 }));
    const planned = this.describe(this.body.edited(request), [...this.keptMarkers, ...ourMarkers]);
    return {
      ...planned,
      requested: true,
      ttlSeconds: planned.ttlSeconds ?? markerTtl,
      reuseKey,
      toolsAsSent: this.hashAsSent(prompt),
      warnings: this.warnings(markerTtl),
    };
  }

  private hashAsSent({ tools }: Prompt): string {
    const areCacheable = tools.blocks.length > 0 && this.layout.sensitive?.piece !== 0;
    return areCacheable ? this.hasher.digestOf(Buffer.from(jsonAsGiven(tools.blocks))) : "";
  }

  private warnings(markerTtl: number | null): Record<string, string> {
    const ttls = [...this.callersMarkers.map(({ ttl }) => ttl), ...this.dialect.ttlsByOption(this.given.request)];
    const ofTag = aboutTag(this.decision, this.callersMarkers, this.given.firstTurn);
    const ofTtl = aboutTtl(this.decision, ttls, markerTtl);
    return { ...(ofTag && { "caller's prefix": ofTag }), ...(ofTtl && { "caller's TTL": ofTtl }) };
  }

  private tags(added: Position[], firstKey: string, reuseKey: string): Partial<Edits> {
    const tagsTools = this.toolsAreAnEntry();
    const tagHoldsAMarker = added.some((position) => position.block === TAG_BLOCK);
    // Only where markers decide what is cached are the tools sure to come first.
    const toolsCarryTheTag = tagsTools && this.dialect.takesMarkers;
    return {
      toolTag: tagsTools ? tagFor(firstKey) : undefined,
      firstTag: tagHoldsAMarker || !toolsCarryTheTag ? tagFor(firstKey) : undefined,
      secondTag: this.decision.share_instructions ? tagFor(reuseKey) : undefined,
    };
  }

  /** Whether the tag goes into a tool. It must not depend on which markers fit, or it would move between calls. */
  private toolsAreAnEntry(): boolean {
    const { dialect } = this;
    const { tools } = this.layout.prompt;
    if (!tools.blocks.some((tool) => dialect.taggedTool(tool, "-"))) return false;
    const tokens = this.layout.tokensBefore(at(1));
    // The provider may put tools first, and the size is an estimate.
    if (!dialect.takesMarkers) return tokens >= this.minimum / 2;
    if (this.keptMarkers.some((marker) => marker.piece === 0)) return true;
    if (!tools.blocks.some((tool) => dialect.canMark(tools, tool))) return false;
    return this.decision.mode === "expert" ? this.decision.breakpoints.includes("tools") : tokens >= this.minimum;
  }

  /** The request that is sent, with the metadata that does not depend on whether it is a bypass. */
  private describe(body: RequestBody, markers: Marker[]): PlannedRequest {
    const { layout } = this;
    const { firstTurn } = layout.prompt;
    const hashThrough = (number: number) => this.chain.hmacThrough(number).slice(0, HASH_DIGITS);
    const hashes = Array.from({ length: this.stablePieces() }, (_, number) => hashThrough(number));
    const marked = markers.filter((marker) => marker.piece < layout.pieces.length).sort(inPrefixOrder);
    const last = marked.at(-1);
    // Reported, such an estimate would make a replay take the call for too short to cache.
    const onlySeemsShort = isTooShort(layout.prefixTokens, this.minimum) && !this.isShort;
    return {
      body,
      bypassReason: null,
      explanation: this.decision.explanation,
      requested: markers.length > 0 || this.dialect.asksByOption(body.fields),
      ttlSeconds: Math.max(0, ...markers.map(({ ttl }) => ttl)) || null,
      prefixTokens: this.continuesStoredPrompt || onlySeemsShort ? null : layout.prefixTokens,
      reuseKey: null,
      segments: this.segments(hashes, marked),
      hashes,
      firstTurn,
      parametersHash: layout.parametersHash,
      toolsAsSent: "",
      hints: { written: last ? at(last.piece, last.block) : null, sensitive: this.isSensitive || this.hints.sensitive },
      warnings: {},
    };
  }

  /** The tools and instructions, then as many of the latest turns as an event can hold. */
  private segments(hashes: string[], markers: Marker[]): Segment[] {
    const { layout } = this;
    const { firstTurn } = layout.prompt;
    const numbers = [...hashes.keys()];
    const leading = numbers.slice(0, firstTurn).filter((number) => layout.isSegment(number));
    // The first and the last few stay. Hashes are chained, so a change in between still shows.
    leading.splice(1, leading.length - MOST_LEADING_SEGMENTS);
    const turns = numbers.slice(firstTurn).slice(leading.length - MAX_SEGMENTS);
    return [...leading, ...turns].map((number) => ({
      id: layout.prompt.segmentId(number),
      hash: itemAt(hashes, number),
      tokens: layout.tokensBefore(at(number + 1)),
      marked: markers.some((marker) => marker.piece === number),
    }));
  }
}
