import tailwindcss from "@tailwindcss/vite";
import react from "@vitejs/plugin-react";
import { compression } from "vite-plugin-compression2";
import { defineConfig } from "vitest/config";

export default defineConfig({
  plugins: [react(), tailwindcss(), compression({ algorithms: ["gzip"], include: /\.(js|css)$/ })],
  build: {
    // The first browsers with light-dark(), on which the themes rest.
    target: ["chrome123", "firefox120", "safari17.5"],
    // The content security policy allows no data: address.
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    // The limit that matters is on compressed script, and a test holds it.
    chunkSizeWarningLimit: 700,
    // React's directives in dependencies mean nothing to a page that is drawn in the browser alone.
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
  test: { include: ["tests/unit/*.test.{ts,tsx}"] },
});
