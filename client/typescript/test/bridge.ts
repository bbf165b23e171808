/**
 * Lets the Python tests call this client: see tests/client/typescript/bridge.py.
 *
 * The argument names a module. Each line that comes in names one of its functions and gives the arguments.
 * Each line that goes out has the result, or the message of what was thrown.
 */

import { createInterface } from "node:readline";

type Functions = Record<string, (...values: unknown[]) => unknown>;

const functions = (await import(`./${process.argv[2]}.js`)) as Functions;

async function answer(line: string): Promise<object> {
  const { name, values } = JSON.parse(line) as { name: string; values: unknown[] };
  const called = functions[name];
  if (!called) throw new Error(`the module exports no ${name}`);
  try {
    return { result: (await called(...values)) ?? null };
  } catch (error) {
    return { error: String(error) };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  process.stdout.write(`${JSON.stringify(await answer(line))}\n`);
}
