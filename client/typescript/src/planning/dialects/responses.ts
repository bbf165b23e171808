/** OpenAI's Responses API. */

import { asFields, asSpelled, Fields, isOneOf, spell, type Value } from "../../wire/values.js";
import { at } from "../positions.js";
import { Prompt, type Edits, type Piece, type ToolResult } from "../prompt.js";
import { isItemReference } from "../sizes.js";
import { hasText, required, typeOf, withTaggedDescription } from "./base.js";
import { KINDS_BY_ROLE, OpenAI } from "./openai.js";
import { HALF_HOUR } from "./ttls.js";

export class Responses extends OpenAI {
  protected readonly conversationField = "input";
  protected readonly tagRole = "developer";
  protected readonly markerStyles = ["openai"];
  readonly parameters = ["tool_choice", "parallel_tool_calls", "text", "reasoning", "service_tier", "prompt"];

  protected override items(request: Fields): Fields[] {
    const content = request.get("input");
    return typeof content === "string" ? [Fields.of({ role: "user", content })] : super.items(request);
  }

  override read(request: Fields): Prompt {
    const prompt = super.read(request);
    const text = request.filled("instructions");
    if (text === null) return prompt;
    // The field is hashed, but it takes no marker and adds nothing to `input`.
    const instructions: Piece = { kind: "system", source: [], canonical: [this.textBlock(text)], blocks: [] };
    return new Prompt(request, prompt.tools, [instructions, ...prompt.system], prompt.turns);
  }

  protected turn(item: Fields): Piece {
    const type = typeOf(item);
    if (type === "function_call_output" || type === "custom_tool_call_output") {
      return this.message("results", item, "output");
    }
    const kind = KINDS_BY_ROLE.get(item.get("role"));
    if (kind && item.filled("content") !== null) return this.message(kind, item, "content");
    // An approval goes on with a tool loop as a result does, and a reference may be to a result.
    const isResult = type.endsWith("_output") || type.endsWith("_approval_response") || isItemReference(item);
    return this.bareTurn(isResult ? "results" : (kind ?? "reply"), item);
  }

  override write(prompt: Prompt, edits: Edits): Fields {
    const { request } = prompt;
    const { firstTag, secondTag } = edits;
    const instructions = request.filled("instructions");
    const untagged = { ...edits, firstTag: undefined, secondTag: undefined };
    if (request.filled("previous_response_id") !== null) {
      // The stored conversation has the tags of its first call, and new ones would pile up in it.
      return super.write(prompt, untagged);
    }
    if (request.filled("conversation") !== null && (firstTag || secondTag)) {
      // Its first call looks like any other, so every call is tagged, in the one field that it does not store.
      return super.write(prompt, untagged).with("instructions", asLines(firstTag, instructions, secondTag));
    }
    if (instructions !== null && firstTag && !this.takesMarkers) {
      // With no breakpoints an entry can end anywhere, so the tag has to come before the instructions.
      return super.write(prompt, { ...untagged, secondTag }).with("instructions", asLines(firstTag, instructions));
    }
    return super.write(prompt, edits);
  }

  protected toolName(tool: Fields): Value {
    return tool.filled("name") ?? tool.filled("server_label") ?? required(tool, "type");
  }

  taggedTool(tool: Fields, tag: string): Fields | null {
    const hasDescription = isOneOf(required(tool, "type"), ["function", "custom"]);
    return hasDescription && !tool.filled("defer_loading") ? withTaggedDescription(tool, tag) : null;
  }

  *toolResults(prompt: Prompt): Iterable<ToolResult> {
    const toolsByCall = new Map<Value, Value>();
    for (const [turn, piece] of prompt.turns.entries()) {
      const item = asFields(piece.source);
      const type = typeOf(item);
      const position = at(prompt.firstTurn + turn);
      if (type.endsWith("_call_output")) {
        yield { position, tool: toolsByCall.get(item.get("call_id")) ?? null };
      } else if (type.endsWith("_call")) {
        // A built-in tool goes by its type, such as `shell` for a `shell_call`.
        const tool = item.filled("name") ?? type.slice(0, -"_call".length);
        // With no id for a result to name, OpenAI ran it, and the call holds its own result.
        if (item.has("call_id")) toolsByCall.set(item.get("call_id"), tool);
        else yield { position, tool };
      }
    }
  }

  canMark(_piece: Piece, block: Fields): boolean {
    if (typeOf(block) === "input_text") return hasText(block);
    return ["input_image", "input_file", "input_audio", "input_video_reference"].includes(typeOf(block));
  }

  override continuesStoredPrompt(request: Fields): boolean {
    return request.filled("previous_response_id") !== null || request.filled("conversation") !== null;
  }

  override namesTemplate(request: Fields): boolean {
    return request.filled("prompt") !== null;
  }

  protected override textBlock(text: Value): Fields {
    return Fields.of({ type: "input_text", text });
  }
}

/** `/responses/compact`, which takes a conversation of the Responses API and the same cache fields. */
export class Compact extends Responses {
  override ttlToAsk(ttlSeconds: number | null): number | null {
    // A bypass would drop the tags, and so miss what the conversation has cached. A short TTL reads a long entry.
    return this.takesMarkers ? HALF_HOUR : ttlSeconds;
  }
}

function asLines(...texts: (Value | undefined)[]): Value {
  return texts.flatMap((text) => (text ? asSpelled(text) : [])).join(spell("\n"));
}
