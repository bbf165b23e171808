/** Checks the options that plain JavaScript passes, which no compiler has seen. */

/** Every name of the options. The compiler keeps it complete. */
export type OptionNames<Options> = Record<keyof Options, true>;

/** A misspelled option would be ignored, and `restricted_tools` would then protect nothing. */
export function checkOptions(taker: string, options: unknown, known: Record<string, true>): void {
  const names = () => Object.keys(known).join(", ");
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`${taker} takes an object, with any of these options: ${names()}.`);
  }
  const unknown = Object.keys(options).find((name) => !Object.hasOwn(known, name));
  if (unknown !== undefined) throw new TypeError(`${taker} has no option "${unknown}". It takes: ${names()}.`);
}
