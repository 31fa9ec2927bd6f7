import type { Entry, TranscriptPage } from "../api/schema";

const PAGE = 100;
/** Roughly the characters that are kept. Older entries are dropped, and read again if they are scrolled to. */
const BUDGET = 8_000_000;
const ENTRY_OVERHEAD = 200;

const weight = (entry: Entry) => ENTRY_OVERHEAD + ("text" in entry ? entry.text : JSON.stringify(entry)).length;

/** A window of bounded size onto a transcript of any length. */
export class Transcript {
  /** The number of the last entry; undefined until the first page is read. */
  total: number | undefined;
  private readonly entries = new Map<number, Entry>();
  private readonly read: (after: number, limit: number) => Promise<TranscriptPage>;
  private size = 0;
  private first = 1;
  private last = PAGE;

  constructor(read: (after: number, limit: number) => Promise<TranscriptPage>) {
    this.read = read;
  }

  get(n: number) {
    return this.entries.get(n);
  }

  add(entry: Entry) {
    this.total = Math.max(this.total ?? 0, entry.n);
    if (this.entries.has(entry.n)) return;
    this.entries.set(entry.n, entry);
    this.size += weight(entry);
    if (this.size > BUDGET) this.trim();
  }

  /** Says which entries are on screen. The pages around them are kept, and are what {@link fill} reads. */
  look(first: number, last: number) {
    this.first = Math.max(1, Math.floor(first / PAGE - 0.5) * PAGE + 1);
    this.last = Math.ceil(last / PAGE + 0.5) * PAGE;
  }

  /** Reads the first gap in the window, and says whether that brought anything. */
  async fill(): Promise<boolean> {
    const end = Math.min(this.last, this.total ?? this.last);
    let gap = this.first;
    while (gap <= end && this.entries.has(gap)) gap++;
    return gap <= end && (await this.load(gap - 1, end - gap + 1)) > 0;
  }

  /** Learns how long the transcript now is. */
  async catchUp() {
    await this.load(this.total ?? 0, PAGE);
  }

  private async load(after: number, limit: number) {
    const page = await this.read(after, limit);
    this.total = Math.max(this.total ?? 0, page.total);
    for (const entry of page.entries) this.add(entry);
    return page.entries.length;
  }

  private trim() {
    for (const [n, entry] of this.entries) {
      if (this.size <= BUDGET * 0.75) return;
      if (n >= this.first && n <= this.last) continue;
      this.entries.delete(n);
      this.size -= weight(entry);
    }
  }
}
