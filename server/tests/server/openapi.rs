#[test]
fn the_dashboards_copy_of_the_document_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../web/openapi.json");
    let current = muster_server::openapi().to_pretty_json().unwrap() + "\n";
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    let stale = "web/openapi.json is stale: run `UPDATE_OPENAPI=1 cargo test -p muster-server openapi`";
    assert!(std::fs::read_to_string(path).unwrap() == current, "{stale}");
}
