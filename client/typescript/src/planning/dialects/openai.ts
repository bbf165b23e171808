/** What OpenAI's Responses and Chat Completions share, also on the hosts that copy them. */

import { spellDuration } from "../../rules/durations.js";
import { gptFamily } from "../../rules/model-ids.js";
import { asFields, asList, Fields, isEmpty, type Value } from "../../wire/values.js";
import { isAmong, WHOLE_REQUEST } from "../positions.js";
import { Prompt, type Edits, type Kind, type NestedMarkers, type Piece } from "../prompt.js";
import { Dialect, objectIn, type Parts } from "./base.js";
import { HALF_HOUR, ttlOf, withTtl } from "./ttls.js";

const OPTIONS = "prompt_cache_options";
const BREAKPOINT = "prompt_cache_breakpoint";
// OpenRouter takes either kind of marker, for any model, on a message as well as on its parts.
const MARKER_FIELDS = ["cache_control", BREAKPOINT];
// The OpenAI Agents SDK makes up such a key for each run or session, unless its user has chosen one.
const GENERATED_KEY_PREFIX = "agents-sdk:";

export const KINDS_BY_ROLE: ReadonlyMap<Value, Kind> = new Map([
  ["user", "user"],
  ["tool", "results"],
  ["function", "results"],
  ["system", "note"],
  ["developer", "note"],
]);

export abstract class OpenAI extends Dialect {
  /** The field that holds the instructions and the turns. */
  protected abstract readonly conversationField: string;
  /** The role of a message that holds a tag, where the request has no instructions to take the role from. */
  protected abstract readonly tagRole: string;
  protected readonly markerField = this.style === "openrouter" ? "cache_control" : BREAKPOINT;
  // Entries are matched only at the request's own breakpoints.
  readonly lookback = 1;
  readonly ordersTtls = this.style !== "openai";

  /** Read one item of the conversation. */
  protected abstract turn(item: Fields): Piece;

  protected items(request: Fields): Fields[] {
    return asList(request.get(this.conversationField)).map(asFields);
  }

  read(request: Fields): Prompt {
    const pieces = this.items(request).map((item) => this.turn(item));
    // The system and developer messages that open the conversation are its instructions.
    const system = leading(pieces, (piece) => piece.kind === "note");
    for (const piece of system) piece.kind = "system";
    const source = asList(request.get("tools"));
    const { blocks, nested } = unmarkedBlocks(source);
    const tools: Piece = { kind: "tools", source, canonical: blocks, blocks, nested };
    return new Prompt(request, tools, system, pieces.slice(system.length));
  }

  /** Read a turn whose parts are in `field`. */
  protected message(kind: Kind, source: Fields, field: string): Piece {
    const given = this.blocksOf(source.get(field));
    const { blocks, nested } = unmarkedBlocks(given);
    const marker = source.filled("cache_control");
    const last = blocks.at(-1);
    if (marker !== null && last && !nested.has(blocks.length - 1)) {
      // A marker on a message counts as its last block's, unless that block has one of its own.
      nested.set(blocks.length - 1, { block: last.with("cache_control", marker), markers: [marker] });
    }
    const isMarked = source.has("cache_control") || blocks.some((block, index) => block !== given[index]);
    const message = isMarked ? source.without(...MARKER_FIELDS) : source;
    return { kind, source, canonical: message.with(field, blocks), blocks, field, nested };
  }

  /** Read a turn that has no parts on which a marker of ours could go. */
  protected bareTurn(kind: Kind, source: Fields): Piece {
    if (!source.has("cache_control")) return { kind, source, canonical: source, blocks: [] };
    const marker = source.filled("cache_control");
    const nested = new Map<number, NestedMarkers>();
    if (marker !== null) nested.set(0, { block: source, markers: [marker] });
    return { kind, source, canonical: source.without(...MARKER_FIELDS), blocks: [], nested };
  }

  protected assemble(request: Fields, { system, turns }: Parts): Fields {
    if (!system && !turns) return request;
    const given = this.items(request);
    const givenSystem = leading(given, (item) => KINDS_BY_ROLE.get(item.get("role")) === "note");
    const items = [...(system ?? givenSystem), ...(turns ?? given.slice(givenSystem.length))];
    return request.with(this.conversationField, items);
  }

  protected override tagItem(prompt: Prompt, tag: string, marker?: Fields): Fields {
    const instruction = prompt.system.find((piece) => piece.field);
    const role = instruction ? asFields(instruction.source).get("role") : this.tagRole;
    return Fields.of({ role, content: marker ? [super.tagItem(prompt, tag, marker)] : tag });
  }

  protected override marker(request: Fields, ttlSeconds: number | null): Fields {
    if (this.style === "openrouter") return super.marker(request, ttlSeconds);
    return withTtl(Fields.of({ mode: "explicit" }), ttlSeconds, defaultTtl(request));
  }

  protected override markerTtl(request: Fields, marker: Value): number {
    const isAnthropicStyle = this.style !== "openai" && !(marker instanceof Fields && marker.has("mode"));
    return isAnthropicStyle ? super.markerTtl(request, marker) : ttlOf(marker, defaultTtl(request));
  }

  protected override requestMarker(request: Fields): Value {
    const options = objectIn(request, OPTIONS);
    return options.get("mode") === "implicit" ? options : super.requestMarker(request);
  }

  override asksByOption(request: Fields): boolean {
    if (request.get("prompt_cache_retention") === "24h") return true;
    const options = objectIn(request, OPTIONS);
    return options.has("ttl") && options.get("mode") !== "explicit";
  }

  override ttlsByOption(request: Fields): number[] {
    return objectIn(request, OPTIONS).filled("ttl") === null ? [] : [defaultTtl(request)];
  }

  override marksTailItself(request: Fields, overrides: boolean): boolean {
    return this.style === "openai" && (overrides || objectIn(request, OPTIONS).get("mode") !== "explicit");
  }

  override switchedOff(request: Fields, model: string): Fields {
    const given = request.get(OPTIONS);
    const options = given instanceof Fields ? given : new Fields();
    const isNewerThanCatalog = this.capability === null && gptFamily(model) !== null;
    // Older models refuse the options.
    const takesOptions = this.style === "openai" || isNewerThanCatalog || options.get("mode") === "implicit";
    return takesOptions ? request.with(OPTIONS, options.without("ttl").with("mode", "explicit")) : request;
  }

  protected override withOptions(given: Fields, edits: Edits): Fields {
    let request = super.withOptions(given, edits);
    const takesKey = this.style === "openai" || this.style === "openai-key";
    const callersKey = request.filled("prompt_cache_key");
    const isGenerated = typeof callersKey === "string" && callersKey.startsWith(GENERATED_KEY_PREFIX);
    const callersKeyStays = callersKey !== null && !isGenerated && !edits.overrides;
    if (edits.key && takesKey && !callersKeyStays) request = request.with("prompt_cache_key", edits.key);
    const options = this.editedOptions(objectIn(request, OPTIONS), edits);
    return isEmpty(options) && isEmpty(request.get(OPTIONS)) ? request : request.with(OPTIONS, options);
  }

  private editedOptions(given: Fields, edits: Edits): Fields {
    let options = given;
    if (isAmong(WHOLE_REQUEST, edits.removed) && options.get("mode") === "implicit") {
      options = options.with("mode", "explicit");
    }
    // Older models refuse the options below.
    if (this.style !== "openai") return options;
    if (edits.overrides) options = options.without("ttl");
    if (edits.onlyAtMarkers) options = options.with("mode", options.filled("mode") ?? "explicit");
    else if (edits.overrides) options = options.without("mode");
    // The caller's own breakpoints take their TTL from here.
    const maySetTtl = !options.has("ttl") && (edits.overrides || !edits.keepsMarkers);
    return edits.ttlSeconds && maySetTtl ? options.with("ttl", spellDuration(edits.ttlSeconds)) : options;
  }
}

function unmarkedBlocks(given: readonly Value[]): { blocks: Fields[]; nested: Map<number, NestedMarkers> } {
  const nested = new Map<number, NestedMarkers>();
  const blocks = given.map(asFields).map((block, index) => {
    if (!MARKER_FIELDS.some((name) => block.has(name))) return block;
    const markers = MARKER_FIELDS.map((name) => block.filled(name)).filter((marker) => marker !== null);
    if (markers.length > 0) nested.set(index, { block, markers });
    return block.without(...MARKER_FIELDS);
  });
  return { blocks, nested };
}

/** The TTL of the request's breakpoints that name none. */
function defaultTtl(request: Fields): number {
  return ttlOf(request.get(OPTIONS), HALF_HOUR);
}

function leading<Item>(items: Item[], test: (item: Item) => boolean): Item[] {
  const end = items.findIndex((item) => !test(item));
  return end < 0 ? items : items.slice(0, end);
}
