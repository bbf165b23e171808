import { fromPlain, readJson } from "../wire/reading.js";
import { Fields, spell } from "../wire/values.js";
import { jsonAsGiven } from "../wire/writing.js";

/** A request's JSON, read once. Do not keep it after the call: it holds the prompt. */
export class RequestBody {
  constructor(
    readonly fields: Fields,
    readonly text = jsonAsGiven(fields),
  ) {}

  /** Throws a SyntaxError unless the text is a JSON object. */
  static read(text: string): RequestBody {
    const fields = readJson(text);
    if (!(fields instanceof Fields)) throw new SyntaxError("The request is not a JSON object.");
    return new RequestBody(fields, text);
  }

  /** A top-level field as `JSON.parse` gives it, such as `model` or `stream`. */
  field(name: string): unknown {
    const value = this.fields.entries.get(spell(name));
    return value === undefined ? undefined : JSON.parse(jsonAsGiven(value));
  }

  /** A copy with these top-level fields set, or removed where the value is undefined. */
  withFields(changes: Record<string, unknown>): RequestBody {
    let fields = this.fields;
    for (const [name, value] of Object.entries(changes)) {
      fields = value === undefined ? fields.without(spell(name)) : fields.with(spell(name), fromPlain(value));
    }
    return this.edited(fields);
  }

  /** The body with these fields. It is this very one if they are its own. */
  edited(fields: Fields): RequestBody {
    return fields === this.fields ? this : new RequestBody(fields);
  }
}
