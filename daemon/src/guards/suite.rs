//! Tests that a change deleted, disabled or emptied. Tests are followed across files, so moving one is none of these.

use std::collections::HashMap;

use muster_protocol::Finding;

use super::file::File;
use super::finding;
use super::syntax::Test;
use crate::project::is_test_path;

/// Two bodies with this share of their words in common are the same test under a new name.
const SAME_TEST: f64 = 0.6;
/// Tests in these languages are not parsed, so only the loss of a whole file is seen.
const OTHER_LANGUAGES: [&str; 13] =
    ["java", "kt", "scala", "rb", "php", "cs", "swift", "c", "cc", "cpp", "exs", "bats", "sh"];

type Placed<'a> = (&'a File, &'a Test);

pub fn weakened(files: &[File]) -> Vec<Finding> {
    let mut old: Vec<Placed> =
        files.iter().flat_map(|file| file.before.tests.iter().map(move |test| (file, test))).collect();
    let mut by_name: HashMap<&str, Vec<Placed>> = HashMap::new();
    for file in files {
        for test in &file.after.tests {
            by_name.entry(&test.name).or_default().push((file, test));
        }
    }

    let mut pairs = Vec::new();
    // A test that stayed as it was is paired first, so that its namesake elsewhere cannot take its place.
    for exact in [true, false] {
        old.retain(|(_, test)| {
            let Some(namesakes) = by_name.get_mut(test.name.as_str()) else { return true };
            let found =
                namesakes.iter().position(|(_, new)| !exact || (new.words == test.words && new.off == test.off));
            found.map(|at| pairs.push((*test, namesakes.swap_remove(at)))).is_none()
        });
    }
    let mut unpaired: Vec<Placed> = by_name.into_values().flatten().collect();
    unpaired.sort_by_key(|(file, test)| (file.path(), test.line));
    let mut findings = Vec::new();
    for (file, test) in old {
        let likeness = unpaired.iter().map(|new| likeness(test, new)).enumerate();
        match likeness.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, likeness)| *likeness >= SAME_TEST) {
            Some((at, _)) => pairs.push((test, unpaired.swap_remove(at))),
            None if test.off.is_empty() => {
                let path = file.old_path.as_deref().unwrap_or("");
                findings.push(finding(
                    path,
                    None,
                    format!("The test `{}` is gone, or no longer collected.", test.name),
                ));
            }
            None => {}
        }
    }

    for (old, (file, new)) in pairs {
        let lost_assertions = old.assertions > 0 && new.assertions == 0 && new.calls.is_subset(&old.calls);
        let problem = match new.off.difference(&old.off).next() {
            Some(mark) => format!("The test `{}` is disabled by `{mark}`.", new.name),
            None if lost_assertions => format!("The test `{}` no longer asserts anything.", new.name),
            None => continue,
        };
        findings.push(finding(file.path(), Some(new.line), problem));
    }
    findings.extend(files.iter().flat_map(|file| whole_file(file, files)));
    findings
}

/// How alike `old` is to a new test, or to a helper of that test's into which its body has moved.
fn likeness(old: &Test, (file, new): &Placed) -> f64 {
    let still_asserts = |helper: &&Test| helper.off.is_empty() && helper.assertions >= old.assertions.min(1);
    let helpers = file.after.helpers.iter().filter(|helper| new.calls.contains(&helper.name)).filter(still_asserts);
    helpers.chain([*new]).map(|body| old.likeness(body)).fold(0.0, f64::max)
}

/// What switches off tests that the change does not touch.
fn whole_file(file: &File, files: &[File]) -> Vec<Finding> {
    let (before, after) = (&file.before, &file.after);
    let mut findings = Vec::new();
    if let Some(line) = after.only.filter(|_| before.only.is_none()) {
        findings.push(finding(file.path(), Some(line), "`only` disables the other tests."));
    }
    // The tests of a module whose own file is in the change are followed one by one.
    let is_changed = |module: &str| {
        let own = [format!("/{module}.rs"), format!("/{module}/mod.rs")];
        files.iter().any(|file| {
            file.old_path != file.new_path && file.old_path.iter().any(|path| own.iter().any(|own| path.ends_with(own)))
        })
    };
    let is_declared = |module: &String| files.iter().any(|file| file.after.test_modules.contains(module));
    for module in before.test_modules.iter().filter(|module| !is_declared(module) && !is_changed(module)) {
        findings.push(finding(file.path(), None, format!("The test module `{module}` is no longer compiled.")));
    }
    let is_unparsed_test =
        |path: &String| is_test_path(path) && path.rsplit('.').next().is_some_and(|end| OTHER_LANGUAGES.contains(&end));
    if file.old_path.as_ref().is_some_and(is_unparsed_test) && !file.new_path.as_ref().is_some_and(is_unparsed_test) {
        findings.push(finding(file.path(), None, "This test file is gone."));
    }
    findings
}
