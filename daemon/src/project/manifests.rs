//! The files that decide what setup installs, and the tools that write lock files.

use muster_protocol::Command;

/// Each lock file, its manifest, and the command that brings it up to date while changing as little as it can.
const LOCK_FILES: [(&str, &str, &str); 10] = [
    ("package-lock.json", "package.json", NPM),
    ("npm-shrinkwrap.json", "package.json", NPM),
    ("pnpm-lock.yaml", "package.json", "pnpm install --lockfile-only --no-frozen-lockfile --ignore-scripts"),
    ("yarn.lock", "package.json", YARN),
    ("bun.lock", "package.json", "bun install --lockfile-only"),
    ("bun.lockb", "package.json", "bun install --ignore-scripts"),
    ("uv.lock", "pyproject.toml", "uv lock"),
    // Poetry 2 dropped the option when it became the default.
    ("poetry.lock", "pyproject.toml", "poetry lock --no-update 2>/dev/null || poetry lock"),
    ("Cargo.lock", "Cargo.toml", "cargo update --workspace"),
    ("go.sum", "go.mod", "go mod tidy"),
];
const NPM: &str = "npm install --package-lock-only --ignore-scripts --no-audit --no-fund";
const YARN: &str = "if grep -q __metadata yarn.lock; then yarn install --no-immutable --mode update-lockfile; \
    else yarn install --ignore-scripts; fi";

const OTHER_MANIFESTS: &str = "pnpm-workspace.yaml .npmrc .yarnrc.yml .nvmrc .node-version setup.py setup.cfg uv.toml \
    .python-version rust-toolchain rust-toolchain.toml go.work .tool-versions Gemfile Gemfile.lock composer.json composer.lock";

/// A file that a tool writes from a manifest.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LockFile {
    pub path: String,
    /// The folder that holds it, relative to the repository; empty at the top.
    pub folder: String,
    /// The name of the manifests that it follows, in its folder or any below.
    pub manifest: &'static str,
    /// Regenerates it, when run in `folder`.
    pub command: Command,
}

/// Describes `path` if it is a lock file.
pub fn lock_file(path: &str) -> Option<LockFile> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let (_, manifest, command) = LOCK_FILES.iter().find(|(lock, ..)| *lock == name)?;
    Some(LockFile { path: path.into(), folder: folder.into(), manifest, command: Command::Shell((*command).into()) })
}

/// Whether a change to `path` can change what setup installs.
pub fn is_manifest(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    LOCK_FILES.iter().any(|(lock, manifest, _)| name == *lock || name == *manifest)
        || OTHER_MANIFESTS.split_whitespace().any(|manifest| name == manifest)
        || path.contains("requirements") && name.ends_with(".txt")
}
