/** The other names that a model id implies, so that the catalog needs one row for all of its spellings. */

/** A part of a model id that does not change which model it is. With no providers named, it applies to all. */
type Decoration = [pattern: RegExp, ...providers: string[]];

// Removed in order, each from the result of the one before. `[\p{L}\p{N}_]` is Python's `\w`, and `\p{Nd}` its `\d`.
const DECORATIONS: Decoration[] = [
  // A context size, as in [1m].
  [/\[[\p{L}\p{N}_]+\]$/u],
  // A gateway's prefix, a resource's path or an ARN.
  [/^(anthropic|openai|azure|azure_ai|deepseek)\//, "anthropic", "openai", "azure", "deepseek"],
  [/^(.*\/)?(models|gemini|google|vertex_ai|anthropic)\//, "google", "vertex"],
  [/^(arn:.*:(foundation-model|inference-profile)\/|bedrock\/(converse\/|invoke\/)?)/, "bedrock"],
  // A region.
  [/^(global|us|us-gov|eu|apac|au|ca|in|jp)\./, "bedrock"],
  // OpenRouter's prefix and variants.
  [/^openrouter\/(?=.*\/)/, "openrouter"],
  [/:(beta|thinking|nitro|floor|online|exacto)$/, "openrouter"],
  // A version or a date.
  [/-v\p{Nd}+(:[\p{L}\p{N}_]+)*$/u, "bedrock"],
  [/(-v\p{Nd}+)?@(\p{Nd}{8}|default|latest)$|-(\p{Nd}{8}|\p{Nd}{4}-\p{Nd}{2}-\p{Nd}{2}|latest)$/u],
  [/-(00\p{Nd}|preview(-\p{Nd}{2}-\p{Nd}+)?)$/u, "google", "vertex", "openrouter"],
];
// The major version has one digit, since Azure spells GPT-3.5 as gpt-35. A host or a fine-tune puts a prefix first.
const GPT_VERSION = /(?:^|[/.:])gpt-(\d)(?:\.(\d+))?(?![\p{L}\p{N}_.])/u;
// The first to take `prompt_cache_options`.
const FIRST_WITH_BREAKPOINTS = { major: 5, minor: 6 };

/** The version of a GPT model that takes breakpoints, such as "6.2" for `gpt-6.2-astra-law`. Else null. */
export function gptFamily(model: string): string | null {
  const match = GPT_VERSION.exec(model.toLowerCase());
  if (!match) return null;
  const major = Number(match[1]);
  const minor = Number(match[2] ?? 0);
  const first = FIRST_WITH_BREAKPOINTS;
  const isOlder = major < first.major || (major === first.major && minor < first.minor);
  return isOlder ? null : `${major}.${minor}`;
}

/** `model` itself, then ever plainer forms: without context size, path, region, version and date. */
export function spellings(provider: string, model: string): string[] {
  let plainest = model.toLowerCase();
  const names = new Set([model, plainest]);
  for (const [pattern, ...providers] of DECORATIONS) {
    if (providers.length === 0 || providers.includes(provider)) {
      plainest = plainest.replace(pattern, "");
      names.add(plainest);
    }
  }
  return [...names].filter(Boolean);
}
