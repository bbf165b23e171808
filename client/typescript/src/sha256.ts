import crypto from "node:crypto";

export function sha256(data: Buffer | string, encoding: "hex" | "binary" = "hex"): string {
  // `hash` is the faster, and came with Node 20.12.
  return crypto.hash?.("sha256", data, encoding) ?? crypto.createHash("sha256").update(data).digest(encoding);
}
