//! Commands that no task needs. This catches a model's blunder; the sandbox is what stops an attack.

use super::command_line;

const WRAPPERS: [&str; 14] =
    ["sudo", "doas", "env", "command", "exec", "nohup", "nice", "time", "then", "do", "else", "if", "!", "{"];
const DISKS: [&str; 7] = ["/dev/sd", "/dev/hd", "/dev/vd", "/dev/xvd", "/dev/nvme", "/dev/mmcblk", "/dev/disk"];

/// What `line` would destroy, if that is plain to see.
pub(super) fn reason(line: &str) -> Option<&'static str> {
    if line.split_whitespace().collect::<String>().starts_with(":(){:|:&") {
        return Some("it is a fork bomb");
    }
    command_line::parse(line).commands.iter().find_map(|words| simple(words))
}

fn simple(words: &[String]) -> Option<&'static str> {
    let prefix = |word: &&str| WRAPPERS.contains(word) || word.contains('=') || word.starts_with('-');
    let mut words = words.iter().map(String::as_str).skip_while(prefix);
    let program = words.next()?.rsplit('/').next()?;
    let args: Vec<_> = words.collect();
    let has = |word| args.contains(&word);
    let short = |flag| args.iter().any(|arg| arg.starts_with('-') && !arg.starts_with("--") && arg.contains(flag));
    let recursive = short('r') || short('R') || has("--recursive");
    let writes_disk = |arg: &&str| {
        let target = arg.strip_prefix('>').or(arg.strip_prefix("of="));
        target.is_some_and(|target| DISKS.iter().any(|disk| target.starts_with(disk)))
    };
    match program {
        _ if args.iter().any(writes_disk) => Some("it overwrites a disk"),
        "sh" | "bash" | "zsh" | "dash" if short('c') => args.iter().find_map(|script| reason(script)),
        "rm" if recursive && args.iter().any(|arg| is_vital(arg) || is_whole_project(arg)) => {
            Some("it deletes a system, home or repository folder")
        }
        "chmod" | "chown" | "chgrp" if recursive && args.iter().any(|arg| is_vital(arg)) => {
            Some("it changes the permissions of a system or home folder")
        }
        "find" if has("-delete") && args.first().is_some_and(|start| is_vital(start)) => {
            Some("it deletes a system or home folder")
        }
        "wipefs" | "fdisk" | "parted" => Some("it erases a disk"),
        _ if program.starts_with("mkfs") => Some("it erases a disk"),
        "shutdown" | "reboot" | "halt" | "poweroff" => Some("it stops the machine"),
        "kill" if args.len() > 1 && args.last() == Some(&"-1") => Some("it ends every process"),
        "git" if has("push") && (has("--force") || short('f')) => Some("it overwrites a remote's history"),
        _ => None,
    }
}

/// The root, a system folder or the home folder, or everything in one.
fn is_vital(path: &str) -> bool {
    const VITAL: [&str; 18] = [
        "", "~", "$HOME", "${HOME}", "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/opt", "/root", "/sbin",
        "/tmp", "/usr", "/var", "/Users", "/System",
    ];
    path.starts_with(['/', '~', '$']) && VITAL.contains(&path.trim_end_matches(['*', '/', '.']))
}

fn is_whole_project(path: &str) -> bool {
    matches!(path.trim_start_matches("./").trim_end_matches(['*', '/']), ".git" | "..")
}

#[cfg(test)]
mod tests {
    use super::reason;

    #[test]
    fn plain_destruction_is_refused_and_ordinary_work_is_not() {
        for line in [
            "rm -rf /",
            "cd src && sudo /bin/rm -r -f \"$HOME\"/*",
            "X=1 rm --recursive ~/",
            "bash -c 'rm -fr .git'",
            "echo $(mkfs.ext4 /dev/sda1)",
            "dd if=/dev/zero of=/dev/nvme0n1",
            "cat x > /dev/sda",
            ":(){ :|:& };:",
            "git push -f origin main",
            "chmod -R 777 /",
        ] {
            assert!(reason(line).is_some(), "{line}");
        }
        for line in [
            "rm -rf target /tmp/scratch ./build/*",
            "echo 'rm -rf /' # reboot",
            "grep -r shutdown /etc",
            "dd if=a of=/dev/null",
            "kill -1 42",
            "chmod -R u+w .",
        ] {
            assert_eq!(reason(line), None, "{line}");
        }
    }
}
