/** OpenAI's Chat Completions. */

import { asFields, asList, isOneOf, type Fields, type Value } from "../../wire/values.js";
import { at } from "../positions.js";
import type { Piece, Prompt, ToolResult } from "../prompt.js";
import { hasText, objectIn, required, typeOf, withTaggedDescription } from "./base.js";
import { KINDS_BY_ROLE, OpenAI } from "./openai.js";
import { HALF_HOUR } from "./ttls.js";

export class Chat extends OpenAI {
  protected readonly conversationField = "messages";
  protected readonly tagRole = "system";
  protected readonly markerStyles = ["openai", "openrouter"];
  readonly parameters = [
    ...["tool_choice", "parallel_tool_calls", "response_format"],
    ...["reasoning_effort", "reasoning", "verbosity", "service_tier"],
  ];

  protected turn(item: Fields): Piece {
    const role = required(item, "role");
    const kind = KINDS_BY_ROLE.get(role) ?? "reply";
    const hasParts = item.filled("content") !== null && role !== "function";
    return hasParts ? this.message(kind, item, "content") : this.bareTurn(kind, item);
  }

  protected toolName(tool: Fields): Value {
    return objectIn(tool, typeOf(tool)).filled("name") ?? required(tool, "type");
  }

  taggedTool(tool: Fields, tag: string): Fields | null {
    if (!isOneOf(required(tool, "type"), ["function", "custom"])) return null;
    const type = typeOf(tool);
    return tool.with(type, withTaggedDescription(asFields(tool.get(type)), tag));
  }

  *toolResults(prompt: Prompt): Iterable<ToolResult> {
    const toolsByCall = new Map<Value, Value>();
    for (const [turn, piece] of prompt.turns.entries()) {
      const message = asFields(piece.source);
      for (const call of asList(message.get("tool_calls")).map(asFields)) {
        const definition = objectIn(call, call.filled("function") ? "function" : "custom");
        toolsByCall.set(call.get("id"), definition.get("name"));
      }
      const position = at(prompt.firstTurn + turn);
      const role = message.get("role");
      if (role === "tool") yield { position, tool: toolsByCall.get(message.get("tool_call_id")) ?? null };
      else if (role === "function") yield { position, tool: message.get("name") };
    }
  }

  canMark(piece: Piece, block: Fields): boolean {
    if (typeOf(block) === "text") return hasText(block);
    if (this.style !== "openai" || piece.kind === "tools") return false;
    return ["image_url", "input_audio", "file"].includes(typeOf(block));
  }

  override ttlProblem(ttlSeconds: number | null): string | null {
    if (this.style !== "openai" || ttlSeconds === null || ttlSeconds === HALF_HOUR) return null;
    return `Chat Completions takes only a TTL of ${HALF_HOUR} seconds. Use the Responses API for a longer one.`;
  }
}
