const SLOT_BITS = 21;
const SLOTS = 2 ** SLOT_BITS;

/** Rules out most places in a request, far faster than a map of the hashes could. */
export class HashFilter {
  /** How many hashes fall in each slot. */
  private readonly counts = new Uint32Array(SLOTS);
  /** A bit for each slot that has any. Unlike the counts, these fit in the processor's cache. */
  private readonly taken = new Uint8Array(SLOTS / 8);

  mayHave(hash: number): boolean {
    const slot = slotOf(hash);
    return (this.taken[byteOf(slot)]! & bitOf(slot)) !== 0;
  }

  /** `change` is 1 to add the hash, and -1 to take it out. */
  count(hash: number, change: number): void {
    const slot = slotOf(hash);
    this.counts[slot]! += change;
    if (this.counts[slot] === 0) this.taken[byteOf(slot)]! &= ~bitOf(slot);
    else this.taken[byteOf(slot)]! |= bitOf(slot);
  }
}

function slotOf(hash: number): number {
  return hash >>> (32 - SLOT_BITS);
}

function byteOf(slot: number): number {
  return slot >>> 3;
}

function bitOf(slot: number): number {
  return 1 << (slot & 7);
}
