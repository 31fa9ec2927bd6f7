//! What a verifier is given to gather evidence with, and the files that it leaves.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use muster_formats::redact::Redactor;
use muster_protocol::{Artifact, McpServer};

use super::place::{self, Place};
use super::{Halt, Task};
use crate::blobs::Blobs;
use crate::blocking;

const MOST_FILES: usize = 100;
const LARGEST_FILE: u64 = 32 << 20;

impl Task {
    /// `place` with the evidence folder and `muster` itself, and the MCP servers that only verifiers get.
    pub fn equip_verifier(&mut self, place: &Place) -> io::Result<(Place, BTreeMap<String, McpServer>)> {
        self.slot.has_files = true;
        let (muster, folder) = (&self.worker.program, place::text(&self.slot.evidence));
        let mut place = place.with(|policy| policy.write(&folder).read(muster));
        // Last on the path, so that a project's own `muster` comes first.
        let bin = self.slot.material.join("bin");
        std::fs::create_dir_all(&bin)?;
        std::os::unix::fs::symlink(muster, bin.join("muster"))?;
        place.env.insert("PATH".into(), format!("{}:{}", place.policy.search_path, bin.display()));
        place.env.insert("MUSTER_BIN".into(), place::text(muster));
        place.env.insert("MUSTER_EVIDENCE_DIR".into(), folder.clone());

        let mut tools = self.context.config.evidence.clone();
        if !self.context.config.services.is_empty() {
            let args = vec!["browser".into(), "--mcp".into()];
            let browser = McpServer { command: Some(place::text(muster)), args, ..McpServer::default() };
            tools.entry("browser".into()).or_insert(browser);
        }
        for tool in tools.values_mut().filter(|tool| tool.command.is_some()) {
            tool.env.insert("MUSTER_EVIDENCE_DIR".into(), folder.clone());
        }
        Ok((place, tools))
    }

    /// Attaches the files in the evidence folder. Links are not followed: they could name any of the person's files.
    pub async fn collect_evidence(&mut self) -> Result<(), Halt> {
        let (folder, blobs, transcript) =
            (self.slot.evidence.clone(), self.worker.blobs.clone(), self.transcript.clone());
        self.report.evidence = blocking(move || {
            let entries = walkdir::WalkDir::new(&folder).follow_root_links(false).sort_by_file_name().into_iter();
            let mut evidence = Vec::new();
            for file in entries.flatten().filter(|entry| entry.file_type().is_file()) {
                let name = place::text(file.path().strip_prefix(&folder).unwrap_or(file.path()));
                if evidence.len() == MOST_FILES {
                    transcript.notice(format!("Only the first {MOST_FILES} evidence files are attached."));
                    break;
                } else if file.metadata()?.len() > LARGEST_FILE {
                    transcript.notice(format!("{name} is not attached: the limit is {} MiB.", LARGEST_FILE >> 20));
                } else {
                    evidence.push(keep(file.path(), &name, &blobs, &transcript.redactor())?);
                }
            }
            io::Result::Ok(evidence)
        })
        .await?;
        self.report.evidence.iter().try_for_each(|artifact| self.send_blob(artifact))
    }
}

fn keep(path: &Path, name: &str, blobs: &Blobs, redactor: &Redactor) -> io::Result<Artifact> {
    let bytes = std::fs::read(path)?;
    let text = std::str::from_utf8(&bytes).ok().map(|text| redactor.redact(text));
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let media_type = match extension.as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "webm" => "video/webm",
        "mp4" => "video/mp4",
        "pdf" => "application/pdf",
        // HTML and SVG too: a browser must never run what an agent wrote.
        _ if text.is_some() => "text/plain",
        _ => "application/octet-stream",
    };
    let mut writer = blobs.writer()?;
    writer.write_all(text.as_deref().map_or(&bytes, str::as_bytes))?;
    writer.finish(name, media_type)
}
