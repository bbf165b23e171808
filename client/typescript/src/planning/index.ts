/** From the text of a request to the text to send, and what may be said of it. */

export { RequestBody } from "./body.js";
export type { Api } from "./dialects/index.js";
export { Hasher } from "./hasher.js";
export { NO_HINTS, type Hints } from "./hints.js";
export { keyParts, type KeyParts, type Scope } from "./keys.js";
export { planRequest, type PlannedRequest } from "./planner.js";
export type { Position } from "./positions.js";
export { exceedsConsent, uncached, unplanned } from "./safeguards.js";
