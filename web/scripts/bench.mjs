// Measures the dashboard in Chromium against the real binary, and fails if a figure misses its limit.
// usage: npm run bench -- [SECONDS_OF_STREAMING]
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "@playwright/test";
import { launchOptions } from "./chromium.mjs";
import { Stage, until } from "./stage.mjs";

const ENTRIES = 100_000;
const SUBTASKS = 2000;
const OPENINGS = 5;
const seconds = Number(process.argv[2] ?? 600);

const stage = new Stage();
const browser = await chromium.launch(launchOptions());

function report(name, value, unit, limit) {
  console.log(`${name.padEnd(64)} ${value.toFixed(1).padStart(7)} ${unit}  (limit ${limit})`);
  if (value >= limit) process.exitCode = 1;
}

const quantile = (values, share) => values.toSorted((a, b) => a - b)[Math.floor(share * (values.length - 1))];

/** Opens `path` with an empty cache. The time is from the start of navigation until `selector` has been painted. */
async function open(path, selector) {
  const page = await browser.newPage({ viewport: { width: 1360, height: 860 } });
  const scripts = [];
  page.on("requestfinished", (request) => request.resourceType() === "script" && scripts.push(request.sizes()));
  await page.addInitScript((wanted) => {
    window.painted = new Promise((resolve) => {
      const look = () =>
        requestAnimationFrame(document.querySelector(wanted) ? () => resolve(performance.now()) : look);
      look();
    });
  }, selector);
  await stage.open(page, path);
  const ms = await page.evaluate(() => window.painted);
  await page.waitForLoadState("networkidle");
  const bytes = (await Promise.all(scripts)).reduce((sum, sizes) => sum + sizes.responseBodySize, 0);
  return { page, ms, bytes };
}

/** The gaps between frames while a list scrolls by `step` pixels in each. */
async function scroll(list, step) {
  const gaps = [];
  let last = await new Promise(requestAnimationFrame);
  while (gaps.length < 300) {
    list.scrollTop += step;
    const now = await new Promise(requestAnimationFrame);
    gaps.push(now - last);
    last = now;
  }
  return gaps;
}

async function measure(name, path, selector, scroller, step) {
  const times = [];
  for (let round = 1; round <= OPENINGS; round++) {
    const { page, ms } = await open(path, selector);
    times.push(ms);
    if (round === OPENINGS) {
      report(`${name}: opening, median of ${OPENINGS}`, quantile(times, 0.5), "ms", 1000);
      const gaps = await page.locator(scroller).evaluate(scroll, step);
      report(`${name}: frame while scrolling, p95`, quantile(gaps, 0.95), "ms", 34);
    }
    await page.close();
  }
}

/** A subtask that prints a coloured line every `pause` ms until it is cancelled. Each read of it becomes an entry. */
const printer = (pause) => {
  const program = `for (let n = 1; ; n++) {
    fs.writeSync(1, "\\x1b[32mok\\x1b[0m " + n + " the quick brown fox jumps over the lazy dog\\n");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${pause});
  }`;
  return [{ key: "print", workspace: "none", timeout: `${seconds + 600}s`, run: ["node", "-e", program] }];
};

try {
  await stage.start();
  const repo = stage.repo("bench");

  const long = await stage.run(repo, "A long transcript", printer(0.1));
  const task = await until("the task", async () => (await stage.api("GET", `/goals/${long}/subtasks/print`)).task);
  const length = async () => (await stage.api("GET", `/tasks/${task}/transcript?limit=1`)).total;
  for (let tenth = 1; tenth <= 10; tenth++)
    await until("output", async () => (await length()) >= (ENTRIES * tenth) / 10);
  await stage.api("POST", `/goals/${long}/actions`, { action: "cancel" });
  await until("the task's end", async () => (await stage.api("GET", `/tasks/${task}`)).status === "cancelled");
  const total = await length();
  await measure(
    `${total} entries`,
    `/goals/${long}?subtask=print`,
    `[data-index="${total - 3}"] .log`,
    "[role=log]",
    -100,
  );

  const plan = Array.from({ length: SUBTASKS }, (_, n) => ({
    key: `step-${n}`,
    run: "true",
    depends_on: n % 10 ? [`step-${n - 1}`] : [],
  }));
  const wide = await stage.run(repo, "A wide plan", plan, { auto_approve: false });
  await measure(`${SUBTASKS} subtasks`, `/goals/${wide}`, "[data-subtask]", 'div:has(> [aria-label="Subtasks"])', 100);

  for (const [name, path, selector] of [
    ["home", "/", "[data-goal]"],
    ["a goal", `/goals/${wide}`, "[data-subtask]"],
  ]) {
    const { page, bytes } = await open(path, selector);
    report(`Compressed script, ${name}`, bytes / 1000, "KB", 250);
    await page.close();
  }

  const stream = await stage.run(repo, "A stream", printer(5));
  const { page } = await open(`/goals/${stream}?subtask=print`, "[role=log] .log");
  const devtools = await page.context().newCDPSession(page);
  let peak = 0;
  for (const end = Date.now() + seconds * 1000; Date.now() < end; await sleep(1000)) {
    peak = Math.max(peak, (await devtools.send("Runtime.getHeapUsage")).usedSize);
  }
  const shown = Number(await page.locator("[data-index]").last().getAttribute("data-index"));
  report(`Heap at its peak, over ${seconds} s and ${shown} streamed entries`, peak / 1e6, "MB", 200);
} finally {
  await browser.close();
  await stage.stop();
}
