// The real binary in a scratch home, with a scripted model, for the browser tests, the screenshots and the benchmark.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { findProgram } from "./chromium.mjs";

const DEADLINE_MS = 60_000;

function built(path) {
  if (existsSync(path)) return path;
  throw new Error(`${path} is missing. Run \`cargo build --workspace --bins --examples\`, or set MUSTER_BIN.`);
}

const binary = () =>
  built(resolve(process.env.MUSTER_BIN ?? new URL("../../target/debug/muster", import.meta.url).pathname));

/** Asks until the answer is truthy, and returns it. */
export async function until(what, probe) {
  for (const end = Date.now() + DEADLINE_MS; Date.now() < end; await sleep(25)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${what}`);
}

async function end(child, signal) {
  if (!child || child.exitCode !== null || child.signalCode !== null) return;
  child.kill(signal);
  const last = setTimeout(() => child.kill("SIGKILL"), 10_000);
  await once(child, "exit");
  clearTimeout(last);
}

export class Stage {
  root = realpathSync(mkdtempSync(join(tmpdir(), "muster-web-")));
  env = {
    HOME: join(this.root, "home"),
    MUSTER_HOME: join(this.root, "muster"),
    PATH: `${join(this.root, "bin")}:/usr/bin:/bin`,
    USER: "you",
    LANG: "C.UTF-8",
    GIT_CONFIG_NOSYSTEM: "1",
  };
  log = "";

  /** With a `script`, the `runtimes` talk to a model that follows it. Without one there is no runtime. */
  async start(script, runtimes = ["builtin"]) {
    this.write("home/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
    this.write("muster/config.toml", "[runtimes]\n");
    mkdirSync(join(this.root, "bin"));
    symlinkSync(findProgram(["git"]), join(this.root, "bin/git"));
    symlinkSync(process.execPath, join(this.root, "bin/node"));
    if (script) {
      const args = [
        this.write("script.json", JSON.stringify(script)),
        this.env.HOME,
        this.env.MUSTER_HOME,
        ...runtimes,
      ];
      this.model = this.spawn(built(join(dirname(binary()), "examples/scripted-model")), args);
      const signal = AbortSignal.timeout(DEADLINE_MS);
      [this.modelUrl] = await once(createInterface(this.model.stdout), "line", { signal });
    }
    await this.up();
  }

  spawn(program, args) {
    const child = spawn(program, args, { env: this.env, cwd: this.root, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (this.log += text));
    return child;
  }

  /** Starts `muster up`: on a free port the first time, and on the same one after that. */
  async up() {
    this.muster = this.spawn(binary(), ["up", "--port", "0", "--no-open", "--slots", "4"]);
    await until("muster up", async () => {
      if (this.muster.exitCode !== null) throw new Error(`muster up ended:\n${this.log}`);
      try {
        ({ url: this.url, token: this.token } = JSON.parse(readFileSync(join(this.env.MUSTER_HOME, "server.json"))));
        return (await this.api("GET", "/daemons")).some((daemon) => daemon.connected);
      } catch {
        return false;
      }
    });
  }

  down = () => end(this.muster, "SIGINT");

  async stop() {
    await this.down();
    await end(this.model, "SIGKILL");
    rmSync(this.root, { recursive: true, force: true, maxRetries: 5 });
  }

  write(path, text) {
    const file = join(this.root, path);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text);
    return file;
  }

  git = (repo, ...args) => execFileSync("git", args, { cwd: repo, env: this.env, encoding: "utf8" });

  /** A repository with one commit of these files. */
  repo(name, files = { "README.md": "# Scratch\n" }) {
    const repo = join(this.root, name);
    for (const [path, text] of Object.entries(files)) this.write(join(name, path), text);
    this.git(repo, "init", "--quiet", "--initial-branch=main");
    this.git(repo, "add", "--all");
    this.git(repo, "commit", "--quiet", "--message=Start");
    return repo;
  }

  async api(method, path, body, token = this.token) {
    const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    const response = await fetch(`${this.url}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${path}: ${response.status} ${text}`);
    return text && JSON.parse(text);
  }

  /** Starts a plan at once, and returns the goal's id. */
  async run(repo, goal, subtasks, more) {
    await this.api("POST", "/projects", { repo });
    return (await this.api("POST", "/goals", { repo, plan: { goal, subtasks }, auto_approve: true, ...more })).id;
  }

  /** The goal, once it has ended or only a person can move it. */
  settled = (id) => this.api("GET", `/goals/${id}?wait=true`);

  /** Lets the model pass a `hold` step. */
  release = (name) => fetch(`${this.modelUrl}/release/${name}`, { method: "POST" });

  /** Opens `path` with a one-time link, which logs the page in with this access. */
  async open(page, path = "/", access = "admin") {
    const token =
      access === "admin" ? this.token : (await this.api("POST", "/tokens", { name: access, access })).secret;
    const link = new URL((await this.api("POST", "/login-codes", undefined, token)).url);
    const target = new URL(path, link);
    target.searchParams.set("code", link.searchParams.get("code"));
    await page.goto(target.href);
  }
}
