/** The order of the keys in a tool's definition. docs/requests.md states the rule, and its reasons. */

import { bySpelledCodePoint, Fields, isList, type Value } from "../wire/values.js";
import type { NestedMarkers, Prompt } from "./prompt.js";

type Sorters = ReadonlyMap<string, (node: Value) => Value>;

// These come first, as people usually write them.
const USUAL_ORDER = [
  ...["type", "name", "enum", "items", "description"],
  ...["input_schema", "parameters", "properties", "required", "additionalProperties"],
];
// The fields in which one API or another wraps a tool's own fields.
const WRAPPERS = [
  ...["function", "custom", "tools", "toolSpec", "inputSchema"],
  ...["functionDeclarations", "function_declarations"],
];
const SCHEMA_FIELDS = [
  ...["input_schema", "output_schema", "parameters", "json", "response"],
  ...["parametersJsonSchema", "parameters_json_schema", "responseJsonSchema", "response_json_schema"],
];
// The keywords whose value is a schema or a list of them.
const SUBSCHEMAS = [
  ...["allOf", "anyOf", "any_of", "oneOf", "not", "if", "then", "else", "contentSchema"],
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"],
  ...["additionalProperties", "unevaluatedProperties", "propertyNames"],
];
// The keywords whose value maps the user's names to schemas.
const NAMED_SCHEMAS = [
  ...["properties", "patternProperties", "dependentSchemas", "dependencies"],
  ...["$defs", "defs", "definitions"],
];

const IN_A_TOOL: Sorters = new Map([
  ...WRAPPERS.map((name) => [name, tool] as const),
  ...SCHEMA_FIELDS.map((name) => [name, schema] as const),
]);
const IN_A_SCHEMA: Sorters = new Map([
  ...SUBSCHEMAS.map((name) => [name, schema] as const),
  ...NAMED_SCHEMAS.map((name) => [name, namedSchemas] as const),
]);

/** The prompt with the keys of its tools in the order in which they are sent. */
export function withSortedKeys(prompt: Prompt): Prompt {
  const blocks = prompt.tools.blocks.map((block) => sortedObject(block, IN_A_TOOL));
  const nested = new Map<number, NestedMarkers>();
  for (const [index, marked] of prompt.tools.nested ?? []) {
    nested.set(index, { ...marked, block: sortedObject(marked.block, IN_A_TOOL) });
  }
  return prompt.withTools({ ...prompt.tools, canonical: blocks, blocks, nested });
}

function tool(node: Value): Value {
  return sorted(node, IN_A_TOOL);
}

function schema(node: Value): Value {
  return sorted(node, IN_A_SCHEMA);
}

function namedSchemas(node: Value): Value {
  return node instanceof Fields ? node.map(schema) : node;
}

function sorted(node: Value, sorters: Sorters): Value {
  if (isList(node)) return node.map((item) => sorted(item, sorters));
  return node instanceof Fields ? sortedObject(node, sorters) : node;
}

/** A copy with sorted keys. Only the fields in `sorters` are entered. */
function sortedObject(node: Fields, sorters: Sorters): Fields {
  const names = [...node.entries.keys()].sort(
    (one, other) => rank(one) - rank(other) || bySpelledCodePoint(one, other),
  );
  const entries = new Map<string, Value>();
  for (const name of names) {
    const value = node.get(name);
    entries.set(name, sorters.get(name)?.(value) ?? value);
  }
  return new Fields(entries);
}

function rank(name: string): number {
  const index = USUAL_ORDER.indexOf(name);
  return index < 0 ? USUAL_ORDER.length : index;
}
