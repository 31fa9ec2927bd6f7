import { describe, expect, test } from "vitest";
import type { Entry, Event, Goal, Subtask, Task } from "../../src/api/schema";
import { applyEvents, NO_USAGE, replay } from "../../src/model/events";
import { formatCost } from "../../src/model/format";
import { commandLine, replaceSubtask } from "../../src/model/plan";
import { everyDay, total } from "../../src/model/stats";
import { Transcript } from "../../src/model/transcript";
import { criticalPath, toTree } from "../../src/model/tree";
import { judgesOf, verdictsOn } from "../../src/model/verdicts";

const subtask = (key: string, depends_on: string[] = [], more = {}) =>
  ({ key, title: key, kind: "execute", status: "pending", depends_on, ...more }) as Subtask;
const verifier = (key: string, depends_on: string[]) => subtask(key, depends_on, { kind: "verify" });

describe("events", () => {
  const goal = { id: "g", seq: 5, subtasks: [subtask("a")], needs: [], discussion: [] } as unknown as Goal;
  const moved = (seq: number, status: string, id = "g") =>
    ({ seq, goal: id, type: "subtask", key: "a", state: { status } }) as Event;

  test("what a snapshot already holds, and other goals, change nothing", () => {
    expect(applyEvents(goal, [moved(5, "running"), moved(6, "failed", "other")])).toBe(goal);
  });

  test("a message that comes twice is shown once", () => {
    const said = { seq: 6, goal: "g", type: "message", message: { text: "Hi", at: 1 } } as Event;
    expect(applyEvents(applyEvents(goal, [said]), [said]).discussion).toHaveLength(1);
  });

  test("a need opens, changes and closes", () => {
    const need = (seq: number, more: object) => ({ seq, goal: "g", type: "need", need: { id: "n", ...more } }) as Event;
    const overdue = applyEvents(goal, [need(6, {}), need(7, { overdue: true })]);
    expect(overdue.needs).toEqual([{ id: "n", overdue: true }]);
    expect(applyEvents(overdue, [need(8, { closed_at: 1 })]).needs).toEqual([]);
  });

  test("a replay forgets what came later", () => {
    const now = [subtask("a", [], { status: "completed" }), subtask("b", [], { status: "completed", verdict: "pass" })];
    expect(replay(now, [moved(1, "running")])).toMatchObject([
      { status: "running" },
      { status: "pending", verdict: null },
    ]);
  });
});

describe("the plan", () => {
  test("the tree puts each subtask after all of its dependencies", () => {
    const plan = [
      subtask("join", ["b", "c"]),
      subtask("a"),
      subtask("c"),
      subtask("b", ["a"]),
      subtask("last", ["join"]),
    ];
    expect(toTree(plan).map((row) => `${row.depth}${row.subtask.key}`)).toEqual(["0a", "1b", "0c", "0join", "1last"]);
  });

  test("the longest chain that a plan may have fits", () => {
    const chain = Array.from({ length: 20_000 }, (_, n) => subtask(`${n}`, n ? [`${n - 1}`] : []));
    expect(toTree(chain).at(-1)?.depth).toBe(19_999);
  });

  test("the critical path follows the dependency that ended last", () => {
    const ran = (key: string, after: string[], finished_at: number) =>
      subtask(key, after, { started_at: 1, finished_at });
    const plan = [
      ran("quick", [], 2),
      ran("slow", [], 8),
      ran("join", ["quick", "slow"], 9),
      subtask("later", ["join"]),
    ];
    expect([...criticalPath(plan)]).toEqual(["join", "slow"]);
  });

  test("a list is shown with the quotes that keep its words apart", () => {
    expect(commandLine(["grep", "--color=never", "it's here", "$a"])).toBe(`grep --color=never 'it'\\''s here' '$a'`);
  });

  test("dependents follow a new key, and inherit from a removed subtask", () => {
    const middle = { key: "b", depends_on: ["a"] };
    const specs = [{ key: "a" }, middle, { key: "c", depends_on: ["a", "b"] }];
    expect(replaceSubtask(specs, middle, { key: "x" }).at(-1)?.depends_on).toEqual(["a", "x"]);
    expect(replaceSubtask(specs, middle)).toEqual([{ key: "a" }, { key: "c", depends_on: ["a"] }]);
  });
});

describe("verdicts", () => {
  const [a, b] = [subtask("a"), subtask("b", ["a"])];
  const plan = [a, b, verifier("v", ["b"]), verifier("second", ["v"]), subtask("c", ["v"]), verifier("w", ["c"])];

  test("judging does not cross a verifier into other work", () => {
    expect(judgesOf(a, plan)).toEqual(["v", "second"]);
  });

  test("each attempt gets the verdicts on its own output", () => {
    const task = (created_at: number, checks: object[] = []) =>
      ({ status: "done", created_at, finished_at: created_at + 1, checks }) as Task;
    const reject = (work: string) => ({ outcome: "reject", findings: [{ work }] });
    const attempts = [task(0), task(10)];
    const verifications = [task(1, [reject("a")]), task(11, [reject("b")]), task(20, [{ outcome: "pass" }])];
    const outcomes = attempts.map((each) =>
      verdictsOn(each, attempts, verifications, a, plan).map(({ outcome }) => outcome),
    );
    expect(outcomes).toEqual([["reject"], ["pass"]]);
  });
});

describe("a transcript", () => {
  const entry = (n: number): Entry => ({ n, at: 0, type: "text", text: "x".repeat(1000) });
  /** A server whose pages are shorter than was asked for. */
  const open = () =>
    new Transcript(async (after, limit) => ({
      total: 100_000,
      entries: Array.from({ length: Math.min(limit, 30) }, (_, at) => entry(after + at + 1)),
    }));

  test("reads only around what is on screen", async () => {
    const transcript = open();
    transcript.look(50_000, 50_040);
    while (await transcript.fill());
    expect([49_000, 50_000, 50_040, 51_000].map((n) => transcript.get(n)?.n)).toEqual([
      undefined,
      50_000,
      50_040,
      undefined,
    ]);
  });

  test("drops old entries, but not those on screen", () => {
    const transcript = open();
    transcript.look(1, 40);
    for (let n = 1; n <= 20_000; n++) transcript.add(entry(n));
    expect([40, 5000, 20_000].map((n) => transcript.get(n)?.n)).toEqual([40, undefined, 20_000]);
  });
});

describe("cost", () => {
  const row = (name: string, cost_usd: number | null) => ({
    ...total([], name),
    usage: { ...NO_USAGE, input_tokens: 9, cost_usd },
  });

  test("an unknown cost is never zero, and makes a sum a lower bound", () => {
    expect(formatCost(NO_USAGE)).toBe("");
    expect(formatCost(total([row("a", null)]).usage)).toBe("cost unknown");
    expect(formatCost(total([row("a", null), row("b", 1.5)]).usage)).toBe("$1.50+");
  });

  test("idle days are charted", () => {
    const days = everyDay([row("2026-02-28", 1)], 3, Date.UTC(2026, 2, 1));
    expect(days.map(({ name, usage }) => [name, usage.cost_usd])).toEqual([
      ["2026-02-27", null],
      ["2026-02-28", 1],
      ["2026-03-01", null],
    ]);
  });
});
