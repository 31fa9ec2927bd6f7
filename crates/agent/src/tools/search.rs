use std::path::{Path, PathBuf};

use ignore::{WalkBuilder, overrides::OverrideBuilder};
use serde::Deserialize;
use serde_json::json;

use super::{FnTool, ToolSpec, object};
use crate::{
    Workspace,
    text::{MAX_OUTPUT, clip},
};

const MAX_RESULTS: usize = 500;

#[derive(Deserialize)]
struct List {
    path: Option<String>,
    glob: Option<String>,
    depth: Option<usize>,
}

/// `list`: a folder's entries, or the files that match a glob. Ignored files are left out.
pub fn list(workspace: &Workspace) -> FnTool {
    let parameters = object(
        &[],
        json!({"path": {"type": "string", "description": "Default: the working folder."},
               "glob": {"type": "string", "description": "Only files that match, at any depth, such as *.rs."},
               "depth": {"type": "integer", "description": "Default 2 without a glob."}}),
    );
    let spec = ToolSpec::new("list", "Lists files and folders, leaving out what git ignores.", parameters);
    FnTool::blocking(spec, workspace, |workspace, List { path, glob, depth }| {
        let depth = depth.or(glob.is_none().then_some(2));
        let entries = walk(workspace, path, glob, depth)?;
        let name = |(path, folder): (PathBuf, bool)| format!("{}{}", path.display(), if folder { "/" } else { "" });
        Ok(bounded(entries.map(name)))
    })
}

#[derive(Deserialize)]
struct Search {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

/// `search`: the lines that match a regular expression. Ignored and binary files are left out.
pub fn search(workspace: &Workspace) -> FnTool {
    let parameters = object(
        &["pattern"],
        json!({"pattern": {"type": "string", "description": "A regular expression; start with (?i) to ignore case."},
               "path": {"type": "string", "description": "A file or folder. Default: the working folder."},
               "glob": {"type": "string", "description": "Only files that match, such as *.rs."}}),
    );
    let spec = ToolSpec::new("search", "Finds lines in files, as path:line:text.", parameters);
    FnTool::blocking(spec, workspace, |workspace, Search { pattern, path, glob }| {
        let pattern = regex::Regex::new(&pattern).map_err(|error| error.to_string())?;
        let files = walk(workspace, path, glob, None)?.filter(|(_, folder)| !folder);
        Ok(bounded(files.flat_map(|(path, _)| {
            let bytes = workspace.read(&path).ok().filter(|bytes| !bytes.contains(&0)).unwrap_or_default();
            let text = String::from_utf8_lossy(&bytes);
            let hits = (1..).zip(text.lines()).filter(|(_, line)| pattern.is_match(line)).take(MAX_RESULTS + 1);
            hits.map(|(number, line)| format!("{}:{number}:{}", path.display(), clip(line, 400))).collect::<Vec<_>>()
        })))
    })
}

/// The entries under `path`, each with whether it is a folder. Links are not followed.
fn walk(
    workspace: &Workspace,
    path: Option<String>,
    glob: Option<String>,
    depth: Option<usize>,
) -> Result<impl Iterator<Item = (PathBuf, bool)>, String> {
    let path = path.unwrap_or_default();
    let start = workspace.resolve(Path::new(&path))?;
    start.metadata().map_err(|error| format!("{path}: {error}"))?;
    let only = glob.map(|glob| OverrideBuilder::new(&start).add(&glob)?.build());
    let only = only.transpose().map_err(|error| error.to_string())?;
    let entries = WalkBuilder::new(&start)
        .hidden(false)
        .max_depth(depth)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build();
    Ok(entries.flatten().filter_map(move |entry| {
        let folder = entry.file_type()?.is_dir();
        let wanted = match &only {
            Some(only) => !folder && only.matched(entry.path(), false).is_whitelist(),
            None => !folder || entry.depth() > 0,
        };
        wanted.then(|| (entry.path().strip_prefix(workspace.root()).unwrap_or(entry.path()).to_owned(), folder))
    }))
}

fn bounded(lines: impl Iterator<Item = String>) -> String {
    let mut text = String::new();
    for (count, line) in lines.enumerate() {
        if count == MAX_RESULTS || text.len() + line.len() + 100 > MAX_OUTPUT {
            return text + "[there are more; narrow the request]";
        }
        text = text + &line + "\n";
    }
    if text.is_empty() { "[nothing found]".into() } else { text }
}
