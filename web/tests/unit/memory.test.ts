import { expect, test } from "vitest";
import type { Entry } from "../../src/api/schema";
import { Transcript } from "../../src/model/transcript";

const COUNT = 5000;
const text = "x".repeat(10_000);
const entry = (n: number): Entry => ({ n, at: 0, type: "output", text, stderr: false });

const kept = (transcript: Transcript) =>
  Array.from({ length: COUNT }, (_, at) => transcript.get(at + 1)).filter(Boolean).length * text.length;

const open = () =>
  new Transcript(async (after, limit) => ({
    total: COUNT,
    entries: Array.from({ length: limit }, (_, at) => entry(after + at + 1)),
  }));

test("of a 50 MB log that is followed live, the page keeps 8 MB at most", () => {
  const transcript = open();
  for (let n = 1; n <= COUNT; n++) {
    transcript.add(entry(n));
    if (n % 100 === 0) expect(kept(transcript)).toBeLessThanOrEqual(8_000_000);
  }
  expect(transcript.get(COUNT)?.n).toBe(COUNT);
});

test("of a 50 MB log that is scrolled from end to end, the page keeps 8 MB at most", async () => {
  const transcript = open();
  for (let first = 1; first < COUNT; first += 40) {
    transcript.look(first, first + 39);
    while (await transcript.fill());
    expect(transcript.get(first + 39)?.n).toBe(first + 39);
    expect(kept(transcript)).toBeLessThanOrEqual(8_000_000);
  }
});
