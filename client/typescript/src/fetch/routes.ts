/** Which requests are model calls, and to whom. */

import type { Api } from "../planning/index.js";

// By the end of the path, because a gateway's base URL may have a path of its own.
const API_BY_PATH: [string, Api][] = [
  ["/v1/messages", "anthropic"],
  ["/chat/completions", "openai-chat"],
  ["/responses", "openai-responses"],
  ["/responses/compact", "openai-compact"],
];
// These can ask a provider to cache too.
const UNCOVERED_PATHS: [RegExp, string][] = [
  [/\/v1\/messages\/batches$/, "Anthropic's message batches"],
  [/\/v1\/batches$/, "OpenAI's batches"],
  [/\/v1\/decisions$/, "OpenAI's decisions"],
  [/\/v1\/agents\/sessions$/, "OpenAI's agent sessions"],
  [/\/model\/.+\/(invoke|invoke-with-response-stream|converse|converse-stream)$/, "Bedrock's own APIs"],
  [/:(rawPredict|streamRawPredict|generateContent|streamGenerateContent)$/, "Vertex AI's and Gemini's own APIs"],
];
const PROVIDER_BY_HOST: [RegExp, string][] = [
  [/(^|\.)openrouter\.ai$/, "openrouter"],
  [/(^|\.)deepseek\.com$/, "deepseek"],
  [/(^|\.)azure\.com$/, "azure"],
  [/(^|\.)amazonaws\.com$|^bedrock.*\.api\.aws$/, "bedrock"],
  [/^generativelanguage\.googleapis\.com$/, "google"],
  // Vertex joins its region on with a hyphen.
  [/(^|[.-])aiplatform\.googleapis\.com$/, "vertex"],
  [/^api\.anthropic\.com$/, "anthropic"],
];
// Each of these vouches for the body's exact bytes.
const SIGNATURE_HEADERS = ["signature", "content-digest", "digest", "content-md5", "x-amz-content-sha256"];

/** For a POST. Null if it is no model call. */
export function apiOf(url: URL, headers: Headers): Api | null {
  // The Vercel AI SDK counts /v1 as part of the base URL, and a gateway's may end otherwise.
  if (url.pathname.endsWith("/messages") && headers.has("anthropic-version")) return "anthropic";
  return API_BY_PATH.find(([ending]) => url.pathname.endsWith(ending))?.[1] ?? null;
}

/** The name of an API that can cache and that holacache does not govern, if the URL is of one. */
export function uncoveredApiOf(url: URL): string | undefined {
  return UNCOVERED_PATHS.find(([pattern]) => pattern.test(url.pathname))?.[1];
}

/** The provider that the request seems to go to: by its host, or else the maker of the API. */
export function providerOf(url: URL, api: Api): string {
  const maker = api === "anthropic" ? "anthropic" : "openai";
  return PROVIDER_BY_HOST.find(([pattern]) => pattern.test(url.hostname))?.[1] ?? maker;
}

export function isSigned(url: URL, headers: Headers): boolean {
  if (/^(AWS4-|Signature )/i.test(headers.get("authorization") ?? "")) return true;
  return url.search.includes("X-Amz-Signature=") || SIGNATURE_HEADERS.some((name) => headers.has(name));
}
