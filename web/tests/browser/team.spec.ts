import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { button, choose, command, confirm, expect, expectAccessible, expectGoal, link, row, test } from "./fixtures";

test("a plan is sent back, its work rerun, and a pull request opened", async ({ page, stage }) => {
  const plan = (title: string) => ({
    json: {
      subtasks: [
        { key: "note", title, spec: "Write a note." },
        { key: "check", kind: "verify", depends_on: ["note"], spec: "Read the note." },
      ],
    },
  });
  await stage.start([
    { wants: "subtasks", when: ["Keep it short"], steps: [plan("A short note")] },
    { wants: "subtasks", steps: [plan("A long note")] },
    { wants: "result", steps: [{ shell: "date +%N > note.txt" }, { json: { result: "Written." } }] },
    { wants: "verdict", steps: [{ json: { verdict: "pass", reason: "Fine.", findings: [] } }] },
    { steps: [{ text: "A note was written." }] },
  ]);
  const [repo, origin] = [stage.repo("app"), stage.repo("origin")];
  stage.git(repo, "remote", "add", "origin", origin);
  chmodSync(stage.write("bin/gh", '#!/bin/sh\necho "$@" > "$HOME/gh"; echo https://forge.test/a/b/pull/7\n'), 0o755);
  const { id } = await stage.api("POST", "/goals", { repo, goal: "Greet" });
  await stage.open(page, `/goals/${id}`, "operator");

  await button(page, "Send back").click();
  await page.getByLabel("Comment").fill("Keep it short");
  await confirm(page);
  await expect(row(page, "note")).toContainText("A short note");
  await button(page, "Approve").click();
  await expectGoal(page, "completed");
  const first = stage.git(repo, "show", "muster/greet:note.txt");

  await row(page, "note").click();
  await choose(page, "Subtask actions", "Rerun from here");
  await confirm(page);
  await expect(row(page, "note")).toContainText("Attempt 2");
  await expectGoal(page, "completed");

  await link(page, "Review changes").click();
  await button(page, "Open a pull request").click();
  await page.getByLabel("As a draft").check();
  await confirm(page);
  await expect(page.getByRole("status").getByRole("link")).toHaveAttribute("href", "https://forge.test/a/b/pull/7");
  expect(readFileSync(join(stage.env.HOME, "gh"), "utf8")).toContain("--draft");
  expect(stage.git(origin, "show", "muster/greet:note.txt")).not.toBe(first);
});

test("only an admin drains a daemon, and can undo it", async ({ page, stage }) => {
  await stage.start();
  await stage.open(page, "/daemons", "operator");
  await expect(page.getByText("Connected")).toBeVisible();
  await expect(button(page, "Drain")).toHaveCount(0);

  await stage.open(page, "/daemons");
  await button(page, "Drain").click();
  await confirm(page);
  await expect(page.getByText("Draining")).toBeVisible();
  const id = await stage.run(stage.repo("app"), "Wait", [command("work", "true")]);
  await button(page, "Resume").click();
  await expect(button(page, "Drain")).toBeVisible();
  await page.goto(`${stage.url}/goals/${id}`);
  await expectGoal(page, "completed");
});

test("a viewer is offered nothing that changes anything", async ({ page, stage }) => {
  await stage.start();
  const repo = stage.repo("app");
  const done = await stage.run(repo, "Done", [{ key: "work", run: "echo hi > a.txt" }]);
  const waiting = await stage.run(repo, "Waiting", [command("work", "true")], { auto_approve: false });
  await stage.api("POST", "/claims", { repo, paths: ["docs/"] });
  await stage.settled(done);
  const expectOnlyReading = async (shown: string) => {
    await expect(page.getByRole("main")).toContainText(shown);
    const changes = /actions|Accept|Approve|Send|Request|Comment|Persist|pull request|Add|Release|Edit|New goal/;
    await expect(button(page, changes).or(link(page, changes))).toHaveCount(0);
  };

  // The link's own parameters outlast the log-in.
  await stage.open(page, `/goals/${done}?subtask=work&tab=diff`, "viewer");
  await expect(page).toHaveURL(`${stage.url}/goals/${done}?subtask=work&tab=diff`);
  await expectOnlyReading("a.txt");
  for (const [path, shown] of [
    [`/goals/${done}/review`, "a.txt"],
    [`/goals/${waiting}/plan`, "Approval"],
    ["/", "Approval"],
    ["/projects", "docs/"],
    ["/new", "view-only"],
  ] as const) {
    await page.goto(stage.url + path);
    await expectOnlyReading(shown);
  }
  await expectAccessible(page);
});
