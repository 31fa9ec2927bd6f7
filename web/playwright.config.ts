import { defineConfig } from "@playwright/test";
import { launchOptions } from "./scripts/chromium.mjs";

export default defineConfig({
  testDir: "tests/browser",
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  // Deadlines are for a loaded machine; no test waits for one to pass.
  timeout: 240_000,
  expect: { timeout: 45_000 },
  use: {
    launchOptions: launchOptions(),
    actionTimeout: 45_000,
    viewport: { width: 1360, height: 860 },
    locale: "en-US",
    contextOptions: { reducedMotion: "reduce" },
    screenshot: "only-on-failure",
  },
});
