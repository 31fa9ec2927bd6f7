//! A [`Policy`] as a Seatbelt profile. Paths travel as parameters, so no path can change the profile's meaning.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::{Policy, readable, real};

const PREAMBLE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem ipc-posix-shm pseudo-tty system-socket)
(allow signal process-info* (target same-sandbox))
(allow file-read* (literal "/"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (regex #"^/dev/(ttys[0-9]+|fd/[0-9]+)$"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.bsd.dirhelper") (global-name "com.apple.FSEvents"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
"#;
const READ: &str = "allow file-read*";
const WRITE: &str = "allow file-read* file-write* network-bind network-outbound";
const HIDE: &str = "deny file-read-data file-write* network-outbound";

#[cfg(target_os = "macos")]
pub(super) fn wrapper(policy: &Policy) -> Result<Vec<OsString>, super::SandboxError> {
    const PROGRAM: &str = "/usr/bin/sandbox-exec";
    if !Path::new(PROGRAM).exists() {
        return Err(super::SandboxError::Unavailable(format!("{PROGRAM} is missing")));
    }
    Ok([PROGRAM.into()].into_iter().chain(arguments(policy)).collect())
}

fn arguments(policy: &Policy) -> Vec<OsString> {
    let base = readable::base(&policy.search_path);
    let lists = [(READ, &base), (READ, &policy.read), (WRITE, &policy.write), (HIDE, &policy.hidden)];
    let mut rules: Vec<(&str, PathBuf)> =
        lists.iter().flat_map(|(rule, paths)| paths.iter().map(|path| (*rule, real(path)))).collect();
    // The last rule that matches wins, so a deeper path must come after the folders above it.
    rules.sort_by_key(|(_, path)| Path::components(path).count());

    let mut profile = String::from(PREAMBLE);
    let mut arguments = Vec::new();
    for (index, (rule, path)) in rules.into_iter().enumerate() {
        profile += &format!("({rule} (subpath (param \"P{index}\")))\n");
        let mut parameter = OsString::from(format!("-DP{index}="));
        parameter.push(path);
        arguments.push(parameter);
    }
    let ports = policy.ports.as_ref().map_or(vec!["*".into()], |ports| ports.iter().map(u16::to_string).collect());
    for port in ports {
        profile += &format!("(allow network-outbound (remote ip \"*:{port}\"))\n");
    }
    arguments.extend(["-p".into(), profile.into(), "--".into()]);
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The profile's lines, with each parameter replaced by its value.
    fn profile(policy: &Policy) -> Vec<String> {
        let arguments: Vec<String> = arguments(policy).into_iter().map(|arg| arg.into_string().unwrap()).collect();
        let mut profile = arguments[arguments.len() - 2].clone();
        assert!(!profile.contains("/absent"), "a path was written into the profile");
        for (name, value) in arguments.iter().filter_map(|arg| arg.strip_prefix("-D")?.split_once('=')) {
            profile = profile.replace(&format!("(subpath (param \"{name}\"))"), value);
        }
        profile.lines().map(String::from).collect()
    }

    #[test]
    fn a_worktree_is_writable_inside_a_hidden_home_inside_a_readable_folder() {
        let lines = profile(&Policy::default().write("/absent/home/w\")1").hide("/absent/home").read("/absent"));
        let ours: Vec<_> = lines.iter().filter(|line| line.contains("/absent")).cloned().collect();
        let expected =
            [format!("({READ} /absent)"), format!("({HIDE} /absent/home)"), format!("({WRITE} /absent/home/w\")1)")];
        assert_eq!(ours, expected);
        assert_eq!(lines[1], "(deny default)");
    }

    #[test]
    fn a_closed_network_allows_only_the_listed_ports() {
        let lines = profile(&Policy { ports: Some(vec![5432]), ..Policy::default() });
        let outbound: Vec<_> = lines.iter().filter(|line| line.contains("remote ip")).collect();
        assert_eq!(outbound, ["(allow network-outbound (remote ip \"*:5432\"))"]);
    }
}
