import crypto from "node:crypto";

/** In hex. */
export function sha256(data: Buffer | string): string {
  // `hash` is the faster, and came with Node 20.12.
  return crypto.hash?.("sha256", data) ?? crypto.createHash("sha256").update(data).digest("hex");
}
