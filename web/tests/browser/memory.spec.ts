import { expect, test } from "./fixtures";

const ENTRIES = 20_000;

test("a long transcript is read and drawn only around what is on screen", async ({ page, stage }) => {
  await stage.start();
  const id = await stage.run(stage.repo("app"), "Talk", [{ key: "talk", run: "true", workspace: "none" }]);
  await stage.settled(id);
  // A command's output is gathered into few entries, so the many of a long agent's turn are served from here.
  let served = 0;
  await page.route("**/transcript?*", (route) => {
    const query = new URL(route.request().url()).searchParams;
    const [after, limit] = [Number(query.get("after")), Number(query.get("limit") ?? ENTRIES)];
    const numbers = Array.from({ length: Math.min(limit, ENTRIES - after) }, (_, at) => after + at + 1);
    served += numbers.length;
    const entries = numbers.map((n) => ({ n, at: 0, type: "output", text: `line ${n}\n`, stderr: false }));
    return route.fulfill({ json: { entries, total: ENTRIES } });
  });
  await stage.open(page, `/goals/${id}?subtask=talk`);

  const log = page.getByRole("log");
  const rows = log.locator("[data-index]");
  await expect(log.getByText(`line ${ENTRIES}`, { exact: true })).toBeVisible();
  expect(await rows.count()).toBeLessThan(200);
  await log.evaluate((element) => element.scrollTo(0, 0));
  await expect(log.getByText("line 1", { exact: true })).toBeVisible();
  expect(await rows.count()).toBeLessThan(200);
  expect(served).toBeLessThan(1000);
});
