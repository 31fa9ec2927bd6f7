//! The person's `.npmrc`, less the tokens that no install needs.

use crate::registries::NPM as PUBLIC;

/// The host of each registry that the file installs from, and whether that is only for a scope.
fn registries(npmrc: &str) -> impl Iterator<Item = (&str, bool)> {
    npmrc.lines().filter(|line| !is_comment(line)).filter_map(|line| {
        let (name, url) = line.split_once('=')?;
        let scope = name.trim().strip_suffix("registry")?;
        Some((host(url.split_once("//")?.1), !scope.is_empty()))
    })
}

fn host(address: &str) -> &str {
    address.split(['/', '"', '\'']).next().unwrap_or_default().trim()
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with(['#', ';'])
}

/// The settings in `own`, with a token only if that file or the `project`'s sends installs to its host. For the public
/// registry, `own` must do so for a scope. Comments are left out, since they may hold an earlier token.
pub(super) fn for_installs(own: &str, project: &str) -> String {
    let is_private = |(host, _): &(&str, bool)| *host != PUBLIC;
    let own_used = registries(own).filter(|registry| is_private(registry) || registry.1);
    let used: Vec<_> = own_used.chain(registries(project).filter(is_private)).collect();
    let is_wanted = |line: &&str| match line.trim_start().strip_prefix("//") {
        Some(address) => used.iter().any(|(used, _)| *used == host(address)),
        // `_authToken`, `_auth` and `_password` with no host are the default registry's.
        None if line.trim_start().starts_with('_') => used.iter().any(|(_, is_scoped)| !is_scoped),
        None => !is_comment(line),
    };
    own.lines().filter(is_wanted).flat_map(|line| [line, "\n"]).collect()
}

/// Whether `own` holds a credential that `kept` does not.
pub(super) fn withholds(own: &str, kept: &str) -> bool {
    let is_credential = |line: &&str| line.contains("_auth") || line.contains("_password");
    own.lines().filter(is_credential).count() > kept.lines().filter(is_credential).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_kept_only_for_a_registry_that_is_installed_from() {
        let (private, public) = ("//npm.acme.test/:_authToken=secret", format!("//{PUBLIC}/:_authToken=secret"));
        let (by_default, by_scope) = (format!("registry=https://{PUBLIC}/"), format!("@a:registry=https://{PUBLIC}"));
        for (token, setting, project, is_kept) in [
            (private, "@acme:registry=https://npm.acme.test/", "", true),
            (private, "", "registry = \"https://npm.acme.test\"", true),
            (private, "", "", false),
            (private, "; registry=https://npm.acme.test/", "", false),
            (private, "registry=https://npm.acme.test.example/", "", false),
            ("# //npm.acme.test/:_authToken=secret", "", "", false),
            (&public, &by_scope, "", true),
            (&public, &by_default, &by_scope, false),
            ("_authToken=secret", "registry=https://npm.acme.test/", "", true),
            ("_authToken=secret", &by_default, "", false),
        ] {
            let own = format!("fund=false\r\n{setting}\r\n{token}");
            let kept = for_installs(&own, project);
            assert!(kept.starts_with("fund=false\n"), "{kept}");
            assert_eq!((kept.contains("secret"), withholds(&own, &kept)), (is_kept, !is_kept), "{own}\n{project}");
        }
    }
}
