// Takes the sample goal through the real binary and the pinned agent CLIs, with a scripted model, and saves each page
// in both themes and at a phone's width.
// usage: npm run screenshots -- [FOLDER]
import { join } from "node:path";
import { chromium } from "@playwright/test";
import { launchOptions } from "./chromium.mjs";
import { FILES, GOAL, SCRIPT } from "./sample.mjs";
import { Stage, until } from "./stage.mjs";

const folder = process.argv[2] ?? "test-results/screenshots";
const LOOKS = {
  light: { width: 1360, height: 800, colorScheme: "light" },
  dark: { width: 1360, height: 800, colorScheme: "dark" },
  phone: { width: 390, height: 800, colorScheme: "light" },
};

const stage = new Stage();
const browser = await chromium.launch(launchOptions());
const page = await browser.newPage({ reducedMotion: "reduce", deviceScaleFactor: 1.5 });
page.on("pageerror", (error) => console.error(error));

async function shoot(name, path, prepare) {
  for (const [look, { colorScheme, ...size }] of Object.entries(LOOKS)) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize(size);
    if (look !== "dark") {
      await page.goto(stage.url + path, { waitUntil: "networkidle" });
      await prepare?.();
      await page.getByRole("status", { name: "Loading" }).first().waitFor({ state: "detached" });
    }
    await page.screenshot({ path: join(folder, `${name}-${look}.png`), animations: "disabled" });
  }
}

const press = (name) => page.getByRole("button", { name, exact: true }).click();

try {
  await stage.start(SCRIPT, ["claude", "codex"]);
  await shoot("login", "/");
  await stage.open(page);
  await shoot("first-visit", "/");

  const repo = stage.repo("shortlink", FILES);
  const command = (key, run) => [{ key, run, workspace: "none" }];
  await stage.settled(await stage.run(repo, "List the installed tools", command("tools", "git --version")));
  const failed = await stage.run(repo, "Run the release checks", command("release", "ls README.md CHANGELOG.md"));
  await shoot("new-goal", "/new", () => press("Options"));

  const { id } = await stage.api("POST", "/goals", { repo, goal: GOAL, options: { discuss: true } });
  const goal = `/goals/${id}`;
  const act = async (action) => {
    await stage.api("POST", `${goal}/actions`, action);
    return stage.settled(id);
  };
  await stage.settled(id);
  await act({ action: "say", text: "No. Links should live for ever unless asked." });
  await shoot("discussion", goal);
  const { plan_version } = await act({ action: "start_planning" });
  await shoot("approval", goal);
  await shoot("plan-editor", `${goal}/plan`);
  await shoot("plan-dialog", `${goal}/plan`, () => press("Edit Keep an expiry with each link"));

  const { needs } = await act({ action: "approve", plan_version });
  const body = "The nightly build passed on **main**.";
  await stage.api("POST", "/notices", { id: "m", kind: "mail", from: "worker", title: "Nightly build", body });
  await shoot("home", "/");
  await shoot("question", `${goal}?subtask=route`);
  await stage.api("POST", "/answers", { answers: [{ need: needs[0].id, choice: "1" }] });
  await until("the rework", async () => (await fetch(`${stage.modelUrl}/held/rework`)).json());
  await shoot("output", `${goal}?subtask=store`, () => page.getByRole("log").locator("summary").last().click());
  await shoot("graph", `${goal}?view=graph`);

  await stage.release("rework");
  await stage.settled(id);
  const [first] = await stage.api("GET", `${goal}/tasks?subtask=store`);
  await shoot("finished", goal);
  await shoot("verdict", `${goal}?subtask=store&task=${first.id}&tab=verdict`);
  await shoot("contract", `${goal}?subtask=store&tab=contract`);
  await shoot("timeline", `${goal}?view=timeline`);
  await shoot("activity", `${goal}?tab=activity`);
  await shoot("replay", `${goal}?view=tree`, () => press("Replay").then(() => page.getByRole("slider").click()));
  await shoot("review", `${goal}/review`, () => press("Comment on line 6 of src/route.js"));
  await shoot("failure", `/goals/${failed}?subtask=release`);
  await shoot("palette", goal, () => page.keyboard.press("Control+k"));
  for (const name of ["projects", "daemons", "usage", "settings"]) await shoot(name, `/${name}`);
  await page.getByLabel("Language").selectOption("zh-CN");
  await page.getByLabel("语言").waitFor();
  await shoot("chinese", goal);
  await stage.down();
  await page.getByRole("status").first().waitFor();
  await page.screenshot({ path: join(folder, "reconnecting-phone.png") });
} finally {
  await browser.close();
  await stage.stop();
}
