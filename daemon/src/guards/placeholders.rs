//! Bodies that stand in for work that was not done.

use muster_protocol::Finding;

use super::file::File;
use super::finding;

/// One that was there before, in any of the changed files, has only moved.
pub fn added(files: &[File]) -> Vec<Finding> {
    let mut before: Vec<_> = files.iter().flat_map(|file| &file.before.placeholders).map(|old| &old.function).collect();
    let mut findings = Vec::new();
    for file in files {
        for placeholder in &file.after.placeholders {
            if let Some(at) = before.iter().position(|function| **function == placeholder.function) {
                before.swap_remove(at);
            } else {
                let problem = format!("`{}` is a placeholder: write its body.", placeholder.function);
                findings.push(finding(file.path(), Some(placeholder.line), problem));
            }
        }
    }
    findings
}
