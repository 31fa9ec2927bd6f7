//! Pushes a goal's branch, and opens a pull request through `gh` or `glab`.

use muster_host::env;
use muster_host::process::Command;
use muster_protocol::{Published, PullRequest, Reply, Span};

use crate::task::{Ending, Halt, Task};
use crate::transcript::clip;

/// GitHub takes 65,536 characters.
const LONGEST_BODY: usize = 60_000;

pub async fn push(task: &mut Task, published: &Published, pull_request: Option<PullRequest>) -> Result<(), Halt> {
    task.obtain([&published.head]).await?;
    let (workspace, branch) = (task.workspace()?, &published.branch);
    task.unless_stopped(workspace.push(branch, &published.head)).await??;
    let Some(request) = pull_request else {
        task.report.reply = Some(Reply::Text(format!("Pushed {branch} to origin.")));
        return Ok(());
    };

    task.hide_copied_secrets().await?;
    let is_gitlab = workspace.origin().is_some_and(|origin| origin.to_lowercase().contains("gitlab"));
    // A host of one's own does not say which it is, so the installed tool decides.
    let tools: &[&str] = if is_gitlab { &["glab"] } else { &["gh", "glab"] };
    for tool in tools {
        let command = command(task, tool, branch, &request).cwd(workspace.checkout());
        let ran = task.run_command(command, String::new(), Span::minutes(5), |_| {}).await?;
        if matches!(ran.ending, Ending::Unstarted(_)) {
            continue;
        }
        let address = ran
            .excerpt
            .split_whitespace()
            .rfind(|word| word.starts_with("http") && (word.contains("/pull/") || word.contains("/merge_requests/")));
        let text = match address {
            Some(address) if ran.ending.success() || ran.excerpt.contains("already exists") => address,
            _ if ran.ending.success() => ran.excerpt.trim(),
            _ => return Err(Halt::Failed(ran.failure(&format!("{branch} is pushed, but `{tool}`")))),
        };
        task.report.reply = Some(Reply::Text(text.into()));
        return Ok(());
    }
    let tool = tools[0];
    Err(Halt::failed(format!(
        "{branch} is pushed, but `{tool}` was not found; install it and run `{tool} auth login`."
    )))
}

/// The tool runs as the person would run it: in their checkout, unconfined and with their login.
fn command(task: &Task, tool: &str, branch: &str, request: &PullRequest) -> Command {
    let redactor = task.transcript.redactor();
    let (title, mut body) = (redactor.redact(&request.title), redactor.redact(&request.body).replace('\0', ""));
    clip(&mut body, LONGEST_BODY);
    let (arguments, target) = match tool {
        "gh" => (vec!["pr", "create", "--head", branch, "--body", &body], "--base"),
        _ => (vec!["mr", "create", "--yes", "--source-branch", branch, "--description", &body], "--target-branch"),
    };
    let is_login = |name: &str| {
        ["GH_", "GITHUB_", "GITLAB_", "GLAB_"].iter().any(|prefix| name.starts_with(prefix))
            || ["DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR", "SSH_AUTH_SOCK"].contains(&name)
    };
    let command = Command::new(tool).args(arguments).args(["--title", &title]).args(request.draft.then_some("--draft"));
    let command = command.args(request.target.iter().flat_map(|branch| [target, branch]));
    command.envs(env::matching(is_login)).envs(&task.context.env)
}
