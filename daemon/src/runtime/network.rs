//! What an agent's commands may reach.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use muster_host::env;
use muster_protocol::NetworkMode;
use regex::Regex;

use super::Turn;

/// Where npm, Yarn, Bun, pip, uv, Poetry, Cargo, Go, Bundler, Maven and Gradle download packages by default.
const PUBLIC_REGISTRIES: &str = "registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com npm.jsr.io pypi.org \
    files.pythonhosted.org crates.io index.crates.io static.crates.io proxy.golang.org sum.golang.org rubygems.org \
    index.rubygems.org repo.maven.apache.org repo1.maven.org plugins.gradle.org";
/// Files that name other registries, in a checkout or in the person's home.
const SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml bunfig.toml .bunfig.toml pnpm-workspace.yaml .cargo/config.toml \
    .cargo/config pyproject.toml uv.toml requirements.txt .config/uv/uv.toml .config/pip/pip.conf .pip/pip.conf \
    .config/go/env";

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Everything,
    /// Hosts by name, and ports on loopback.
    Only {
        hosts: BTreeSet<String>,
        ports: BTreeSet<u16>,
    },
}

impl Reach {
    pub fn of(turn: &Turn) -> Self {
        let addresses = match turn.network.mode {
            NetworkMode::Open => return Self::Everything,
            NetworkMode::Closed => Vec::new(),
            NetworkMode::Project => [registries(turn), turn.network.allow.clone()].concat(),
        };
        let (mut hosts, mut ports) = (BTreeSet::new(), BTreeSet::from_iter(turn.service_ports.iter().copied()));
        for address in addresses {
            let authority = address.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
            match authority.split_once(':').unwrap_or((authority, "")) {
                ("localhost" | "127.0.0.1", port) => ports.extend(port.parse::<u16>()),
                (host, _) => hosts.extend([host.to_lowercase()]),
            }
        }
        Self::Only { hosts, ports }
    }
}

fn registries(turn: &Turn) -> Vec<String> {
    let home = env::inherited().get("HOME").map(Path::new);
    let folders = [turn.checkout.as_path()].into_iter().chain(home);
    let files = folders.flat_map(|folder| SETTINGS.split_whitespace().map(|name| folder.join(name)));
    let variables = env::inherited().iter().chain(&turn.env).map(|(name, value)| format!("{name}={value}"));
    let texts = files.filter_map(|file| std::fs::read_to_string(file).ok()).chain(variables);
    texts.flat_map(|text| named_in(&text)).chain(PUBLIC_REGISTRIES.split_whitespace().map(String::from)).collect()
}

/// The hosts on lines that set a registry or an index. A bare `url` is how uv and Poetry name one.
fn named_in(settings: &str) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"(?i)^\s*(?:url\s*=|[^#;=]*(?:registry|index|goproxy))", r"https?://(?:[^/@\s]*@)?([\w.-]+(?::\d+)?)"]
            .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    let [setting, url] = &*PATTERNS;
    let lines = settings.lines().filter(|line| setting.is_match(line));
    lines.flat_map(|line| url.captures_iter(line)).map(|found| found[1].to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use muster_protocol::Network;

    use super::*;

    #[test]
    fn registries_are_read_from_settings_and_other_addresses_are_not() {
        let settings = "@acme:registry=https://me:pw@npm.acme.test/\r\n# registry=https://old.test\n\
            Homepage = \"https://home.test/index.html\"\nurl = \"http://localhost:3141/simple\"\n\
            index = \"sparse+https://cargo.acme.test/\"\nGOPROXY=https://a.test,https://b.test,direct";
        assert_eq!(named_in(settings), ["npm.acme.test", "localhost:3141", "cargo.acme.test", "a.test", "b.test"]);
    }

    #[test]
    fn settings_widen_and_close_the_network() {
        let allow = vec!["https://API.acme.test/v1".into(), "localhost:5432".into()];
        let turn = |mode| Turn {
            network: Network { mode, allow: allow.clone() },
            service_ports: vec![4000],
            ..Turn::default()
        };
        let Reach::Only { hosts, ports } = Reach::of(&turn(NetworkMode::Project)) else { panic!("not limited") };
        assert!(
            hosts.contains("api.acme.test") && PUBLIC_REGISTRIES.split_whitespace().all(|host| hosts.contains(host)),
            "{hosts:?}"
        );
        assert!(ports.contains(&4000) && ports.contains(&5432), "{ports:?}");
        assert_eq!(Reach::of(&turn(NetworkMode::Closed)), Reach::Only { hosts: [].into(), ports: [4000].into() });
        assert_eq!(Reach::of(&turn(NetworkMode::Open)), Reach::Everything);
    }
}
