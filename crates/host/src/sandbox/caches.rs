//! Package caches of Muster's own, so that confined tools never write to the person's.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::readable::person_home;
use super::{Policy, npmrc};
use crate::disk;
use crate::env::Env;

const NPMRC: &str = "npmrc";
const YARN_PRELOAD: &str = "yarn.cjs";

/// Each variable, and its folder under `shared`.
const FOLDERS: [(&str, &str); 18] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("pnpm_config_state_dir", "pnpm-state"),
    ("PNPM_HOME", "pnpm-home"),
    ("COREPACK_HOME", "corepack"),
    ("YARN_CACHE_FOLDER", "yarn"),
    ("YARN_GLOBAL_FOLDER", "yarn-global"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("UV_CACHE_DIR", "uv"),
    ("PIP_CACHE_DIR", "pip"),
    ("POETRY_CACHE_DIR", "poetry"),
    ("GOPATH", "go"),
    ("GOMODCACHE", "go-mod"),
    ("GOCACHE", "go-build"),
    ("GRADLE_USER_HOME", "gradle"),
    // These two would write straight into the person's home: nyc, and Matplotlib.
    ("SPAWN_WRAP_SHIM_ROOT", "spawn-wrap"),
    ("MPLCONFIGDIR", "matplotlib"),
];

/// One project's caches for Cargo, npm, pnpm, Yarn, Bun, uv, pip, Poetry and Go.
#[derive(Debug, Clone)]
pub struct ToolCaches {
    root: PathBuf,
    env: Env,
    /// The person's `.npmrc` holds a token that its copy does not.
    withholds_token: bool,
}

impl ToolCaches {
    /// Creates the caches under `root`, and gives them the person's registry settings for the project in `checkout`.
    pub fn prepare(root: impl Into<PathBuf>, checkout: &Path) -> io::Result<Self> {
        let root = root.into();
        let (cargo, shared) = (root.join("cargo"), root.join("shared"));
        fs::create_dir_all(&cargo)?;
        fs::create_dir_all(&shared)?;

        let home = person_home().unwrap_or_default();
        let person_cargo = std::env::var_os("CARGO_HOME").map_or_else(|| home.join(".cargo"), PathBuf::from);
        let read = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
        let cargo_config = ["config", "config.toml"].map(|name| read(person_cargo.join(name)));
        let cargo_config = cargo_config.into_iter().find(|text| !text.is_empty()).unwrap_or_default();
        keep(&cargo.join("config.toml"), &registry_tables(&cargo_config))?;
        keep(&cargo.join("credentials.toml"), &private_registry_tokens(&read(person_cargo.join("credentials.toml"))))?;
        let own_npmrc = read(home.join(".npmrc"));
        let kept_npmrc = npmrc::for_installs(&own_npmrc, &read(checkout.join(".npmrc")));
        keep(&root.join(NPMRC), &kept_npmrc)?;
        let withholds_token = npmrc::withholds(&own_npmrc, &kept_npmrc);
        if withholds_token {
            keep(&root.join(YARN_PRELOAD), include_str!("yarn.cjs"))?;
        }

        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let mut env: Env = FOLDERS.iter().map(|(name, folder)| ((*name).into(), text(shared.join(folder)))).collect();
        env.insert("CARGO_HOME".into(), text(cargo));
        env.insert("NPM_CONFIG_USERCONFIG".into(), text(root.join(NPMRC)));
        env.insert("POETRY_VIRTUALENVS_IN_PROJECT".into(), "true".into());
        // With no terminal to ask on, pnpm would refuse to replace a `node_modules` that has gone stale.
        env.insert("pnpm_config_confirm_modules_purge".into(), "false".into());
        env.insert("npm_config_update_notifier".into(), "false".into());
        // A compiler cache's server runs outside the sandbox.
        env.insert("RUSTC_WRAPPER".into(), String::new());
        if !home.join(".local/share/uv/python").exists() {
            env.insert("UV_PYTHON_INSTALL_DIR".into(), text(shared.join("uv-python")));
        }
        let browsers = home.join(".cache/ms-playwright");
        if browsers.exists() {
            env.insert("PLAYWRIGHT_BROWSERS_PATH".into(), text(browsers));
        }
        Ok(Self { root, env, withholds_token })
    }

    /// The variables that point tools at the caches, for work in `worktree`.
    pub fn env(&self, worktree: &Path) -> Env {
        let mut env = self.env.clone();
        // Before version 11, pnpm reads npm's variables, and npm warns of each one that it does not know.
        if ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|file| worktree.join(file).exists()) {
            let settings = self.env.iter().filter_map(|(name, value)| Some((name.strip_prefix("pnpm_")?, value)));
            env.extend(settings.map(|(name, value)| (format!("npm_{name}"), value.clone())));
        }
        if self.withholds_token && uses_yarn(worktree) {
            let path = self.root.join(YARN_PRELOAD).to_string_lossy().replace('\\', r"\\").replace('"', r#"\""#);
            env.insert("NODE_OPTIONS".into(), format!("--require \"{path}\""));
        }
        // To compare an LFS file, git stores it, and the repository's own store is read-only.
        let attributes = worktree.join(".gitattributes");
        if attributes.is_file() && fs::read_to_string(attributes).is_ok_and(|text| text.contains("filter=lfs")) {
            let store = self.root.join("shared/lfs").to_string_lossy().into_owned();
            let setting = [("COUNT", "1"), ("KEY_0", "lfs.storage"), ("VALUE_0", &store)];
            env.extend(setting.map(|(name, value)| (format!("GIT_CONFIG_{name}"), value.into())));
        }
        // Cargo also reads settings from the folders above the worktree. Worktrees that shared a target folder
        // would run each other's binaries.
        let sets_folder = |above: &Path| {
            let config = fs::read_to_string(above.join(".cargo/config.toml")).unwrap_or_default();
            config.contains("target-dir") || config.contains("build-dir")
        };
        if worktree.ancestors().skip(1).any(sets_folder) {
            for name in ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
                env.insert(name.into(), worktree.join("target").to_string_lossy().into_owned());
            }
        }
        env
    }

    /// `policy`, with the caches allowed. The person's `.npmrc` is hidden if it holds more than installs need, unless
    /// `policy` names it.
    pub fn allow(&self, mut policy: Policy) -> Policy {
        let own = person_home().map(|home| home.join(".npmrc"));
        let own = own.filter(|own| own.exists() && !policy.read.contains(own));
        if self.withholds_token {
            policy.hidden.extend(own);
            policy.read.push(self.root.join(YARN_PRELOAD));
        } else {
            // Yarn 1 opens it whatever it is told, and stops if it cannot.
            policy.read.extend(own);
        }
        policy.write.extend(["cargo", "shared"].map(|folder| self.root.join(folder)));
        policy.read(self.root.join(NPMRC))
    }
}

/// At the top of the project, or in a folder there.
fn uses_yarn(worktree: &Path) -> bool {
    let folders = worktree.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    folders.chain([worktree.into()]).any(|folder| folder.join("yarn.lock").exists())
}

/// Replaces the file and never writes through it: confined code may have left a link in its place.
fn keep(path: &Path, contents: &str) -> io::Result<()> {
    let same_size = fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() == contents.len() as u64);
    if same_size && fs::read(path)? == contents.as_bytes() {
        return Ok(());
    }
    disk::remove(path)?;
    disk::write_private(path, contents.as_bytes())
}

fn only_tables(text: &str, names: &[&str]) -> toml::Table {
    let mut table: toml::Table = text.parse().unwrap_or_default();
    table.retain(|name, _| names.contains(&name));
    table
}

fn registry_tables(cargo_config: &str) -> String {
    let mut table = only_tables(cargo_config, &["source", "registries", "registry", "http", "net"]);
    if let Some(toml::Value::Table(registry)) = table.get_mut("registry") {
        registry.remove("token");
    }
    table.to_string()
}

/// The token for the public registry only publishes, so it stays behind.
fn private_registry_tokens(credentials: &str) -> String {
    only_tables(credentials, &["registries"]).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registry_settings_are_carried_over_and_publishing_tokens_are_not() {
        let config = registry_tables("[build]\ntarget-dir = '/shared'\n[source.crates-io]\nreplace-with = 'mirror'\n");
        assert!(config.contains("mirror") && !config.contains("target-dir"), "{config}");

        let tokens = private_registry_tokens("[registry]\ntoken = 'publish'\n[registries.acme]\ntoken = 'install'\n");
        assert!(tokens.contains("install") && !tokens.contains("publish"), "{tokens}");
    }
}
