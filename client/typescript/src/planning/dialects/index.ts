/** How each API spells a prompt and its markers. */

import { Messages } from "./anthropic.js";
import { Chat } from "./chat.js";
import { Compact, Responses } from "./responses.js";

export const DIALECTS = {
  anthropic: Messages,
  "openai-chat": Chat,
  "openai-responses": Responses,
  "openai-compact": Compact,
};

export type Api = keyof typeof DIALECTS;
