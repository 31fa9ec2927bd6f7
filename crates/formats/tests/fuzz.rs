//! Seeded random input for the parsers that Muster wrote. `FUZZ_ROUNDS` makes the run longer.

use muster_formats::redact::{Redactor, env_secrets};
use muster_formats::scope::Scope;
use muster_formats::{frontmatter, read};

/// Texts joined from `pieces`, which are separated by `§`.
fn texts(pieces: &str, longest: usize) -> impl Iterator<Item = String> {
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(3000, |rounds| rounds.parse().expect("FUZZ_ROUNDS is a number"));
    let (pieces, mut random): (Vec<&str>, _) = (pieces.split('§').collect(), fastrand::Rng::with_seed(7));
    (0..rounds).map(move |_| (0..random.usize(1..=longest)).map(|_| pieces[random.usize(..pieces.len())]).collect())
}

#[test]
fn no_header_swallows_the_body_or_reads_otherwise_from_windows() {
    let pieces = "\n§\n§\n  §\t§ §: §：§description§tools§user§- §[§]§{§}§\"§'§|§>§#§ # §&a§*a§<example>§</example>§(§)§,§验§\u{a0}§\\§~";
    for header in texts(pieces, 24) {
        let file = format!("---\nname: a\n{header}\n---\nBody");
        let read = frontmatter::parse("f", file.as_bytes()).unwrap();
        assert_eq!(read.body, "Body", "{file}");
        assert_eq!(
            frontmatter::parse("f", format!("\u{feff}{}", file.replace('\n', "\r\n")).as_bytes()).unwrap(),
            read
        );
        assert!(read.list("tools").iter().flatten().all(|tool| !tool.is_empty()), "{file}");
        if let Err(error) = read::yaml::<serde_json::Value>("f", header.as_bytes()) {
            assert!(!error.message.is_empty());
        }
    }
}

#[test]
fn a_known_secret_never_survives() {
    let redactor = Redactor::new(["Zq81kkdPw3", "81kkdPw3é9"]);
    for text in texts("Zq81kkdPw3§é9§sk-ant-§Q7K2M9Z4T6B8§://§:§@§\n§ §API_KEY=§\"§'§ #§验", 12) {
        assert!(!redactor.redact(&text).contains("Zq81kkdPw3"), "{text}");
        assert!(env_secrets(&text).iter().all(|secret| secret.len() >= 8 && text.contains(secret)), "{text}");
    }
}

#[test]
fn scopes_that_share_a_path_may_overlap() {
    let paths = ["a", "b", "ab", "a/a", "a/b", "b/a", "a/b/a", "ab/b", "a.b/a"];
    let scopes: Vec<_> = texts("a§b§/§/§*§**§?§{a,b}§{a/b,b}§[ab]§.", 4)
        .filter_map(|text| Some((Scope::new([&text]).ok()?, text)))
        .collect();
    for pair in scopes.windows(2) {
        let is_shared = paths.iter().any(|path| pair[0].0.contains(path) && pair[1].0.contains(path));
        assert!(!is_shared || pair[0].0.may_overlap(&pair[1].0), "{} and {}", pair[0].1, pair[1].1);
    }
}
