/** How to fix each bypass reason. Of several reasons, a call has the one that comes first here. */

import type { BypassReason } from "./events.js";

export const BYPASS_FIXES: Record<BypassReason, string> = {
  policy_unavailable: "Check the agent's HOLACACHE_URL and HOLACACHE_KEY, and that the server is running.",
  off: "Set the mode to automatic for this agent, seat and model.",
  disabled: "If that is not meant, set the mode to automatic.",
  capability: "Add a capability or an alias for it, or name its provider in fetch().",
  retention: "Grant a consent that covers the retention.",
  ttl: "Use a TTL that the model lists, in the agent's own markers too.",
  ambient: "If it calls often enough to read what it writes, clear its ambient flag.",
  reuse: "Raise expected_reuses, or use a shorter TTL.",
  partition: "Name the session, principal or run in scope() or fetch(), or widen sharing.",
  sensitivity: "Move tainted and restricted data after the stable part of the prompt.",
  breakpoints: "Correct the breakpoints, or set the mode to automatic.",
  size: "Move stable content to the front of the prompt. A short prompt needs no fix.",
};
