use serde::Deserialize;
use serde_json::json;

use super::{FnTool, ToolResult, ToolSpec, object};
use crate::{
    Workspace,
    text::{MAX_OUTPUT, clip},
};

const MAX_LINE: usize = 2000;

#[derive(Deserialize)]
struct Read {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

/// `read`: a page of a text file, with line numbers.
pub fn read(workspace: &Workspace) -> FnTool {
    let parameters = object(
        &["path"],
        json!({"path": {"type": "string"},
               "offset": {"type": "integer", "description": "The first line, counting from 1."},
               "limit": {"type": "integer", "description": "How many lines; default 2000."}}),
    );
    let spec = ToolSpec::new("read", "Reads a text file. Each line comes after its number and a tab.", parameters);
    FnTool::blocking(spec, workspace, |workspace, input: Read| {
        page(&workspace.read(input.path.as_ref())?, input.offset, input.limit)
    })
}

/// Numbered lines of `bytes`, ending with where to go on if there are more.
pub(crate) fn page(bytes: &[u8], offset: Option<usize>, limit: Option<usize>) -> ToolResult {
    if bytes.contains(&0) {
        return Err(format!("this is a binary file of {} bytes", bytes.len()));
    }
    let text = String::from_utf8_lossy(bytes);
    let (first, total) = (offset.unwrap_or(1).max(1), text.lines().count());
    if first > total {
        return Ok(format!("[the file has {total} lines]"));
    }
    let mut page = String::new();
    for (number, line) in (1..).zip(text.lines()).skip(first - 1) {
        if number - first >= limit.unwrap_or(2000).max(1) || page.len() + 2 * MAX_LINE > MAX_OUTPUT {
            page += &format!("[{total} lines in all; go on with offset {number}]");
            break;
        }
        page += &format!("{number}\t{}\n", clip(line, MAX_LINE));
    }
    Ok(page)
}

#[derive(Deserialize)]
struct Write {
    path: String,
    content: String,
}

/// `write`: creates or replaces a file, and any folders above it.
pub fn write(workspace: &Workspace) -> FnTool {
    let parameters = object(&["path", "content"], json!({"path": {"type": "string"}, "content": {"type": "string"}}));
    let spec = ToolSpec::new("write", "Creates or replaces a file, with any folders that it needs.", parameters);
    FnTool::blocking(spec, workspace, |workspace, Write { path, content }| {
        let _alone = workspace.lock();
        workspace.write(path.as_ref(), content.as_bytes())?;
        Ok(format!("Wrote {} bytes to {path}.", content.len()))
    })
    .run_alone()
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    old: String,
    new: String,
    #[serde(default)]
    all: bool,
}

/// `edit`: replaces an exact piece of a file.
pub fn edit(workspace: &Workspace) -> FnTool {
    let parameters = object(
        &["path", "old", "new"],
        json!({"path": {"type": "string"},
               "old": {"type": "string", "description": "The exact text to replace, without line numbers."},
               "new": {"type": "string"},
               "all": {"type": "boolean", "description": "Replace every occurrence. Otherwise there must be one."}}),
    );
    let spec = ToolSpec::new("edit", "Replaces text in a file.", parameters);
    FnTool::blocking(spec, workspace, |workspace, Edit { path, mut old, mut new, all }| {
        let _alone = workspace.lock();
        let text = String::from_utf8(workspace.read(path.as_ref())?).map_err(|_| format!("{path} is not UTF-8"))?;
        // `read` shows no carriage returns, so the model writes none.
        if text.contains("\r\n") && !(old.contains('\n') && text.contains(&old)) {
            [old, new] = [old, new].map(|piece| piece.replace("\r\n", "\n").replace('\n', "\r\n"));
        }
        match text.matches(&old).count() {
            _ if old.is_empty() => Err("`old` is empty; use `write` to create a file".into()),
            0 => Err(format!("{path} does not contain `old`; read it and copy the text exactly")),
            count @ 2.. if !all => Err(format!("`old` occurs {count} times; give more of its context, or set `all`")),
            count => {
                workspace.write(path.as_ref(), text.replace(&old, &new).as_bytes())?;
                Ok(format!("Replaced {count} in {path}."))
            }
        }
    })
    .run_alone()
}
