/**
 * HMAC-SHA256 under a workspace's hashing key.
 *
 * A request needs one for each turn. `createHmac` makes a native object each time, and making and collecting those
 * takes longer than the hashing. So the two hashes of RFC 2104 are spelled out here.
 */

import { sha256 } from "../sha256.js";
import { ByteBuilder } from "../wire/bytes.js";
import { canonicalJson } from "../wire/canonical.js";
import { fromPlain } from "../wire/reading.js";

const BLOCK_BYTES = 64;
const HASH_BYTES = 32;
const INNER_PAD = 0x36;
const OUTER_PAD = 0x5c;

export class Hasher {
  private readonly innerKey: Buffer;
  /** The outer key, and room for the inner hash after it. */
  private readonly outerMessage = Buffer.alloc(BLOCK_BYTES + HASH_BYTES);
  private readonly message = new ByteBuilder();

  constructor(hashingKey: string) {
    const key = Buffer.from(hashingKey);
    const block = Buffer.alloc(BLOCK_BYTES);
    block.set(key.length > BLOCK_BYTES ? Buffer.from(sha256(key), "hex") : key);
    this.innerKey = Buffer.from(block.map((byte) => byte ^ INNER_PAD));
    this.outerMessage.set(block.map((byte) => byte ^ OUTER_PAD));
  }

  /** Of the value's canonical JSON, in hex. */
  digest(value: unknown): string {
    return this.digestOf(canonicalJson(fromPlain(value)));
  }

  /** Of these very bytes, in hex. */
  digestOf(data: Buffer): string {
    return this.chained("", data);
  }

  /** Of the previous segment's HMAC, which is empty if there is none, and this segment's canonical JSON. In hex. */
  chained(previous: string, segment: Buffer): string {
    const { message } = this;
    message.addBytes(this.innerKey);
    message.addHex(previous);
    message.addBytes(segment);
    this.outerMessage.write(sha256(message.take(), "binary"), BLOCK_BYTES, "binary");
    return sha256(this.outerMessage);
  }
}
