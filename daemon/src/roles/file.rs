//! Reads one Markdown file as a role.

use std::io::Read;
use std::path::{Path, PathBuf};

use muster_formats::frontmatter::{self, Document};
use muster_protocol::Role;

use super::{FOLDERS, is_markdown, pointer};

/// Files that document a folder, and are no roles unless their frontmatter gives a name.
const DOCUMENTS: &[&str] = &["readme", "changelog", "contributing", "license", "claude", "agents", "template", "index"];
/// Files that take their folder's name.
const ENTRY_POINTS: &[&str] = &["agent", "role", "prompt", "instructions", "system"];

pub(super) struct RoleFile {
    pub role: Role,
    pub has_header: bool,
    pub real_path: PathBuf,
    /// The files that its instructions took in.
    pub included: Vec<PathBuf>,
}

impl RoleFile {
    /// The error is the reason to skip the file.
    pub fn read(root: &Path, path: &Path, source: &str) -> Result<Self, String> {
        let real_path = path.canonicalize().map_err(|error| error.to_string())?;
        let document = document(&real_path)?;
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let kind = stem.split('.').next().unwrap_or_default().to_lowercase();
        let own_folder = path.parent().filter(|folder| !FOLDERS.iter().any(|top| *folder == root.join(top)));
        let folder_name = own_folder.and_then(Path::file_name).map(|name| name.to_string_lossy());

        if document.text("name").is_none() && DOCUMENTS.contains(&kind.as_str()) {
            return Err("it documents the folder, and is not a role".to_owned());
        }
        if document.body.is_empty() && document.text("description").is_none() {
            return Err("it has no instructions".to_owned());
        }
        let name = match &folder_name {
            Some(folder)
                if !document.has_header && *folder != stem && path.with_file_name(format!("{folder}.md")).is_file() =>
            {
                return Err(format!("it has no frontmatter and lies beside {folder}.md, so it belongs to that role"));
            }
            Some(folder) if ENTRY_POINTS.contains(&kind.as_str()) => folder,
            _ => stem.strip_suffix(".agent").unwrap_or(&stem),
        };

        let mut role = role(name, source, &document);
        let mut included = Vec::new();
        for (fuller_path, fuller) in pointer::follow(root, &real_path, &role.name, &document.body)? {
            role.instructions.extend(["\n\n", &fuller.body]);
            included.push(fuller_path);
        }
        Ok(Self { role, has_header: document.has_header, real_path, included })
    }
}

/// Reads no more than the limit and one byte, whatever the file's size.
pub(super) fn document(real_path: &Path) -> Result<Document, String> {
    if !is_markdown(real_path) {
        return Err("the link leads to a file that is not Markdown".to_owned());
    }
    let mut bytes = Vec::new();
    std::fs::File::open(real_path)
        .and_then(|file| file.take(frontmatter::MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    frontmatter::parse("", &bytes).map_err(|error| match error.line {
        Some(line) => format!("line {line}: {}", error.message),
        None => error.message,
    })
}

pub(super) fn role(default_name: &str, source: &str, document: &Document) -> Role {
    let name = document.text("name").unwrap_or_else(|| default_name.to_owned());
    let description = document.text("description").unwrap_or_else(|| describe(&document.body));
    let is_all =
        |tools: &Vec<String>| tools.first().is_some_and(|tool| tool == "*" || tool.eq_ignore_ascii_case("all"));
    Role {
        name: name.lines().take(1).flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "),
        instructions: if document.body.is_empty() { description.clone() } else { document.body.clone() },
        description,
        source: source.to_owned(),
        tools: document.list("tools").or_else(|| document.list("allowed-tools")).filter(|tools| !is_all(tools)),
        model: document.text("model").filter(|model| !model.eq_ignore_ascii_case("inherit")),
        color: document.text("color").or_else(|| document.text("colour")),
    }
}

/// The heading and the first paragraph.
fn describe(body: &str) -> String {
    const LONGEST: usize = 500;
    let is_markup =
        |line: &&str| line.starts_with('#') || line.starts_with("<!--") || line.chars().all(|c| "-=".contains(c));
    let lines = || body.lines().map(str::trim);
    let heading =
        lines().take_while(is_markup).find(|line| line.starts_with('#')).map(|line| line.trim_matches(['#', ' ']));
    let paragraph = lines().skip_while(is_markup).take_while(|line| !is_markup(line)).collect::<Vec<_>>().join(" ");
    let parts: Vec<&str> = heading.into_iter().chain([paragraph.as_str()]).filter(|part| !part.is_empty()).collect();
    parts.join(": ").chars().take(LONGEST).collect()
}
