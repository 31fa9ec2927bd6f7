//! Where package managers download from by default.

/// Anyone installs from here with no token, and whoever has published here has one.
pub(crate) const NPM: &str = "registry.npmjs.org";
const OTHERS: &str = "registry.yarnpkg.com repo.yarnpkg.com npm.jsr.io pypi.org files.pythonhosted.org crates.io \
    index.crates.io static.crates.io proxy.golang.org sum.golang.org rubygems.org \
    index.rubygems.org repo.maven.apache.org repo1.maven.org plugins.gradle.org";

/// The hosts that npm, Yarn, Bun, pip, uv, Poetry, Cargo, Go, Bundler, Maven and Gradle use.
pub fn public() -> impl Iterator<Item = &'static str> {
    OTHERS.split_whitespace().chain([NPM])
}
