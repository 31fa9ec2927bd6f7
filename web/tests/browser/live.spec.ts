import { until } from "../../scripts/stage.mjs";
import { button, command, expect, expectGoal, expectSubtask, link, row, test } from "./fixtures";

const numbers = (from: number, to: number) => Array.from({ length: to - from + 1 }, (_, at) => `line ${from + at}`);

test("after a dropped connection nothing is missed or doubled", async ({ page, stage }) => {
  await stage.start([
    {
      wants: "result",
      steps: [
        ...numbers(1, 6).flatMap((text, at) => [
          ...(at === 3 ? [{ hold: "cut" }] : []),
          { together: [{ text }, { shell: "true" }] },
        ]),
        { hold: "end" },
        { json: { result: "Counted." } },
      ],
    },
    { steps: [{ text: "Done." }] },
  ]);
  let cut = false;
  const sockets: { close: () => Promise<void> }[] = [];
  await page.routeWebSocket(/./, (socket) => (cut ? socket.close() : sockets.push(socket, socket.connectToServer())));
  const id = await stage.run(stage.repo("app"), "Count", [{ key: "count", spec: "Count to six.", output: "text" }]);
  await stage.open(page, `/goals/${id.slice(0, 6)}?subtask=count`);
  const lines = page.getByRole("log").getByText(/^line \d$/);
  await expect(lines).toHaveText(numbers(1, 3));

  cut = true;
  await Promise.all(sockets.map((socket) => socket.close()));
  await expect(page.getByText("Reconnecting")).toBeVisible();
  await stage.release("cut");
  await stage.api("POST", `/goals/${id}/actions`, { action: "pause" });
  const [{ task }] = await stage.api("GET", `/goals/${id}/subtasks`);
  await until("the last line", async () =>
    JSON.stringify(await stage.api("GET", `/tasks/${task}/transcript`)).includes("line 6"),
  );
  cut = false;

  await expect(page.getByText("Reconnecting")).toBeHidden();
  await expect(lines).toHaveText(numbers(1, 6));
  await expectGoal(page, "paused");
  await stage.release("end");
  await expectSubtask(page, "count", "completed");
  await expect(lines).toHaveText(numbers(1, 6));
});

test("mail reaches the inbox, rings once, and stays text", async ({ page, stage }) => {
  await stage.start();
  await page.addInitScript(() => {
    localStorage.setItem("muster.notifications", "on");
    const rung: string[] = [];
    class Bell {
      static permission = "granted";
      onclick = null;
      constructor(title: string) {
        rung.push(title);
      }
    }
    Object.assign(window, { rung, Notification: Bell });
    document.hasFocus = () => false;
  });
  const scripts: Promise<number>[] = [];
  page.on("response", (response) => {
    if (response.url().endsWith(".js"))
      scripts.push(
        response
          .request()
          .sizes()
          .then((sizes) => sizes.responseBodySize),
      );
  });
  await stage.open(page);
  await expect(page.getByText("No agent runtime was found")).toBeVisible();

  const body = `**Ready** <b>bold</b> ![chart](${stage.url}/picture.png) [run](javascript:alert(1))`;
  await stage.api("POST", "/notices", { id: "m1", kind: "mail", from: "worker", title: "The build is done", body });
  const mail = page.getByRole("article", { name: "The build is done" });
  await mail.locator("summary").click();
  await expect(mail.locator("strong")).toHaveText("Ready");
  await expect(mail).toContainText("<b>bold</b>");
  await expect(mail.locator("b, img, a[href^=javascript]")).toHaveCount(0);
  await expect.poll(() => page.evaluate("rung")).toEqual(["The build is done"]);
  await stage.run(stage.repo("app"), "Ring", [command("a", "true")]);
  await expect.poll(() => page.evaluate("rung")).toEqual(["The build is done", "Completed"]);
  await button(page, "Dismiss").click();
  await expect(mail).toBeHidden();
  expect((await Promise.all(scripts)).reduce((sum, bytes) => sum + bytes)).toBeLessThan(250_000);
});

test("on a phone: the way to log in, search, Chinese and the dark theme", async ({ page, stage }) => {
  await stage.start();
  const repo = stage.repo("app");
  for (const goal of ["Paint the shed", "修复登录"])
    await stage.settled(await stage.run(repo, goal, [command("a", "true")]));
  await page.setViewportSize({ width: 375, height: 720 });
  await page.goto(stage.url);
  await expect(page.getByText("muster open")).toBeVisible();

  await stage.open(page);
  const goals = page.locator("[data-goal]");
  await expect(goals).toHaveCount(2);
  await page.keyboard.press("/");
  await page.keyboard.type("登录");
  await expect(goals).toHaveText([/修复登录/]);

  await link(page, "Settings").click();
  await page.getByLabel("Theme").selectOption("dark");
  await page.getByLabel("Language").selectOption("zh-CN");
  await link(page, "首页").click();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await goals.first().click();
  await expect(page.locator("[data-goal-status]")).toContainText("已完成");
  await page.getByRole("tab", { name: "计划" }).click();
  await row(page, "a").click();
  await expect(page.getByRole("tab", { name: "结论" })).toBeInViewport({ ratio: 1 });
});
