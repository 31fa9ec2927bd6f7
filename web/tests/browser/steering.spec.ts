import { PNG } from "../../scripts/sample.mjs";
import {
  button,
  choose,
  command,
  confirm,
  expect,
  expectAccessible,
  expectGoal,
  expectSubtask,
  link,
  row,
  tab,
  test,
} from "./fixtures";

test("a person steers subtasks, and confirms before work is thrown away", async ({ page, stage }) => {
  await stage.start();
  const id = await stage.run(stage.repo("app"), "Steer", [
    command("flaky", 'printf "\\033[31mred\\033[0m\\n"; test "$MUSTER_ATTEMPT" -gt 1'),
    command("broken", "false"),
    command("next", "true", { depends_on: ["flaky", "broken"] }),
  ]);
  await stage.open(page, `/goals/${id}`);
  await expectGoal(page, "failed");
  await expect(row(page, "next")).toContainText("waits for flaky, broken");

  await page.keyboard.press("j");
  await expect(page.getByRole("log").getByText("red", { exact: true })).toHaveCSS("color", "rgb(184, 35, 47)");
  await page.keyboard.press("Control+k");
  await page.getByRole("combobox").fill("retry");
  await expectAccessible(page);
  await page.getByRole("option", { name: "Retry", exact: true }).click();
  await expectSubtask(page, "flaky", "completed");

  await row(page, "broken").click();
  await choose(page, "Subtask actions", "Skip");
  await expect(page.getByRole("dialog")).toContainText("left out");
  await page.keyboard.press("Escape");
  await expectSubtask(page, "broken", "failed");
  await choose(page, "Subtask actions", "Skip");
  await confirm(page);
  await expectGoal(page, "completed");

  await choose(page, "Goal actions", "Add a subtask");
  await page.getByLabel("Key").fill("next");
  await page.getByLabel("Command to run").fill("sleep 600");
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("next");
  await page.getByLabel("Key").fill("slow");
  await confirm(page);
  await expectSubtask(page, "slow", "running");
  await choose(page, "Goal actions", "Cancel the goal");
  await confirm(page);
  await expectGoal(page, "cancelled");
});

test("a person redirects an agent, overrules a verifier and settles the branch", async ({ page, stage }) => {
  const writes = (text: string) => [
    { write: { path: "note.txt", content: text } },
    { json: { result: `Wrote ${text}` } },
  ];
  await stage.start([
    // An invalid decision leaves each failure to the person.
    { wants: "action", steps: [{ json: {} }] },
    { wants: "result", when: ["Add a full stop"], steps: writes("bonjour.") },
    { wants: "result", when: ["In French"], steps: writes("bonjour") },
    { wants: "result", steps: [{ hold: "never" }, { text: "Too late." }] },
    { wants: "verdict", steps: [{ json: { verdict: "pass", reason: "Fine.", findings: [] } }] },
    { steps: [{ text: "A note was written." }] },
  ]);
  const repo = stage.repo("app");
  const origin = stage.repo("origin");
  stage.git(repo, "remote", "add", "origin", origin);
  const look = `echo ${PNG} | base64 -d > "$MUSTER_EVIDENCE_DIR/page.png"; echo Too short; exit 1`;
  const id = await stage.run(repo, "Greet", [
    { key: "note", spec: "Write a note.", paths: ["docs/"], max_attempts: 1 },
    { key: "look", kind: "verify", depends_on: ["note"], run: look },
  ]);
  await stage.open(page, `/goals/${id}?subtask=note`);
  const steer = async (menu: "Goal actions" | "Subtask actions", item: string, fill?: () => Promise<unknown>) => {
    await choose(page, menu, item);
    await fill?.();
    await confirm(page);
  };
  await expectSubtask(page, "note", "running");

  await choose(page, "Goal actions", "Pause");
  await expectGoal(page, "paused");
  await choose(page, "Goal actions", "Resume");
  await expectGoal(page, "running");

  await steer("Subtask actions", "Take over");
  await expect(page.getByRole("article", { name: "Takeover" })).toBeVisible();
  await steer("Subtask actions", "Hand back");
  await expectSubtask(page, "note", "running");

  await steer("Subtask actions", "Reassign", () => page.getByLabel("Role").selectOption("doc-refresher"));
  await expect(row(page, "note")).toContainText("doc-refresher");
  await steer("Subtask actions", "Reassign", () => page.getByLabel("Role").selectOption(""));
  await expect(row(page, "note")).toContainText("coder");
  await steer("Subtask actions", "Edit the objective", () =>
    page.getByLabel("Objective", { exact: true }).fill("Say hello."),
  );
  await steer("Subtask actions", "Send a message", () => page.getByLabel("Message", { exact: true }).fill("In French"));

  await expect(page.getByRole("article", { name: "Decision" })).toBeVisible();
  await tab(page, "Contract").click();
  await expect(page.getByRole("tabpanel").last()).toContainText(/Say hello\..*In French/s);
  await tab(page, "Verdict").click();
  await button(page, "Waive").click();
  await confirm(page);

  await expectSubtask(page, "look", "failed");
  await row(page, "look").click();
  await expect(page.getByRole("article", { name: "Decision" })).toBeVisible();
  await tab(page, "Verdict").click();
  await expect(page.getByAltText("page.png")).toHaveJSProperty("naturalWidth", 1);
  await steer("Subtask actions", "Overrule the verdict", () => page.getByLabel("Reason").fill("Short is good"));
  await expectGoal(page, "completed");
  await expect(page.locator("[data-goal-status]")).toContainText("Overruled");

  await page.keyboard.press("Escape");
  await steer("Goal actions", "Follow up", async () => {
    await page.getByLabel("Request").fill("Add a full stop");
    await page.getByLabel("A small change").check();
  });
  await expectSubtask(page, "verify-follow-up", "completed");
  await expectGoal(page, "completed");

  const done = (errand: string) =>
    page.getByRole("status").filter({ hasText: errand }).getByRole("img", { name: "Done" });
  await steer("Goal actions", "Persist", () => page.getByLabel("records alone").check());
  await expect(done("Persist")).toBeVisible();
  await steer("Goal actions", "Push the branch");
  await expect(done("Push")).toBeVisible();
  expect(stage.git(origin, "show", "muster/greet:note.txt")).toBe("bonjour.");
  expect(stage.git(origin, "ls-tree", "-r", "--name-only", "muster/greet")).toContain("progress.md");

  await steer("Goal actions", "Discard");
  await expect(page.locator("[data-goal-status]")).toContainText("Discarded");
  await expect(link(page, "Home")).toBeVisible();
});
