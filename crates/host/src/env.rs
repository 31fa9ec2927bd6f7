//! The allow-list for a child's environment.

use std::collections::BTreeMap;
use std::sync::LazyLock;

/// Environment variables by name.
pub type Env = BTreeMap<String, String>;

/// Who the person is, and their locale.
const SESSION: &str = "HOME USER LOGNAME SHELL LANG LANGUAGE TZ PATH TMPDIR \
    XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME";
/// How the network is reached and trusted.
const NETWORK: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy \
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE \
    GIT_SSL_CAINFO PIP_CERT CARGO_HTTP_CAINFO UV_NATIVE_TLS UV_SYSTEM_CERTS";
/// Where packages come from.
const REGISTRIES: &str = "npm_config_registry NPM_CONFIG_REGISTRY COREPACK_NPM_REGISTRY YARN_NPM_REGISTRY_SERVER \
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST UV_INDEX UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL \
    GOPROXY GOPRIVATE GONOPROXY GONOSUMDB GOSUMDB GOFLAGS";
/// Variables that name the folder of a toolchain.
pub(crate) const TOOLCHAIN_FOLDERS: &str =
    "RUSTUP_HOME PYENV_ROOT NVM_DIR VOLTA_HOME FNM_DIR ASDF_DIR ASDF_DATA_DIR MISE_DATA_DIR GOROOT JAVA_HOME";
/// Which version of a toolchain is meant.
const VERSIONS: &str = "RUSTUP_TOOLCHAIN PYENV_VERSION GOTOOLCHAIN DEVELOPER_DIR SDKROOT";

/// Whether a child inherits the variable `name` without being asked to.
pub fn is_allowed(name: &str) -> bool {
    let lists = [SESSION, NETWORK, REGISTRIES, TOOLCHAIN_FOLDERS, VERSIONS];
    name.starts_with("LC_") || lists.iter().flat_map(|list| list.split_whitespace()).any(|allowed| allowed == name)
}

/// The allowed part of this process's environment: what every [`Command`](crate::process::Command) starts with.
pub fn inherited() -> &'static Env {
    static INHERITED: LazyLock<Env> = LazyLock::new(|| matching(is_allowed));
    &INHERITED
}

/// This process's variables whose names `wanted` accepts. Muster's own token is never among them.
pub fn matching(wanted: impl Fn(&str) -> bool) -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| name != TOKEN && wanted(name))
        .collect()
}

/// The variable that no child ever receives.
pub(crate) const TOKEN: &str = "MUSTER_TOKEN";
