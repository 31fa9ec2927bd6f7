// A small project, and a script for the model that takes one goal through discussion, rework, a question and a review.

export const GOAL = "Let short links expire, and tell visitors when one has";

const store = (expired) => `const links = new Map();

export function save(slug, url, { ttl = Infinity, now = Date.now() } = {}) {
  links.set(slug, { url, expiresAt: now + ttl });
}

export function find(slug, now = Date.now()) {
  const link = links.get(slug);
  return link && { url: link.url, expired: ${expired} };
}
`;

const route = (body) => `import { find } from "./store.js";

export function visit(slug) {
  const link = find(slug);
  if (!link) return { status: 404 };
${body}  return { status: 302, location: link.url };
}
`;

const role = (name, color, description) =>
  `---\nname: ${name}\ndescription: ${description}\ncolor: ${color}\n---\nKeep changes small, and say what you checked.\n`;

export const FILES = {
  "README.md": "# Shortlink\n\nShort links, kept in memory.\n",
  ".muster.toml": 'setup = ""\ntest = "node --test"\n',
  ".claude/agents/backend.md": role("backend", "blue", "Writes the service's code and its tests."),
  ".claude/agents/writer.md": role("writer", "green", "Keeps the README true."),
  "package.json": '{ "type": "module" }\n',
  "src/store.js": `const links = new Map();

export function save(slug, url) {
  links.set(slug, { url });
}

export function find(slug) {
  return links.get(slug);
}
`,
  "src/route.js": route(""),
  "test/visit.test.js": `import assert from "node:assert";
import test from "node:test";
import { visit } from "../src/route.js";
import { save } from "../src/store.js";

test("a saved link redirects", () => {
  save("a", "/somewhere");
  assert.equal(visit("a").status, 302);
});
`,
};

const PLAN = [
  {
    key: "store",
    title: "Keep an expiry with each link",
    role: "backend",
    spec: "Give `save` an optional lifetime, and have `find` say whether a link has expired.",
    acceptance: ["A link with no lifetime never expires.", "A link is expired from the moment its lifetime ends."],
    paths: ["src/store.js"],
  },
  {
    key: "route",
    title: "Answer visits to expired links",
    role: "backend",
    spec: "Have `visit` refuse a link that `find` marks as expired.",
    paths: ["src/route.js"],
  },
  { key: "review", title: "Review the expiry", kind: "verify", role: "code-reviewer", depends_on: ["store", "route"] },
  {
    key: "docs",
    title: "Document lifetimes",
    role: "writer",
    depends_on: ["review"],
    spec: "Describe lifetimes in the README.",
  },
  { key: "proofread", title: "Proofread the README", kind: "verify", role: "evaluator", depends_on: ["docs"] },
];

const say = (text, step) => ({ together: [{ text }, step] });
const write = (path, content) => ({ write: { path, content } });
const result = (text) => ({ json: { result: text } });
const pass = (reason) => ({ json: { verdict: "pass", reason, findings: [] } });
const author = (title, also, steps) => ({ wants: "result", when: [`# ${title}\n\n## Background`, ...also], steps });
const [STORE, ROUTE, , DOCS] = PLAN.map(({ title }) => title);

export const FINDING = "`now > expiresAt` keeps a link alive at the very moment that it should expire.";
export const COMMENT = "Say why in the body.";

export const SCRIPT = [
  {
    when: ["# Talk a goal through", "Links should live for ever"],
    steps: [{ text: "Understood: **no lifetime** means no expiry, so existing links keep working." }],
  },
  {
    when: ["# Talk a goal through"],
    steps: [
      {
        text: "I would keep an expiry in `src/store.js` and check it in `src/route.js`.\n\nShould links expire by default?",
      },
    ],
  },
  { wants: "subtasks", when: ["# Plan a goal"], steps: [{ json: { subtasks: PLAN } }] },
  {
    when: ["# Sum up a goal"],
    steps: [
      {
        text: "Links can now be saved with a lifetime.\n\n- `save` takes a `ttl`; without one, a link never expires.\n- A visit to an expired link gets **410 Gone**.\n- The README describes both.\n\nThe review found a fault at the exact moment of expiry, which was mended.",
      },
    ],
  },
  author(
    STORE,
    ["## Rework"],
    [
      say("The reviewer is right: the comparison must include the **boundary**.", {
        shell: "grep -n expiresAt src/store.js",
      }),
      write("src/store.js", store("now >= link.expiresAt")),
      say("A link now expires when `now >= expiresAt`. I will run the tests again.", {
        shell: "node --test --test-reporter=spec",
      }),
      { hold: "rework" },
      result("A link is now expired from the moment that its lifetime ends."),
    ],
  ),
  author(
    STORE,
    [],
    [
      say("I will read the store first.", { shell: "cat src/store.js" }),
      write("src/store.js", store("now > link.expiresAt")),
      result("`save` takes a lifetime, and `find` reports `expired`."),
    ],
  ),
  author(
    ROUTE,
    [COMMENT],
    [
      write("src/route.js", route('  if (link.expired) return { status: 410, body: "This link has expired." };\n')),
      result("The reply says that the link has expired."),
    ],
  ),
  author(
    ROUTE,
    ["Answer:"],
    [
      write("src/route.js", route("  if (link.expired) return { status: 410 };\n")),
      result("An expired link gets 410."),
    ],
  ),
  author(
    ROUTE,
    [],
    [
      {
        json: {
          question: {
            text: "Which status should an expired link get?",
            options: ["410 Gone", "404 Not Found"],
            recommendation: "410 Gone",
          },
        },
      },
    ],
  ),
  author(
    DOCS,
    [],
    [
      write(
        "README.md",
        `${FILES["README.md"]}\nPass \`ttl\` to \`save\` to give a link a lifetime. After it, visits get 410.\n`,
      ),
      result("The README describes lifetimes."),
    ],
  ),
  {
    wants: "verdict",
    when: [`## Work: ${STORE}`],
    times: 1,
    steps: [
      {
        json: {
          verdict: "reject",
          reason: "The route is right, but the store is off by one.",
          findings: [{ work: STORE, problem: FINDING, blocking: true, path: "src/store.js", line: 9 }],
        },
      },
    ],
  },
  { wants: "verdict", steps: [pass("Every criterion is met.")] },
];

/** One red pixel. */
export const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";
