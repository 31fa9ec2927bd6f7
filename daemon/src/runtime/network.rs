//! What an agent's commands may reach.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::path::Path;
use std::sync::LazyLock;

use muster_host::{env, ports};
use muster_protocol::NetworkMode;
use regex::Regex;

use super::Turn;

/// Files that name other registries, in a checkout or in the person's home.
const SETTINGS: &str = ".npmrc .yarnrc .yarnrc.yml bunfig.toml .bunfig.toml pnpm-workspace.yaml .cargo/config.toml \
    .cargo/config pyproject.toml uv.toml requirements.txt .config/uv/uv.toml .config/pip/pip.conf .pip/pip.conf \
    .config/go/env";

pub(super) struct Reach {
    /// `None` for any.
    pub hosts: Option<BTreeSet<String>>,
    /// On loopback.
    pub ports: BTreeSet<u16>,
}

impl Reach {
    pub fn of(turn: &Turn) -> Self {
        let addresses = match turn.network.mode {
            NetworkMode::Closed => Vec::new(),
            NetworkMode::Project | NetworkMode::Open => [registries(turn), turn.network.allow.clone()].concat(),
        };
        let (mut hosts, mut ports) = (BTreeSet::new(), BTreeSet::from_iter(turn.service_ports.iter().copied()));
        for address in addresses {
            let authority = address.rsplit("://").next().and_then(|rest| rest.split('/').next()).unwrap_or_default();
            let authority = authority.to_lowercase().replace("[::1]", "localhost");
            match authority.split_once(':').unwrap_or((&authority, "")) {
                ("localhost" | "127.0.0.1", port) => ports.extend(port.parse::<u16>()),
                (host, _) => hosts.extend([host.to_owned()]),
            }
        }
        Self { hosts: Some(hosts).filter(|_| turn.network.mode != NetworkMode::Open), ports }
    }

    /// Each port, under both names of loopback.
    pub fn loopback(&self) -> impl Iterator<Item = String> {
        self.ports.iter().flat_map(|port| ["127.0.0.1", "localhost"].map(|host| format!("{host}:{port}")))
    }

    /// On Linux, each command of Claude Code's or Codex's has a loopback of its own, and leaves it only through the
    /// sandbox's HTTP proxy. This script, run before a command, makes the ports of the real loopback appear there.
    pub fn forwards(&self, turn: &Turn) -> Option<String> {
        let target = |port: &u16| {
            let [v4, v6] = [ports::is_taken(Ipv4Addr::LOCALHOST, *port), ports::is_taken(Ipv6Addr::LOCALHOST, *port)];
            // A relay would keep the command from starting a server of its own there.
            let is_spare = turn.services_are_ready && turn.service_ports.contains(port) && !v4 && !v6;
            (!is_spare).then(|| format!("{}:{port}", if v6 && !v4 { "localhost" } else { "127.0.0.1" }))
        };
        let targets: Vec<String> = self.ports.iter().filter_map(target).collect();
        (cfg!(target_os = "linux") && !targets.is_empty())
            .then(|| include_str!("forwards.sh").replace("@TARGETS@", &targets.join(" ")))
    }
}

fn registries(turn: &Turn) -> Vec<String> {
    let home = env::inherited().get("HOME").map(Path::new);
    let folders = [turn.checkout.as_path()].into_iter().chain(home);
    let files = folders.flat_map(|folder| SETTINGS.split_whitespace().map(|name| folder.join(name)));
    let files = files.chain(std::env::var_os("CARGO_HOME").map(|cargo| Path::new(&cargo).join("config.toml")));
    let variables = env::inherited().iter().chain(&turn.env).map(|(name, value)| format!("{name}={value}"));
    let texts = files.filter_map(|file| std::fs::read_to_string(file).ok()).chain(variables);
    texts.flat_map(|text| named_in(&text)).chain(muster_host::registries::public().map(String::from)).collect()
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
    fn an_allowed_address_is_a_host_or_a_loopback_port() {
        let allow = ["https://API.acme.test/v1", "Localhost:5432", "[::1]:6379"].map(String::from).into();
        let network = Network { mode: NetworkMode::Project, allow };
        let Reach { hosts, ports } = Reach::of(&Turn { network, service_ports: vec![4000], ..Turn::default() });
        let hosts = hosts.unwrap();
        assert!(muster_host::registries::public().chain(["api.acme.test"]).all(|host| hosts.contains(host)));
        assert!(ports.is_superset(&[4000, 5432, 6379].into()), "{ports:?}");
    }
}
