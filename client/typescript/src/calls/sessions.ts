/** What the client remembers between calls, in bounded memory. It holds nothing of any prompt. */

import type { Hints, Scope } from "../planning/index.js";
import { Recent } from "../recent.js";
import type { Snapshot } from "./invalidation.js";

// Choices. Far more sessions are known to be sensitive than have a snapshot, since forgetting that matters more.
const MOST_SNAPSHOTS = 2000;
const MOST_SENSITIVE_SESSIONS = 50_000;
const MOST_REPLY_IDS = 200;

/** Names a chain of calls. It omits the workspace, so that a change of that shows. */
export function chainOf(seat: string | null, { session, principal }: Scope): string {
  return JSON.stringify([seat, session, session ? null : principal]);
}

export class Sessions {
  readonly #snapshots = new Recent<Snapshot>(MOST_SNAPSHOTS);
  readonly #sensitive = new Recent<true>(MOST_SENSITIVE_SESSIONS);
  readonly #replyIds = new Recent<true>(MOST_REPLY_IDS);

  previous(chain: string): Snapshot | undefined {
    return this.#snapshots.get(chain);
  }

  hints(chain: string): Hints {
    return { written: this.previous(chain)?.written ?? null, sensitive: this.#sensitive.get(chain) ?? false };
  }

  /** Of calls that overlap, the one that began last counts. */
  remember(chain: string, snapshot: Snapshot): void {
    if (snapshot.time >= (this.previous(chain)?.time ?? 0)) this.#snapshots.set(chain, snapshot);
  }

  /** Before the call is sent, since the provider may store even a call that does not end well. */
  noteSensitive(chain: string): void {
    this.#sensitive.set(chain, true);
  }

  /** Whether a recent call had this id too, as behind some gateways. The id is remembered. */
  hasSeen(replyId: string): boolean {
    const isRepeat = this.#replyIds.get(replyId) ?? false;
    this.#replyIds.set(replyId, true);
    return isRepeat;
  }
}
