//! What every confined command may read, and what none may.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::env;
use crate::home::Home;

#[cfg(target_os = "linux")]
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /proc /sys /nix /snap /gnu/store /home/linuxbrew \
    /run/current-system /var/cache/fontconfig /var/lib/ca-certificates";
#[cfg(not(target_os = "linux"))]
const SYSTEM: &str = "/usr /bin /sbin /opt /nix /System /Library /Applications /private/etc /private/var/db/timezone \
    /private/var/db/dyld /private/var/select /dev";

/// Toolchains, and settings that tools refuse to run without, relative to the person's home.
const PERSONAL: &str = ".rustup .cargo/bin .cargo/config .cargo/config.toml .pyenv .rbenv .nvm .volta .fnm .asdf .sdkman \
    .bun/bin .deno/bin .nix-profile .local/lib .local/pipx .local/share/pipx .local/share/uv/python .local/share/uv/tools \
    .local/share/mise .local/share/fnm .local/share/pnpm .local/share/pypoetry/venv .cache/ms-playwright \
    .tool-versions .python-version .editorconfig .gitconfig .gitignore .gitignore_global .config/git/config \
    .config/git/ignore .config/git/attributes .config/mise .config/uv/uv.toml .config/pip .pip/pip.conf .config/go/env \
    .config/pypoetry/config.toml .config/pnpm/rc .config/pnpm/config.yaml .yarnrc .yarnrc.yml .bunfig.toml";

const PRIVATE: &str = ".ssh .gnupg .aws .azure .kube .docker/config.json .netrc .git-credentials .config/gh \
    .config/glab-cli .config/gcloud .config/git/credentials .cargo/credentials .cargo/credentials.toml .pypirc";

/// What a `bin` folder's programs need from the folder above it.
const BESIDE_BIN: &str = "lib lib64 libexec include share conf etc ssl pkg src go.env VERSION pyvenv.cfg conda-meta";

pub(super) fn person_home() -> Option<PathBuf> {
    env::inherited().get("HOME").map(PathBuf::from)
}

fn under<'a>(folder: Option<&'a Path>, names: &'a str) -> impl Iterator<Item = PathBuf> + 'a {
    names.split_whitespace().filter_map(move |name| Some(folder?.join(name)))
}

/// Muster's home and the person's keys: what [`Policy::default`](super::Policy::default) hides.
pub fn private_paths() -> &'static [PathBuf] {
    static PATHS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let homes = Home::default_path().into_iter().flat_map(|home| [Home::partner(&home), home]);
        under(person_home().as_deref(), PRIVATE).chain(homes).collect()
    });
    &PATHS
}

/// The system folders and toolchains that exist, free of links and of paths that another one covers.
pub(super) fn base(search_path: &str) -> Vec<PathBuf> {
    let home = person_home().map(|home| super::real(&home));
    let mut paths: Vec<PathBuf> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    // Often a link into /run.
    paths.push("/etc/resolv.conf".into());
    paths.extend(under(home.as_deref(), PERSONAL));
    let names_a_path = |name: &str| {
        env::TOOLCHAIN_FOLDERS.split_whitespace().any(|known| known == name)
            || ["CERT", "CA_BUNDLE", "CAINFO"].iter().any(|part| name.contains(part))
    };
    paths.extend(env::inherited().iter().filter(|(name, _)| names_a_path(name)).map(|(_, value)| value.into()));
    for folder in std::env::split_paths(search_path) {
        paths.extend(toolchain(&folder));
        paths.extend(linked_programs(&folder).flat_map(|program| installed_with(&program)));
    }
    let mut paths: Vec<PathBuf> =
        paths.iter().filter(|path| path.is_absolute()).filter_map(|path| path.canonicalize().ok()).collect();
    // A home on PATH, or a folder above it, is no toolchain.
    paths.retain(|path| home.as_ref().is_none_or(|home| !home.starts_with(path)) || is_system(path));
    paths.sort();
    paths.dedup_by(|path, kept| path.starts_with(kept));
    paths
}

fn is_system(path: &Path) -> bool {
    SYSTEM.split_whitespace().any(|system| path == Path::new(system))
}

/// A folder of programs, and the parts of its installation that they use.
fn toolchain(folder: &Path) -> Vec<PathBuf> {
    if let Some(modules) = folder.ancestors().filter(|above| above.ends_with("node_modules")).last() {
        return vec![modules.into()];
    }
    let folder = super::real(folder);
    // What lies beside ~/bin and ~/.local/bin is the person's own.
    let personal =
        |prefix: &Path| prefix.ends_with(".local") || person_home().is_some_and(|home| super::real(&home) == prefix);
    let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && !personal(prefix));
    under(prefix, BESIDE_BIN).chain([folder.clone()]).collect()
}

/// The programs that a folder on `PATH` holds only as links. The system's own folders are large and have none that
/// matter, and under WSL those of Windows are slow to read.
fn linked_programs(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let skipped = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/mnt"].iter().any(|system| folder.starts_with(system));
    let entries = (folder.is_absolute() && !skipped).then(|| std::fs::read_dir(folder).ok()).flatten();
    let links =
        entries.into_iter().flatten().flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let is_program = |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    links.filter_map(|link| link.path().canonicalize().ok()).filter(move |path| path.metadata().is_ok_and(is_program))
}

/// What `program` needs to be readable.
pub(super) fn installation(program: &Path, search_path: &str) -> Vec<PathBuf> {
    which::which_in(program, Some(search_path), "/")
        .map(|found| installed_with(&super::real(&found)))
        .unwrap_or_default()
}

fn installed_with(program: &Path) -> Vec<PathBuf> {
    let installed = |folder: &&Path| folder.ends_with("bin") || folder.iter().any(|part| part == "node_modules");
    program.parent().filter(installed).map_or_else(|| vec![program.into()], toolchain)
}
