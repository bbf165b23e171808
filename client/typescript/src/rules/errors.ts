/** Bad input, described without repeating it: a value may be a prompt or a credential. */

export class FieldError extends Error {
  override name = "FieldError";

  constructor(
    readonly field: string,
    readonly detail: string,
  ) {
    super(field ? `${field}: ${detail}` : detail);
  }
}

export function joinPath(parent: string, name: string): string {
  return parent ? `${parent}.${name}` : name;
}
