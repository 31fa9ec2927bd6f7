import AxeBuilder from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { Stage } from "../../scripts/stage.mjs";

export { expect };

/** Every test also fails on a script error, a breach of the content security policy, or a request to another origin. */
export const test = base.extend<{ stage: Stage }>({
  stage: async ({ page }, use, info) => {
    const stage = new Stage();
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).origin !== stage.url && faults.push(request.url()));
    await use(stage);
    if (info.status !== info.expectedStatus) console.error(stage.log);
    await stage.stop();
    expect(faults).toEqual([]);
  },
});

export const button = (page: Page, name: string | RegExp) => page.getByRole("button", { name, exact: true });
export const link = (page: Page, name: string | RegExp) => page.getByRole("link", { name, exact: true });
export const tab = (page: Page, name: string) => page.getByRole("tab", { name, exact: true });
export const row = (page: Page, key: string) => page.locator(`[data-subtask="${key}"]`);

export const expectGoal = (page: Page, status: string) =>
  expect(page.locator("[data-goal-status]")).toHaveAttribute("data-goal-status", status);

export const expectSubtask = (page: Page, key: string, status: string) =>
  expect(row(page, key)).toHaveAttribute("data-status", status);

/** Presses the open dialog's main button, and waits until the server has agreed. */
export async function confirm(page: Page) {
  await page.getByRole("dialog").locator("[type=submit]").click();
  await expect(page.getByRole("dialog")).toBeHidden();
}

export async function choose(page: Page, menu: "Goal actions" | "Subtask actions", item: string) {
  await button(page, menu).click();
  await page.getByRole("menuitem", { name: item, exact: true }).click();
}

/** Switches the theme, and waits until the colours have stopped fading: axe would judge them halfway. */
async function showTheme(page: Page, colorScheme: "light" | "dark") {
  await page.emulateMedia({ colorScheme });
  await page.evaluate(async () => {
    await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    const fading = () => document.getAnimations().filter((animation) => animation instanceof CSSTransition);
    while (fading().length > 0) await Promise.allSettled(fading().map((transition) => transition.finished));
  });
}

/** Runs axe on the page as it is, and its colour rule again in the dark theme. */
export async function expectAccessible(page: Page) {
  await expect(page.getByRole("status", { name: "Loading" })).toHaveCount(0);
  await showTheme(page, "light");
  const light = await new AxeBuilder({ page }).setLegacyMode().analyze();
  await showTheme(page, "dark");
  const dark = await new AxeBuilder({ page }).setLegacyMode().withRules("color-contrast").analyze();
  await showTheme(page, "light");
  const serious = [...light.violations, ...dark.violations]
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  expect.soft(serious, page.url()).toEqual([]);
}

/** A subtask that runs a command in a scratch folder. */
export const command = (key: string, run: string, more = {}) => ({ key, run, workspace: "none", ...more });
