const SLOT_BITS = 21;
const SLOTS = 2 ** SLOT_BITS;

/** Rules out most places in a request, far faster than a map of the anchors could. */
export class AnchorFilter {
  /** How many anchors fall in each slot. */
  private readonly counts = new Uint32Array(SLOTS);
  /** A bit for each slot that has any. Unlike the counts, these fit in the processor's cache. */
  private readonly taken = new Uint8Array(SLOTS / 8);

  mayHave(anchor: number): boolean {
    const slot = slotOf(anchor);
    return (this.taken[byteOf(slot)]! & bitOf(slot)) !== 0;
  }

  /** `change` is 1 to add the anchor, and -1 to take it out. */
  count(anchor: number, change: number): void {
    const slot = slotOf(anchor);
    this.counts[slot]! += change;
    if (this.counts[slot] === 0) this.taken[byteOf(slot)]! &= ~bitOf(slot);
    else this.taken[byteOf(slot)]! |= bitOf(slot);
  }
}

function slotOf(anchor: number): number {
  return anchor >>> (32 - SLOT_BITS);
}

function byteOf(slot: number): number {
  return slot >>> 3;
}

function bitOf(slot: number): number {
  return 1 << (slot & 7);
}
