import { readFileSync } from "node:fs";
import { join } from "node:path";
import { COMMENT, FILES, GOAL, PNG, SCRIPT } from "../../scripts/sample.mjs";
import { button, confirm, expect, expectAccessible, expectGoal, expectSubtask, link, row, tab, test } from "./fixtures";

test("a goal goes from a first visit to an accepted branch", async ({ page, stage }) => {
  await stage.start(SCRIPT);
  const repo = stage.repo("shortlink", FILES);
  const panel = page.getByRole("tabpanel").last();

  await test.step("add a project and state a goal, with a pasted image", async () => {
    await stage.open(page);
    await page.getByLabel("Path of a git repository").fill(join(stage.root, "home"));
    await button(page, "Add").click();
    await expect(page.getByRole("alert")).toContainText(/repository/);
    await page.getByLabel("Path of a git repository").fill(repo);
    await button(page, "Add").click();
    await expect(page.getByRole("listitem").filter({ hasText: "backend" })).toBeVisible();
    await expect(page.getByRole("listitem").filter({ hasText: "builtin" })).toContainText("Available");

    const goal = page.getByRole("textbox", { name: "Goal" });
    await goal.fill(GOAL);
    await goal.evaluate((field, png) => {
      const clipboardData = new DataTransfer();
      const bytes = Uint8Array.from(atob(png), (character) => character.charCodeAt(0));
      clipboardData.items.add(new File([bytes], "sketch.png", { type: "image/png" }));
      field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }, PNG);
    await expect(page.getByAltText("sketch.png")).toHaveJSProperty("naturalWidth", 1);
    await page.getByLabel("How to start").selectOption("discuss");
    await expectAccessible(page);
    await button(page, "Start").click();
  });

  await test.step("discuss it", async () => {
    await expect(page.getByText("Should links expire by default?")).toBeVisible();
    await expect(page.getByAltText("sketch.png")).toBeVisible();
    await page.getByRole("textbox", { name: "Message" }).fill("No. Links should live for ever unless asked.");
    await page.keyboard.press("Control+Enter");
    await expect(page.locator("strong", { hasText: "no lifetime" })).toHaveCount(1);
    await button(page, "Start planning").click();
    await confirm(page);
  });

  await test.step("edit the plan and approve it", async () => {
    await expectGoal(page, "awaiting_approval");
    await expectAccessible(page);
    await link(page, "Edit the plan").click();
    await button(page, "Edit Keep an expiry with each link").click();
    await page.getByLabel("Acceptance criteria").fill("The clock can be passed in.");
    await expectAccessible(page);
    await confirm(page);
    await button(page, "Save the plan").click();
    await expect(page.getByText("version 2")).toBeVisible();
    await button(page, "Approve").click();
  });

  await test.step("answer a question from the home page", async () => {
    await expectSubtask(page, "route", "waiting");
    await expect(row(page, "route")).toContainText("waits for an answer");
    await link(page, /^Home/).click();
    await expect(page.getByRole("article", { name: "Question" })).toContainText("Which status");
    await expectAccessible(page);
    await button(page, /^410 Gone/).click();
    await expect(page.getByRole("article")).toHaveCount(0);
    await page.getByRole("main").getByRole("link", { name: GOAL }).click();
  });

  await test.step("watch a rejection and its rework", async () => {
    await expect(row(page, "store")).toContainText("Attempt 2");
    await row(page, "store").click();
    await expect(page.getByRole("log")).toContainText("I will run the tests again");
    await page.getByRole("log").locator("summary", { hasText: "expiresAt: now + ttl" }).first().click();
    await expect(page.getByRole("log")).toContainText("expired: now > link.expiresAt");
    await expectAccessible(page);
    await tab(page, "Contract").click();
    await expect(panel).toContainText("The clock can be passed in.");
    await expect(panel).toContainText("keeps a link alive");

    await link(page, /Attempt 1$/).click();
    await tab(page, "Diff").click();
    await expect(panel).toContainText("now > link.expiresAt");
    await tab(page, "Verdict").click();
    await expect(panel).toContainText("src/store.js:9");
    await panel.locator("summary", { hasText: "node --test" }).click();
    await expect(panel).toContainText("a saved link redirects");
    await expectAccessible(page);

    await stage.release("rework");
    await page.keyboard.press("Escape");
    await expectGoal(page, "completed");
    await expect(page.getByText("Links can now be saved with a lifetime.")).toBeVisible();
  });

  await test.step("replay the run, and see it as a graph and a timeline", async () => {
    await button(page, "Replay").click();
    await expectSubtask(page, "store", "pending");
    await page.getByRole("slider").press("End");
    await expectSubtask(page, "store", "completed");
    await button(page, "End replay").click();
    await tab(page, "Graph").click();
    await expect(page.locator(".react-flow__edge")).toHaveCount(4);
    await expectAccessible(page);
    await tab(page, "Timeline").click();
    await expect(page.getByRole("link", { name: /Keep an expiry.*Critical path/ })).toBeVisible();
    await expect(page.getByRole("link", { name: /Answer visits/ })).not.toContainText("Critical path");
    await expectAccessible(page);
  });

  await test.step("send a line back with a comment", async () => {
    await link(page, "Review changes").click();
    await button(page, "Comment on line 6 of src/route.js").click();
    await page.getByRole("textbox", { name: "Comment" }).fill(COMMENT);
    await button(page, "Add the comment").click();
    await page.reload();
    await expect(page.getByText(COMMENT)).toBeVisible();
    await expectAccessible(page);
    await button(page, "Request changes").click();
    await confirm(page);
    await expect(row(page, "route")).toContainText("Attempt 2");
    await expectGoal(page, "completed");
  });

  await test.step("accept", async () => {
    await link(page, "Review changes").click();
    await expect(page.getByText("This link has expired.")).toBeVisible();
    await button(page, "Accept").click();
    await confirm(page);
    await expect(page.locator("[data-goal-status]")).toContainText("Accepted");
    expect(readFileSync(join(repo, "src/route.js"), "utf8")).toContain("This link has expired.");
    expect(stage.git(repo, "show", "main:src/store.js")).toContain("now >= link.expiresAt");
  });

  await test.step("look at the other pages", async () => {
    const pages = {
      Projects: "Keeps the README true.",
      Daemons: "Slots in use",
      Usage: "code-reviewer",
      Settings: "Keyboard",
    };
    for (const [name, text] of Object.entries(pages)) {
      await link(page, name).click();
      await expect(page.getByRole("main")).toContainText(text);
      await expectAccessible(page);
    }
  });
});
