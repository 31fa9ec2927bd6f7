// Opens a goal's page in Chromium, once, and prints a line of JSON for each state of its tree that the page shows:
//   {"goal":"running","subtasks":{"flag":{"status":"running","attempts":1}}}
// It ends when the page shows the goal as finished.
import { chromium } from "@playwright/test";
import { launchOptions } from "./chromium.mjs";

const DEADLINE_MS = 600_000;

const [link, goal] = process.argv.slice(2);
if (!link || !goal) {
  console.error("usage: node watch-tree.mjs LOGIN_LINK GOAL_ID");
  process.exit(2);
}

function watch() {
  let last;
  new MutationObserver(() => {
    const status = document.querySelector("[data-goal-status]")?.dataset.goalStatus;
    const rows = [...document.querySelectorAll("[data-subtask]")].map(({ dataset }) => [
      dataset.subtask,
      { status: dataset.status, attempts: Number(dataset.attempts) },
    ]);
    const line = JSON.stringify({ goal: status, subtasks: Object.fromEntries(rows) });
    if (!status || line === last) return;
    last = line;
    window.report(line).then(() => {
      window.finished ||= ["completed", "partial", "failed", "cancelled"].includes(status);
    });
  }).observe(document, { subtree: true, childList: true, attributes: true });
}

const browser = await chromium.launch(launchOptions());
try {
  const page = await browser.newPage({ viewport: { width: 1280, height: 1000 }, reducedMotion: "reduce" });
  page.on("pageerror", (error) => console.error(error));
  await page.exposeFunction("report", (line) => console.log(line));
  await page.addInitScript(watch);
  const address = new URL(link);
  address.pathname = `/goals/${goal}`;
  await page.goto(address.href, { timeout: DEADLINE_MS });
  await page.waitForFunction(() => window.finished, null, { timeout: DEADLINE_MS, polling: 100 });
} finally {
  await browser.close();
}
