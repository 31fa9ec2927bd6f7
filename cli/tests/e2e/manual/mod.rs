//! What the manual shows is true of the binary.
#![cfg(target_os = "linux")]

mod fixtures;
mod mentions;
mod own_build;
mod page;
mod project;
mod reader;
mod relay;

use page::Page;
use reader::Reader;

/// Makes a test of each page that needs a fixture.
macro_rules! fixtures {
    ($($test:ident: $page:literal => $fixture:path,)*) => {
        const WITH_FIXTURE: &[&str] = &[$($page),*];
        $(#[test]
        fn $test() {
            $fixture(Reader::new(Page::read($page))).finish();
        })*
    };
}

fixtures! {
    readme: "README.md" => fixtures::first_goal,
    readme_in_chinese: "README.zh-CN.md" => fixtures::first_goal,
    agent: "docs/agent.md" => fixtures::agent,
    api: "docs/api.md" => fixtures::api,
    browser: "docs/browser.md" => fixtures::browser,
    cli: "docs/cli.md" => fixtures::first_goal,
    delivery: "docs/delivery.md" => fixtures::delivery,
    deployment: "docs/deployment.md" => fixtures::deployment,
    mcp: "docs/mcp.md" => fixtures::mcp,
    plans: "docs/plans.md" => fixtures::plans,
    relay_between_two_machines: "docs/relay.md" => relay::manual,
    steering: "docs/steering.md" => fixtures::steering,
    dogfood_skill: "skills/muster-dogfood/SKILL.md" => fixtures::dogfood,
    relay_skill: "skills/muster-relay/SKILL.md" => relay::skill,
}

#[test]
fn every_other_page() {
    for page in Page::all().into_iter().filter(|page| !WITH_FIXTURE.contains(&page.name.as_str())) {
        Reader::new(page).finish();
    }
}

#[test]
#[should_panic(expected = "new.md: muster no-such-command")]
fn a_new_block_is_run_unasked() {
    let text = "1. Run:\n\n   ```\n   muster --version\n   muster no-such-command | cat && true\n   ```\n";
    Reader::new(Page::parse("new.md", text)).finish();
}

#[test]
#[should_panic(expected = "needs a stand-in")]
fn an_example_address_is_never_used_as_it_stands() {
    Reader::new(Page::parse("new.md", "```sh\necho https://muster.example\n```\n")).finish();
}

#[test]
fn the_plans_and_settings_shown_are_read() {
    use muster_formats::read;
    use muster_protocol::{MachineConfig, Plan, ProjectConfig};
    let mut checked = 0;
    for Page { name, blocks, .. } in Page::all() {
        for block in blocks {
            let bytes = block.text.as_bytes();
            if block.language == "yaml" && block.text.contains("subtasks:") {
                read::yaml::<Plan>(&name, bytes).unwrap();
                checked += 1;
            // The relay's own settings are put to use by its page's fixture.
            } else if block.language == "toml" && !block.text.starts_with("[dispatch]") {
                let (machine, project) =
                    (read::toml::<MachineConfig>(&name, bytes), read::toml::<ProjectConfig>(&name, bytes));
                assert!(machine.is_ok() || project.is_ok(), "{machine:?} {project:?}");
                checked += 1;
            }
        }
    }
    assert!(checked >= 10);
    muster_daemon::config::project(&page::root()).unwrap();
}
