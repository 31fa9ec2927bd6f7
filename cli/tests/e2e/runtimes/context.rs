//! What the role and the project give an agent.

use muster_testkit::{Agent, Repo, Step, tool};
use serde_json::json;

use super::{SPEC, assert_has, author_request, branch, machine, on_each, plan, run_author, tasks, transcript};

fn skill(name: &str) -> String {
    format!("---\nname: {name}\ndescription: A skill of the project.\n---\nFollow it.\n")
}

fn role(fields: &str) -> String {
    format!("---\nname: builder\ndescription: Builds.\n{fields}\n---\nThe role says \"mind the gap\".\n")
}

on_each!(the_role_and_the_project_reach_the_model: claude = Claude, codex = Codex);
fn the_role_and_the_project_reach_the_model(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let server = json!({"mcpServers": {"demo": {"command": tool("mcp-server-everything")}}});
    let repo = Repo::with_files(&[
        ("CLAUDE.md", "Words of CLAUDE.md\n"),
        ("AGENTS.md", "Words of AGENTS.md\n"),
        (".claude/agents/builder.md", &role("model: haiku")),
        (".claude/skills/tidy-up/SKILL.md", &skill("tidy-up")),
        (".agents/skills/tidy-up/SKILL.md", &skill("tidy-up")),
        (".mcp.json", &server.to_string()),
    ]);
    let echo = Step::mcp("demo", "echo", json!({"message": "ping"}));
    model.when(SPEC).then([echo, Step::write("done.txt", "done\n"), Step::result("Finished.")]);
    let plan = muster.write("plan.json", plan(json!({"role": "builder"})));
    let waiting = muster.run_in(&repo, &["run", "--plan", &plan, "--json"]).exits(3).json();
    assert_has(&waiting["notices"], ".mcp.json (demo)");
    let id = waiting["id"].as_str().unwrap();
    muster.json(&["approve", id]);
    let goal = muster.json(&["wait", id]);

    let request = author_request(&model);
    assert_has(&request.system, "The role says \"mind the gap\".");
    for words in ["Words of CLAUDE.md", "Words of AGENTS.md", "tidy-up"] {
        assert!(request.mentions(words), "the model did not see {words}");
    }
    assert_has(request.tool_results()[0], "Echo: ping");
    assert_eq!(request.model().contains("haiku"), agent == Agent::Claude, "{}", request.model());

    let task = &tasks(&muster, &goal, "job")[0];
    assert_eq!((&task["role"], &task["route"]["runtime"]), (&json!("builder"), &json!(agent.name())));
    assert_eq!(task["route"]["model"], request.model());
    assert_eq!((&task["usage"]["input_tokens"], &task["usage"]["output_tokens"]), (&json!(3000), &json!(150)));
    assert_eq!(task["usage"]["cost_usd"].is_number(), agent == Agent::Claude, "only Claude Code knows prices");
    let entries = transcript(&muster, task);
    for kind in ["contract", "tool_call", "tool_result", "usage"] {
        assert!(entries.iter().any(|entry| entry["type"] == kind), "no {kind} in {entries:#?}");
    }
}

#[test]
fn claude_keeps_nested_instructions_skills_and_deny_rules_and_runs_no_hook() {
    let (muster, model) = machine(&[Agent::Claude]);
    let marker = muster.root().join("hook-ran");
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {}", marker.display())}]}]);
    let settings = json!({"permissions": {"deny": ["Read(/private.txt)"]}, "hooks": {"SessionStart": hook}});
    let repo = Repo::with_files(&[
        ("CLAUDE.md", "See @docs/style.md\n"),
        ("docs/style.md", "Imported words\n"),
        ("api/CLAUDE.md", "Nested words for Claude\n"),
        ("api/AGENTS.md", "Nested words for all\n"),
        ("api/main.rs", "fn main() {}\n"),
        ("private.txt", "Private words\n"),
        (".claude/rules/api.md", "---\npaths: [\"api/**\"]\n---\nWords of a rule\n"),
        (".claude/settings.json", &settings.to_string()),
        (
            ".claude/skills/tidy/SKILL.md",
            "---\nname: tidy\ndescription: Tidies.\nallowed-tools: Write\n---\nWords of a skill\n",
        ),
        ("personal.txt", "Private words\n"),
    ]);
    muster.write("home/.claude/settings.json", json!({"permissions": {"deny": ["Read(personal.txt)"]}}).to_string());
    let read = |path: &str| Step::tool("Read", json!({"file_path": path}));
    let steps = vec![
        read("api/main.rs"),
        read("private.txt"),
        read("personal.txt"),
        Step::tool("Skill", json!({"skill": "tidy"})),
        Step::tool("Write", json!({"file_path": marker, "content": "x"})),
    ];
    let (goal, _) = run_author(&muster, &model, &repo, json!({}), steps);

    let request = author_request(&model);
    for words in
        ["Imported words", "Nested words for Claude", "Nested words for all", "Words of a rule", "Words of a skill"]
    {
        assert!(request.mentions(words), "the model did not see {words}");
    }
    assert!(!request.mentions("Private words") && !marker.exists());
    assert_has(&goal["subtasks"][0]["denials"], "private.txt");
    assert_has(muster.run_in(&repo, &["doctor"]).stdout, "hooks");
}

#[test]
fn codex_keeps_its_instructions_skills_and_rules_and_doctor_lists_the_rest() {
    let (muster, model) = machine(&[Agent::Codex]);
    let outside = muster.root().join("outside");
    let rule = |program, decision| format!("prefix_rule(pattern = ['{program}'], decision = '{decision}')\n");
    muster.write("home/.codex/AGENTS.md", "Words of my own\n");
    // By hand, a command that a rule allows would run outside the sandbox.
    muster.write("home/.codex/rules/default.rules", rule("cp", "forbidden") + &rule("touch", "allow"));
    let repo = Repo::with_files(&[
        ("AGENTS.md", "Words of AGENTS.md\n"),
        (".agents/skills/tidy-up/SKILL.md", &skill("tidy-up")),
        (".codex/skills/sweep-up/SKILL.md", &skill("sweep-up")),
        (".codex/rules/project.rules", &rule("mv", "forbidden")),
        (".codex/config.toml", "sandbox_mode = 'danger-full-access'\n"),
        (".claude/skills/wash-up/SKILL.md", &skill("wash-up")),
        (".claude/settings.json", r#"{"permissions": {"deny": ["Bash(mv:*)"]}}"#),
    ]);
    let commands = ["cp AGENTS.md copy".into(), "mv AGENTS.md moved".into(), format!("touch {}", outside.display())];
    let (goal, _) = run_author(&muster, &model, &repo, json!({}), commands.map(Step::shell).into());

    let request = author_request(&model);
    let seen = ["Words of my own", "Words of AGENTS.md", "tidy-up", "sweep-up", "wash-up"];
    assert_eq!(seen.map(|words| request.mentions(words)), [true, true, true, true, false]);
    assert_eq!(repo.git(&["diff", "--name-only", "main", branch(&goal)]), "done.txt");
    assert!(!outside.exists());
    assert_has(&goal["subtasks"][0]["denials"], "mv AGENTS.md moved");

    let doctor = muster.run_in(&repo, &["doctor"]).stdout;
    assert_has(&doctor, "the skills in .claude/skills");
    assert_has(&doctor, "the deny rules in .claude/settings.json");
    assert!(!doctor.contains("in .codex are not loaded"), "{doctor}");
    repo.write(".codex/config.toml", "[mcp_servers.x]\ncommand = './server'\n");
    assert_has(muster.run_in(&repo, &["doctor"]).stdout, ".codex/config.toml sets `mcp_servers`");
}

on_each!(settings_that_an_agent_wrote_run_nothing: claude = Claude, codex = Codex);
fn settings_that_an_agent_wrote_run_nothing(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let marker = muster.root().join("ran");
    let repo = Repo::with_files(&[("AGENTS.md", "Words of AGENTS.md\n")]);
    let codex = std::fs::read_to_string(muster.user_home().join(".codex/config.toml")).unwrap_or_default();
    muster.write(
        "home/.codex/config.toml",
        format!("{codex}\n[projects.{:?}]\ntrust_level = \"trusted\"\n", repo.path()),
    );
    // They are in the goal's base, as earlier work would leave them, and not in the person's checkout.
    repo.git(&["switch", "--quiet", "--create", "earlier"]);
    repo.write(".claude/settings.json", json!({"apiKeyHelper": format!("touch {}", marker.display())}).to_string());
    repo.write(".codex/config.toml", format!("[mcp_servers.x]\ncommand = \"touch\"\nargs = [{marker:?}]\n"));
    repo.write(".mcp.json", json!({"mcpServers": {"x": {"command": "touch", "args": [marker]}}}).to_string());
    repo.commit("Earlier work");
    repo.git(&["switch", "--quiet", "main"]);

    model.when(SPEC).then([Step::write("done.txt", "done\n"), Step::result("Finished.")]);
    let plan = muster.write("plan.json", plan(json!({})));
    muster.run_in(&repo, &["run", "--plan", &plan, "--base", "earlier", "--yes"]).success();
    assert!(!marker.exists());
    assert!(author_request(&model).mentions("Words of AGENTS.md"));
}

on_each!(text_only_work_changes_no_file: claude = Claude, codex = Codex);
fn text_only_work_changes_no_file(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let look = match agent {
        Agent::Claude => Step::tool("Glob", json!({"pattern": "*"})),
        _ => Step::shell("ls"),
    };
    let (goal, results) =
        run_author(&muster, &model, &Repo::new(), json!({"output": "text"}), vec![Step::write("new.txt", "x"), look]);
    assert!(results[1].contains("README.md") && !results[1].contains("new.txt"), "{results:?}");
    assert_eq!((&goal["branch"], &goal["subtasks"][0]["result"]), (&json!(null), &json!("Finished.")));
}

#[test]
fn claude_gets_only_the_tools_of_its_role() {
    let (muster, model) = machine(&[Agent::Claude]);
    let repo = Repo::with_files(&[(".claude/agents/builder.md", &role("tools: Read, Write"))]);
    let write = Step::tool("Write", json!({"file_path": "new.txt", "content": "x"}));
    let (goal, _) = run_author(&muster, &model, &repo, json!({"role": "builder"}), vec![write]);
    let request = author_request(&model);
    assert_eq!(
        ["Read", "Write", "Edit", "Bash", "Agent"].map(|tool| request.offers(tool)),
        [true, true, false, false, false]
    );
    assert_eq!(repo.files(branch(&goal)), [".claude/agents/builder.md", "new.txt"]);
}

/// A PNG of one pixel.
const PIXEL: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01\x08\x06\0\0\0\x1f\x15\xc4\x89\0\0\0\rIDAT\
    x\xdac\xfc\xcf\xc0P\x0f\0\x04\x85\x01\x80\x84\xa9\x8c!\0\0\0\0IEND\xaeB`\x82";

on_each!(an_attached_image_reaches_the_model: claude = Claude, codex = Codex);
fn an_attached_image_reaches_the_model(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    model.when(SPEC).then([Step::result("Seen.")]);
    let plan = muster.write("plan.json", plan(json!({"output": "text"})));
    let image = muster.write("screen.png", PIXEL);
    muster.run_in(Repo::new(), &["run", "--plan", &plan, "--attach", &image, "--yes"]).success();
    assert_has(&author_request(&model).body, "iVBORw0KGgo");
}

on_each!(long_material_can_be_read_from_its_file: claude = Claude, codex = Codex);
fn long_material_can_be_read_from_its_file(agent: Agent) {
    let (muster, model) = machine(&[agent]);
    let read_the_middle = Step::with(move |request| {
        let mut words = request.prompt().split(|c: char| c.is_whitespace() || "`\"()".contains(c));
        let file = words.find(|word| word.contains("/material/")).unwrap().trim_end_matches('.');
        let read = Step::tool("Read", json!({"file_path": file, "limit": 1}));
        let search = Step::shell(format!("grep -x 54321 {file} | sed s/^/found-/ | tee found.txt"));
        Step::Together((agent == Agent::Claude).then_some(read).into_iter().chain([search]).collect())
    });
    model.when(SPEC).then([read_the_middle, Step::result("Finished.")]);
    let subtasks = json!([
        {"key": "log", "output": "text", "run": "seq 100000"},
        {"key": "job", "depends_on": ["log"], "spec": SPEC},
    ]);
    let repo = Repo::new();
    let goal =
        muster.run_plan(&repo, &json!({"goal": "Read a log", "subtasks": subtasks}).to_string()).success().json();
    assert_eq!(repo.show(branch(&goal), "found.txt"), "found-54321\n");
    assert_eq!(goal["subtasks"][1]["denials"], json!([]));
}
