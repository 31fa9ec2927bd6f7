//! Skills compiled into the program, of which the model chooses one. Configure the model as for `basic`.

use muster_agent::{Agent, Endpoint, Skills};

#[tokio::main(flavor = "current_thread")]
async fn main() -> muster_agent::Result<()> {
    let skills = Skills::memory([
        ("words/SKILL.md", "---\ndescription: Counts words.\n---\nGive the text to count_sh on stdin."),
        ("words/scripts/count.sh", "wc -w"),
        ("commits/SKILL.md", "---\ndescription: Writes commit messages.\n---\nFollow style.md."),
        ("commits/style.md", "A short imperative subject, and a body that says why."),
    ]);
    println!("As a ZIP archive they take {} bytes.", skills.to_zip().await?.len());
    let agent = Agent::new(Endpoint::from_env()?).skills(skills);
    println!("{}", agent.run("How many words are in: the quick brown fox?").await?.text);
    Ok(())
}
