/** What a label may be. holacache stores no other text, so these checks keep prompts and secrets out. */

import { sha256 } from "../sha256.js";

// The most characters in a name, such as an agent's; in an id, such as a session's; and in a model id.
export const NAME_LENGTH = 64;
export const ID_LENGTH = 128;
export const MODEL_LENGTH = 256;
// Local servers that copy Chat Completions number their replies from a small range, which would merge different calls.
export const SHORTEST_UNIQUE_ID = 16;

// Unicode's letters, marks and numbers. Hindi and Thai cannot be spelled without marks.
const WORDS = /[\p{L}\p{M}\p{N}_.:-]+/gu;
const MODEL_PUNCTUATION = "/@[]";
// More than this is a sentence, and may be a prompt.
const MOST_WORDS = 5;
const LONE_SURROGATES = /\p{Surrogate}/gu;

const CREDENTIALS = [
  /sk-[\w-]{17}/, // OpenAI, Anthropic, OpenRouter, DeepSeek
  /[sr]k_(?:live|test)_\w{12}/, // Stripe
  /(?:AKIA|ASIA)[A-Z0-9]{16}/, // AWS access key
  /ABSK\w{32}|bedrock-api-key-\w{16}/, // Bedrock
  /AIza[\w-]{30}|ya29\.[\w-]{20}/, // Google
  /gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{20}|glpat-[\w-]{20}/,
  /xox[abeprs]-[\w-]{15}/, // Slack
  /(?:hf|gsk|npm|hck)_[A-Za-z0-9]{28}/, // Hugging Face, Groq, npm, holacache
  /(?:xai|pplx)-[A-Za-z0-9]{32}/,
  /eyJ[\w-]{8,}\.[\w-]{8,}\./, // JSON Web Token
];
const CREDENTIAL = new RegExp(`(?<![A-Za-z0-9])(?:${anyOf(CREDENTIALS)})`);

const LOCATIONS = [
  /^\/|\/\/|:\/|(?:^|\/)\./, // a root, scheme, drive, or dotted folder
  /^(?:www\.|file:|mailto:|data:|[a-z]:[^/]*\/|(?:home|users|usr|tmp|var|etc|mnt|opt|src)\/)/,
  /^[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}(?::\d+)?\/(?:v\d+|api)(?:\/|$)/,
  /^(?:localhost|\d+(?:\.\d+){3}|[\w.-]+\.(?:com|net|org|io|local|internal))(?::\d+)?\//,
  /@[\w-]+\.[a-z]{2}/, // an email address
  /\/.*\.(?:txt|md|pdf|csv|jsonl?|ya?ml|toml|env|pem|key|log|html?|py|[jt]s|docx?|xlsx?|bin|gguf|safetensors)$/,
];
// A host may be spelled in any script, but JavaScript's `\w` and `\d` know only ASCII.
const LOCATION = new RegExp(anyOf(LOCATIONS).replaceAll("\\w", "\\p{L}\\p{N}_").replaceAll("\\d", "\\p{Nd}"), "iu");

/** Whether the server takes the text. `morePunctuation` is what it may hold besides a plain label's characters. */
export function isLabel(text: string, limit = NAME_LENGTH, morePunctuation = ""): boolean {
  if (text === "" || isLongerThan(text, limit)) return false;
  const others = [...text.replace(WORDS, "")];
  return others.every((character) => morePunctuation.includes(character)) && !CREDENTIAL.test(text);
}

/** The text or, where the server would refuse it, its SHA-256. */
export function asLabel(text: string, limit?: number): string;
export function asLabel(text: string | null | undefined, limit?: number): string | null;
export function asLabel(text: string | null | undefined, limit = NAME_LENGTH): string | null {
  if (text === null || text === undefined) return null;
  const isTaken = limit === MODEL_LENGTH ? isModelId(text) : isLabel(text, limit);
  if (isTaken) return text;
  // UTF-8 has no bytes for half a pair, so it is written as an escape, as the Python client does.
  const encodable = text.replace(LONE_SURROGATES, (half) => `\\u${half.charCodeAt(0).toString(16)}`);
  return sha256(encodable);
}

/** Like `asLabel`, but a name for people stays readable: "My Agent" becomes My-Agent. */
export function nameAsLabel(name: string): string {
  if (isLongerThan(name, NAME_LENGTH) || isLocation(name)) return asLabel(name);
  const words = name.match(WORDS);
  return asLabel(words && words.length <= MOST_WORDS ? words.join("-") : name);
}

function isModelId(text: string): boolean {
  return isLabel(text, MODEL_LENGTH, MODEL_PUNCTUATION) && !isLocation(text);
}

/** Whether it is a URL, a file path or an email address. */
function isLocation(text: string): boolean {
  // The server's patterns take Turkish's two other forms of i for that letter.
  return LOCATION.test(text.replace(/[İı]/g, "i"));
}

/** In code points, as the server counts. `length` counts some of them twice. */
function isLongerThan(text: string, limit: number): boolean {
  return text.length > limit && [...text].length > limit;
}

function anyOf(patterns: RegExp[]): string {
  return patterns.map((pattern) => pattern.source).join("|");
}
