//! What a project's files say to its agents.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use muster_formats::mcp;
use muster_host::env::{self, Env};
use muster_protocol::McpServer;

const LARGEST: u64 = 1 << 20;

/// A file's text. An agent may have made it a link, so one that leads out of `folder` is not followed.
pub(super) fn read(folder: &Path, name: &str) -> Option<String> {
    let path = folder.join(name).canonicalize().ok()?;
    if !path.starts_with(folder.canonicalize().ok()?) || !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    std::fs::File::open(path).ok()?.take(LARGEST).read_to_end(&mut bytes).ok()?;
    muster_formats::read::text(name, &bytes).ok()
}

/// The role's instructions, followed by those of the top folder's files that the runtime does not load by itself.
pub(super) fn instructions(role: &str, folder: &Path, missed: &[&str]) -> String {
    let mut files: Vec<_> = missed.iter().filter_map(|name| Some((name, read(folder, name)?))).collect();
    files.dedup_by(|a, b| a.1 == b.1);
    let sections = files.iter().map(|(name, text)| {
        format!("# The project's {name}\n\nIn it, `@path` means that you should read that file too.\n\n{text}")
    });
    [role.to_owned()].into_iter().chain(sections).collect::<Vec<_>>().join("\n\n").trim().into()
}

/// Fills in `${NAME}` and `${NAME:-default}`, as `.mcp.json` allows, from the task's variables or the daemon's.
pub(super) fn expand_variables(servers: &mut BTreeMap<String, McpServer>, variables: &Env) {
    let value_of = |name: &str| variables.get(name).cloned().or_else(|| env::matching(|set| set == name).remove(name));
    for server in servers.values_mut() {
        let texts = server.command.iter_mut().chain(&mut server.url).chain(&mut server.args);
        for text in texts.chain(server.env.values_mut()).chain(server.headers.values_mut()) {
            *text = mcp::expand(text, value_of).0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_are_not_read_through_a_link_that_leaves_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join("work");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(root.path().join("private"), "private").unwrap();
        std::os::unix::fs::symlink("../private", folder.join("CLAUDE.md")).unwrap();
        std::fs::write(folder.join("AGENTS.md"), "\u{feff}Use tabs.").unwrap();
        let text = instructions("Role.", &folder, &["AGENTS.md", "CLAUDE.md"]);
        assert!(text.starts_with("Role.") && text.ends_with("\nUse tabs.") && !text.contains("private"), "{text}");
    }

    #[test]
    fn variables_in_a_server_are_filled_in() {
        let server = McpServer { args: vec!["${A}/${MUSTER_UNSET:-b}/$C".into()], ..McpServer::default() };
        let mut servers = BTreeMap::from([("s".to_owned(), server)]);
        expand_variables(&mut servers, &Env::from([("A".into(), "a".into())]));
        assert_eq!(servers["s"].args, ["a/b/$C"]);
    }
}
