//! `service`: have systemd or launchd keep Muster running for this user.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Parser;
use muster_host::home::Home;
use muster_host::{disk, env};
use serde_json::json;

use crate::client::variable;
use crate::exit::bad_input;
use crate::ui;

#[derive(clap::Subcommand)]
pub enum Service {
    /// Write the service, with your PATH and this home, and start it
    #[command(after_help = "Examples:
  muster service install
  muster service install daemon -- --repo /srv/shop --slots 8
  muster service install server --print")]
    Install {
        #[command(flatten)]
        unit: Unit,
        /// Print the service's file, and change nothing
        #[arg(long)]
        print: bool,
        /// Write the file, but do not start the service
        #[arg(long, conflicts_with = "print")]
        no_start: bool,
        /// Options for that command
        #[arg(last = true)]
        options: Vec<String>,
    },
    /// Stop the service and remove its file
    #[command(after_help = "Example:\n  muster service uninstall daemon")]
    Uninstall(Unit),
}

#[derive(clap::Args)]
pub struct Unit {
    /// The command that the service runs
    #[arg(default_value = "up", value_parser = ["up", "server", "daemon"])]
    command: String,
    /// The service manager
    #[arg(long, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
    manager: Manager,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

/// What the service runs.
struct Program {
    argv: Vec<String>,
    env: BTreeMap<String, String>,
    folder: String,
}

pub fn service(command: Service, json: bool) -> anyhow::Result<ExitCode> {
    match command {
        Service::Install { unit, print, no_start, options } => {
            let (path, text) = (unit.path()?, unit.text(&unit.program(options)?)?);
            if print {
                return ui::result(json, &json!({ "path": path, "text": text }), |_| text.clone());
            }
            std::fs::create_dir_all(path.parent().unwrap_or(&path))?;
            // Private, since the environment can hold a proxy's or a database's password.
            disk::write_private(&path, text.as_bytes()).with_context(|| format!("cannot write {}", path.display()))?;
            if !no_start {
                unit.start()
                    .with_context(|| format!("{} is written, but the service did not start", path.display()))?;
            }
            let done = if no_start { "Wrote" } else { "Installed and started" };
            ui::result(json, &json!({ "path": path, "started": !no_start }), |_| format!("{done} {}", path.display()))
        }
        Service::Uninstall(unit) => {
            let path = unit.path()?;
            if !path.exists() {
                return Err(bad_input(format!("there is no service at {}", path.display())));
            }
            if let Err(error) = unit.stop() {
                ui::write_message(&ui::goal::notice(&format!("{error:#}")));
            }
            std::fs::remove_file(&path)?;
            ui::result(json, &json!({ "removed": path }), |_| format!("Removed {}", path.display()))
        }
    }
}

impl Unit {
    fn name(&self) -> String {
        format!("muster-{}", self.command)
    }

    fn path(&self) -> anyhow::Result<PathBuf> {
        let user_home = std::env::home_dir().context("this user has no home folder; set HOME")?;
        Ok(match self.manager {
            Manager::Launchd => user_home.join(format!("Library/LaunchAgents/{}.plist", self.name())),
            Manager::Systemd => {
                let config = variable("XDG_CONFIG_HOME").map_or_else(|| user_home.join(".config"), PathBuf::from);
                config.join(format!("systemd/user/{}.service", self.name()))
            }
        })
    }

    fn program(&self, options: Vec<String>) -> anyhow::Result<Program> {
        let mut argv = vec![std::env::current_exe()?.display().to_string(), self.command.clone()];
        argv.extend(options);
        // A mistake would otherwise show only as a service that keeps restarting.
        super::Cli::try_parse_from(&argv)
            .map_err(|error| bad_input(error.to_string().trim_start_matches("error: ").trim()))?;
        if argv.iter().any(|word| ["--join", "--detach", "-d"].contains(&word.split('=').next().unwrap_or(word))) {
            return Err(bad_input(
                "a service starts many times, in the foreground: leave out --detach, and join by hand first",
            ));
        }
        // A service manager gives a bare environment, in which the agent CLIs and their logins would not be found.
        let settings = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "MUSTER_DATABASE_URL", "MUSTER_LOG", "MUSTER_LOG_FORMAT"];
        let mut env = env::matching(|name| env::is_allowed(name) && name != "TMPDIR" || settings.contains(&name));
        env.insert("MUSTER_HOME".to_owned(), Home::locate()?.root().display().to_string());
        Ok(Program { argv, env, folder: std::env::current_dir()?.display().to_string() })
    }

    fn text(&self, program: &Program) -> anyhow::Result<String> {
        Ok(match self.manager {
            Manager::Systemd => systemd_unit(&self.command, program),
            Manager::Launchd => {
                let log = Home::locate()?.folder("logs")?.join(format!("{}.log", self.command));
                launchd_plist(&self.name(), program, &log.display().to_string())
            }
        })
    }

    fn start(&self) -> anyhow::Result<()> {
        match self.manager {
            Manager::Systemd => {
                manage(&["systemctl", "--user", "daemon-reload"])?;
                manage(&["systemctl", "--user", "enable", &self.name()])?;
                manage(&["systemctl", "--user", "restart", &self.name()])
            }
            Manager::Launchd => {
                // This fails unless an earlier install is loaded, which is all that it is for.
                let _ = self.stop();
                manage(&["launchctl", "bootstrap", &launchd_domain(), &self.path()?.display().to_string()])
            }
        }
    }

    fn stop(&self) -> anyhow::Result<()> {
        match self.manager {
            Manager::Systemd => manage(&["systemctl", "--user", "disable", "--now", &self.name()]),
            Manager::Launchd => manage(&["launchctl", "bootout", &format!("{}/{}", launchd_domain(), self.name())]),
        }
    }
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn manage(argv: &[&str]) -> anyhow::Result<()> {
    let line = argv.join(" ");
    let output = std::process::Command::new(argv[0])
        .args(&argv[1..])
        .output()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(output.status.success(), "`{line}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

/// systemd reads JSON's escapes inside quotes. `%` is special everywhere, and `$` in a command line.
fn systemd_unit(command: &str, program: &Program) -> String {
    let quote = |text: &str| json!(text).to_string().replace('%', "%%");
    let start: Vec<String> = program.argv.iter().map(|word| quote(word).replace('$', "$$")).collect();
    let env: String = program
        .env
        .iter()
        .map(|(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}"))))
        .collect();
    let (start, folder) = (start.join(" "), program.folder.replace('%', "%%"));
    // KillMode=mixed sends the stop signal to Muster alone, so that it can save its agents' work.
    format!(
        "[Unit]\nDescription=muster {command}\n\n[Service]\nExecStart={start}\nWorkingDirectory=-{folder}\n{env}\
         KillMode=mixed\nRestart=on-failure\nRestartSec=2\n\n[Install]\nWantedBy=default.target\n"
    )
}

fn launchd_plist(label: &str, program: &Program, log: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let argv: String = program.argv.iter().map(|word| format!("    {}\n", string(word))).collect();
    let env: String =
        program.env.iter().map(|(name, value)| format!("    <key>{name}</key>{}\n", string(value))).collect();
    let [label, folder, log] = [label, &program.folder, log].map(string);
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key>{label}
  <key>ProgramArguments</key>
  <array>
{argv}  </array>
  <key>EnvironmentVariables</key>
  <dict>
{env}  </dict>
  <key>WorkingDirectory</key>{folder}
  <key>StandardErrorPath</key>{log}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict>
</plist>
"#
    )
}
