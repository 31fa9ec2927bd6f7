//! Makes sure that a release binary has the dashboard, even when it is built by `cargo install` alone.

use std::path::Path;
use std::process::Command;

fn main() -> Result<(), String> {
    println!("cargo::rerun-if-changed=../migrations");
    // A debug build reads the dashboard from disk at run time.
    if std::env::var("PROFILE").as_deref() != Ok("release") {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=../web/dist");
    if Path::new("../web/dist/index.html").exists() {
        return Ok(());
    }
    for args in [&["ci", "--include=dev"][..], &["run", "build"]] {
        let status = Command::new("npm").args(args).current_dir("../web").status().map_err(|error| {
            format!("building the dashboard needs npm ({error}); install Node.js 20.19 or later, then try again")
        })?;
        if !status.success() {
            return Err(format!("`npm {}` failed in web/; its output is above", args.join(" ")));
        }
    }
    Ok(())
}
