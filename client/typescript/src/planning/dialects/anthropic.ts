/** Anthropic's Messages API, on any host. */

import { asFields, asList, Fields, isList, type Value } from "../../wire/values.js";
import { at, type Position } from "../positions.js";
import { Prompt, type Kind, type NestedMarkers, type Piece, type ToolResult } from "../prompt.js";
import { Dialect, hasText, objectIn, required, typeOf, withTaggedDescription, type Parts } from "./base.js";

const MARKER = "cache_control";
const KINDS = new Map<Value, Kind>([
  ["user", "user"],
  ["assistant", "reply"],
]);
// Listed, since a marker on any other block, such as thinking, is an error.
const MARKABLE = new Set(["image", "document", "search_result", "tool_use", "tool_result"]);
// The fields that hold blocks within a block.
const CONTAINERS = new Set(["content", "source", "tool_references", "tool_changes", "tool", "definition"]);

export class Messages extends Dialect {
  protected readonly markerStyles = ["anthropic", "bedrock-converse", "openrouter"];
  protected readonly markerField = MARKER;
  // As Anthropic documents it.
  readonly lookback = 20;
  readonly ordersTtls = true;
  readonly parameters = ["tool_choice", "thinking", "output_config", "speed"];

  read(request: Fields): Prompt {
    const tools = pieceOf("tools", asList(request.get("tools")));
    const system = this.blocksOf(request.filled("system") ?? []).map((block) => pieceOf("system", [block]));
    const turns = asList(required(request, "messages")).map((message) => this.turn(asFields(message)));
    return new Prompt(request, tools, system, turns);
  }

  private turn(message: Fields): Piece {
    let kind = KINDS.get(required(message, "role")) ?? "note";
    const content = message.get("content");
    // A system message may only set `output_config`.
    if (content === null) return { kind, source: message, canonical: message, blocks: [] };
    const { blocks, markers, nested } = pieceOf(kind, this.blocksOf(content));
    if (kind === "user" && blocks[0] && this.isResult(blocks[0])) kind = "results";
    const canonical = message.with("content", blocks);
    return { kind, source: message, canonical, blocks, field: "content", markers, nested };
  }

  protected assemble(request: Fields, { system, turns }: Parts): Fields {
    const withSystem = system ? request.with("system", system) : request;
    return turns ? withSystem.with("messages", turns) : withSystem;
  }

  protected toolName(tool: Fields): Value {
    return tool.filled("name") ?? tool.filled("mcp_server_name") ?? tool.get("type");
  }

  taggedTool(tool: Fields, tag: string): Fields | null {
    const isCustom = tool.get("type") === null || typeOf(tool) === "custom";
    // A deferred tool is no part of the prefix.
    return isCustom && !tool.filled("defer_loading") ? withTaggedDescription(tool, tag) : null;
  }

  *toolResults(prompt: Prompt): Iterable<ToolResult> {
    const toolsByCall = new Map<Value, Value>();
    for (const [turn, piece] of prompt.turns.entries()) {
      for (const [index, block] of piece.blocks.entries()) {
        // The tools that Anthropic or an MCP server runs have blocks of their own types, with the same fields.
        if (block.has("tool_use_id")) {
          const tool = toolsByCall.get(block.get("tool_use_id")) ?? null;
          yield { position: at(prompt.firstTurn + turn, index), tool };
        } else if (typeOf(block).endsWith("tool_use")) {
          toolsByCall.set(block.get("id"), block.get("name"));
        }
      }
    }
  }

  canMark(piece: Piece, block: Fields): boolean {
    if (piece.kind === "tools") return !block.filled("defer_loading") && typeOf(block) !== "mcp_toolset";
    if (piece.kind === "note") return false;
    return typeOf(block) === "text" ? hasText(block) : MARKABLE.has(typeOf(block));
  }

  override canMarkAt(prompt: Prompt, position: Position): boolean {
    if (!super.canMarkAt(prompt, position)) return false;
    const block = prompt.block(position);
    return !isProgrammatic(this.isResult(block) ? callOf(block, prompt, position.piece) : block);
  }

  override isResult(block: Fields): boolean {
    return typeOf(block) === "tool_result";
  }

  override continuesStoredPrompt(request: Fields): boolean {
    return request.filled("thread") !== null;
  }
}

/** A list of blocks without their markers, and where those were. */
function pieceOf(kind: Kind, source: readonly Value[]): Piece {
  if (!hasMarker(source)) {
    const blocks = source.map(asFields);
    return { kind, source, canonical: blocks, blocks };
  }
  const markers = new Map<number, Value>();
  const nested = new Map<number, NestedMarkers>();
  const blocks = source.map(asFields).map((given, index) => {
    if (given.get(MARKER) !== null) markers.set(index, given.get(MARKER));
    const block = given.without(MARKER);
    const inner: Value[] = [];
    const unmarked = asFields(withoutMarkers(block, inner));
    if (inner.length > 0) nested.set(index, { block, markers: inner });
    return unmarked;
  });
  return { kind, source, canonical: blocks, blocks, markers, nested };
}

function hasMarker(node: Value): boolean {
  if (isList(node)) return node.some(hasMarker);
  if (!(node instanceof Fields)) return false;
  for (const [name, value] of node.entries) {
    if (name === MARKER || (CONTAINERS.has(name) && hasMarker(value))) return true;
  }
  return false;
}

/** A copy of `node` with no marker at any depth. The markers that it had are appended to `found`. */
function withoutMarkers(node: Value, found: Value[]): Value {
  if (isList(node)) return node.map((item) => withoutMarkers(item, found));
  if (!(node instanceof Fields)) return node;
  if (node.get(MARKER) !== null) found.push(node.get(MARKER));
  return node.without(MARKER).map((value, name) => (CONTAINERS.has(name) ? withoutMarkers(value, found) : value));
}

/** The `tool_use` that a result in this piece answers. It is empty if the request does not have it. */
function callOf(result: Fields, prompt: Prompt, number: number): Fields {
  const isAnswered = (block: Fields) => typeOf(block) === "tool_use" && block.get("id") === result.get("tool_use_id");
  for (let earlier = number - 1; earlier >= prompt.firstTurn; earlier -= 1) {
    const call = prompt.piece(earlier).blocks.find(isAnswered);
    if (call) return call;
  }
  return new Fields();
}

/** Whether the model's code made the call. Anthropic answers 400 to a marker on it, or on its result. */
function isProgrammatic(call: Fields): boolean {
  return typeOf(objectIn(call, "caller")).startsWith("code_execution");
}
