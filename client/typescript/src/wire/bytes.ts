// The most bytes of UTF-8 for one unit of a string.
const MOST_BYTES_PER_UNIT = 3;
// Up to about this length, a loop copies text faster than a call into Node does.
const SHORT_TEXT = 24;
const LAST_ASCII = 0x7f;
const SMALLEST_ROOM = 256;

/** Collects bytes in memory that it uses again. A new buffer for each piece of a prompt takes several times as long. */
export class ByteBuilder {
  private room = Buffer.alloc(0);
  private length = 0;

  addBytes(bytes: Buffer): void {
    this.reserve(bytes.length);
    this.room.set(bytes, this.length);
    this.length += bytes.length;
  }

  addHex(digits: string): void {
    this.reserve(digits.length);
    this.length += this.room.write(digits, this.length, "hex");
  }

  /** As UTF-8. */
  addText(text: string): void {
    this.reserve(text.length * MOST_BYTES_PER_UNIT);
    if (text.length <= SHORT_TEXT && this.copyAscii(text)) this.length += text.length;
    else this.length += this.room.write(text, this.length);
  }

  /** What has been added since the last time. It is good until more is added. */
  take(): Buffer {
    const bytes = this.room.subarray(0, this.length);
    this.length = 0;
    return bytes;
  }

  /** False if the text is not all ASCII. */
  private copyAscii(text: string): boolean {
    for (let index = 0; index < text.length; index += 1) {
      const unit = text.charCodeAt(index);
      if (unit > LAST_ASCII) return false;
      this.room[this.length + index] = unit;
    }
    return true;
  }

  private reserve(count: number): void {
    const needed = this.length + count;
    if (needed <= this.room.length) return;
    const larger = Buffer.allocUnsafe(Math.max(needed, 2 * this.room.length, SMALLEST_ROOM));
    this.room.copy(larger, 0, 0, this.length);
    this.room = larger;
  }
}
