//! `muster browser`: a few actions on headless Chromium, through Playwright's MCP server, that leave evidence.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use muster_agent::mcp::{ServerConfig, Transport};
use muster_agent::{Mcp, ToolResult};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Map, json};

use crate::exit::{bad_input, done_if};
use crate::ui;

/// Used when `playwright-mcp` is not on `PATH`. Its tools change between versions.
const PACKAGE: &str = "@playwright/mcp@0.0.88";
const BROWSERS: [&str; 4] = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];

struct Action {
    name: &'static str,
    parameters: &'static [&'static str],
    description: &'static str,
}

/// Playwright's server can also run any code, so only these are passed on.
const ACTIONS: [Action; 8] = [
    Action { name: "open", parameters: &["url"], description: "Opens an http or https address." },
    Action { name: "click", parameters: &["target"], description: "Clicks a selector, or a ref from `tree`." },
    Action { name: "type", parameters: &["target", "text"], description: "Fills in a field." },
    Action { name: "press", parameters: &["key"], description: "Presses a key, such as Enter." },
    Action { name: "wait", parameters: &["text"], description: "Waits until the page shows a text." },
    Action { name: "screenshot", parameters: &["name"], description: "Keeps the whole page as evidence, in NAME.png." },
    Action { name: "tree", parameters: &[], description: "Gives the accessibility tree, and keeps it as evidence." },
    Action { name: "console", parameters: &[], description: "Gives the console log, and keeps it as evidence." },
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  muster browser open http://127.0.0.1:3000 tree console
  muster browser open http://127.0.0.1:3000 type '#name' Ada click text=Save wait Saved screenshot saved")]
pub struct Args {
    /// In order: open URL, click TARGET, type TARGET TEXT, press KEY, wait TEXT, screenshot NAME, tree, console
    #[arg(value_name = "ACTION", required_unless_present = "mcp")]
    words: Vec<String>,
    /// Serve the actions as MCP tools on stdio
    #[arg(long, conflicts_with = "words")]
    mcp: bool,
    /// Where files are kept
    #[arg(long, value_name = "DIR", env = "MUSTER_EVIDENCE_DIR", default_value = ".")]
    evidence: PathBuf,
}

pub async fn run(args: Args, json: bool) -> Result<ExitCode> {
    let steps = parse(&args.words)?;
    let browser = Arc::new(Browser::new(args.evidence)?);
    let outcome = if args.mcp {
        super::mcp::serve(browser.clone()).await.map(|()| true)
    } else {
        Ok(browser.perform_all(steps, json).await)
    };
    browser.playwright.close().await;
    outcome.map(done_if)
}

fn parse(mut words: &[String]) -> Result<Vec<(&'static str, &[String])>> {
    let mut steps = Vec::new();
    while let [name, rest @ ..] = words {
        let Some(action) = ACTIONS.iter().find(|action| action.name.eq_ignore_ascii_case(name)) else {
            let names = ACTIONS.map(|action| action.name).join(", ");
            return Err(bad_input(format!("`{name}` is not an action: choose from {names}")));
        };
        let Some((values, rest)) = rest.split_at_checked(action.parameters.len()) else {
            return Err(bad_input(format!("`{name}` needs {}", action.parameters.join(" ").to_uppercase())));
        };
        steps.push((action.name, values));
        words = rest;
    }
    Ok(steps)
}

struct Browser {
    playwright: Mcp,
    evidence: PathBuf,
    /// Playwright's home and working folder. Only what an action asks for goes from here to `evidence`.
    scratch: tempfile::TempDir,
    /// A page takes one action at a time.
    turn: tokio::sync::Mutex<()>,
}

impl Browser {
    fn new(evidence: PathBuf) -> Result<Self> {
        std::fs::create_dir_all(&evidence).with_context(|| format!("cannot create {}", evidence.display()))?;
        let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
        let mut argv = match which::which("playwright-mcp") {
            Ok(program) => vec![program.display().to_string()],
            Err(_) => ["npx", "--yes", PACKAGE].map(String::from).to_vec(),
        };
        // Chromium's own sandbox cannot start inside Muster's, or as root.
        let options =
            "--headless --isolated --no-sandbox --no-webmcp --codegen none --snapshot-mode none --image-responses omit";
        argv.extend(options.split(' ').map(String::from));
        if let Some(program) = BROWSERS.iter().find_map(|name| which::which(name).ok()) {
            argv.extend(["--executable-path".into(), program.display().to_string()]);
        }
        // Inside a task, the person's home is out of reach, and npm's cache is Muster's.
        let mut env = muster_host::env::matching(|name| name == "TMPDIR" || name.starts_with("npm_config_"));
        env.extend(
            ["XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name.into(), scratch.path().display().to_string())),
        );
        let transport = Transport::Stdio { argv, env, cwd: Some(scratch.path().into()) };
        let playwright = Mcp::new([ServerConfig::new("playwright", transport)]);
        Ok(Self { playwright, evidence, scratch, turn: Default::default() })
    }

    /// Stops at the first failure, keeps a picture of the page as it then is, and says whether all went well.
    async fn perform_all(&self, steps: Vec<(&str, &[String])>, json: bool) -> bool {
        let mut done = Vec::new();
        for (action, values) in steps {
            let (ok, text) = self.perform(action, values).await.map_or_else(|text| (false, text), |text| (true, text));
            if !ok {
                note!("{} {action} {}: {text}", ui::bad("failed:"), values.join(" "));
            } else if !json {
                say!("{text}");
            }
            done.push(json!({"action": action, "ok": ok, "text": text}));
            if !ok {
                if done.len() > 1
                    && let Ok(kept) = self.perform("screenshot", &["failure".into()]).await
                {
                    note!("{kept}");
                }
                break;
            }
        }
        let ok = done.iter().all(|step| step["ok"] == true);
        if json {
            ui::json(&json!({"ok": ok, "steps": done}));
        }
        ok
    }

    async fn perform(&self, action: &str, values: &[String]) -> ToolResult {
        let _turn = self.turn.lock().await;
        let call = async |tool: &str, input| self.playwright.call("playwright", tool, input).await;
        match (action, values) {
            ("open", [url]) if url.starts_with("http://") || url.starts_with("https://") => {
                call("browser_navigate", json!({"url": url})).await
            }
            ("open", [url]) => Err(format!("`{url}` does not start with http:// or https://")),
            ("click", [target]) => call("browser_click", json!({"target": target})).await,
            ("type", [target, text]) => call("browser_type", json!({"target": target, "text": text})).await,
            ("press", [key]) => call("browser_press_key", json!({"key": key})).await,
            ("wait", [text]) => call("browser_wait_for", json!({"text": text, "time": 30})).await,
            ("screenshot", [name]) => {
                call("browser_take_screenshot", json!({"filename": "page.png", "fullPage": true, "scale": "css"}))
                    .await?;
                let image = std::fs::read(self.scratch.path().join("page.png")).map_err(|error| error.to_string())?;
                Ok(format!("Kept {}", self.keep(name.trim_end_matches(".png"), "png", &image)?.display()))
            }
            ("tree", []) => self.keep_text("tree", call("browser_snapshot", json!({})).await?),
            ("console", []) => self
                .keep_text("console", call("browser_console_messages", json!({"level": "debug", "all": true})).await?),
            _ => Err(format!("there is no action `{action}` with those arguments")),
        }
    }

    fn keep_text(&self, name: &str, text: String) -> ToolResult {
        self.keep(name, "txt", text.as_bytes()).map(|_| text)
    }

    /// Writes a new file of evidence. One of the same name is never replaced, nor written through.
    fn keep(&self, name: &str, extension: &str, bytes: &[u8]) -> Result<PathBuf, String> {
        let name = name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let mut path = self.evidence.join(format!("{name}.{extension}"));
        for number in 2.. {
            if path.symlink_metadata().is_err() {
                break;
            }
            path.set_file_name(format!("{name}-{number}.{extension}"));
        }
        muster_host::disk::write_private(&path, bytes).map_err(|error| format!("{}: {error}", path.display()))?;
        Ok(path)
    }
}

impl ServerHandler for Browser {
    fn get_info(&self) -> rmcp::model::ServerConfig {
        super::mcp::describe("A headless browser. Screenshots, trees and logs are attached to your verdict.")
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |Action { name, parameters, description }| {
            let properties: Map<_, _> =
                parameters.iter().map(|name| (name.to_string(), json!({"type": "string"}))).collect();
            let schema = json!({"type": "object", "properties": properties, "required": parameters});
            Tool::new(name, description, rmcp::model::object(schema))
        };
        Ok(ListToolsResult::with_all_items(ACTIONS.map(tool).to_vec()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let given = request.arguments.unwrap_or_default();
        let names = ACTIONS.iter().filter(|action| action.name == request.name).flat_map(|action| action.parameters);
        let values: Vec<_> = names.filter_map(|name| Some(given.get(*name)?.as_str()?.to_owned())).collect();
        Ok(CallToolResponse::Complete(match self.perform(&request.name, &values).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(text) => CallToolResult::error(vec![ContentBlock::text(text)]),
        }))
    }
}
