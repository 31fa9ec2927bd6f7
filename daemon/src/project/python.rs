//! Setup and test commands for uv, Poetry and pip.

use super::detect::Found;
use super::files::Files;

/// The extras, dependency groups and requirements files that usually hold what tests need, likeliest first.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
const TEST_FOLDERS: [&str; 3] = ["tests", "test", "testing"];

struct PyProject(toml::Table);

impl PyProject {
    fn get(&self, path: &str) -> Option<&toml::Value> {
        let mut keys = path.split('.');
        let first = self.0.get(keys.next()?)?;
        keys.try_fold(first, |table, key| table.get(key))
    }

    fn has(&self, path: &str) -> bool {
        self.get(path).is_some()
    }

    fn test_group(&self, table: &str) -> Option<&'static str> {
        TEST_GROUPS.into_iter().find(|group| self.has(&format!("{table}.{group}")))
    }
}

enum Runner {
    Pytest {
        declared: bool,
    },
    /// The arguments for `python`.
    Other(String),
}

pub(super) fn python(files: &Files) -> Option<Found> {
    let pyproject = PyProject(files.text("pyproject.toml").parse().unwrap_or_default());
    let requirements = requirements(files);
    let package = pyproject.has("project") || pyproject.has("build-system") || files.has("setup.py");
    let uv = files.has("uv.lock") || pyproject.has("tool.uv") && !files.has("poetry.lock");
    let poetry = files.has("poetry.lock") || pyproject.has("tool.poetry");
    if !package && !uv && !poetry && requirements.is_empty() {
        return None;
    }
    let extra = pyproject.test_group("project.optional-dependencies");
    let group = pyproject.test_group("dependency-groups");
    let runner = runner(files, &requirements);
    let pytest = matches!(runner, Some(Runner::Pytest { .. }));
    let undeclared = matches!(runner, Some(Runner::Pytest { declared: false }));

    let (setup, run) = if uv {
        let mut setup = String::from(if files.has("uv.lock") { "uv sync --frozen" } else { "uv sync" });
        setup.extend(pyproject.has("tool.uv.workspace").then_some(" --all-packages"));
        setup.extend(extra.map(|extra| format!(" --extra {extra}")));
        setup.extend(group.filter(|group| *group != "dev").map(|group| format!(" --group {group}")));
        (setup, if undeclared { "uv run --no-sync --with pytest " } else { "uv run --no-sync " })
    } else if poetry {
        let mut setup = String::from("poetry install --no-interaction");
        setup.extend(extra.map(|extra| format!(" --extras {extra}")));
        setup.extend(undeclared.then_some(" && poetry run python -m pip install --quiet pytest"));
        (setup, "poetry run ")
    } else {
        let mut wanted: Vec<String> = requirements.iter().map(|file| format!("-r {file}")).collect();
        wanted.extend(package.then(|| extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'"))));
        // Only the newest pip reads dependency groups itself.
        let members = group.and_then(|group| pyproject.get(&format!("dependency-groups.{group}"))?.as_array());
        let members = members.into_iter().flatten().filter_map(toml::Value::as_str);
        wanted.extend(members.filter_map(|member| shlex::try_quote(member).ok()).map(String::from));
        wanted.extend(pytest.then(|| "pytest".into()));
        (format!("python3 -m venv .venv && .venv/bin/python -m pip install --quiet {}", wanted.join(" ")), ".venv/bin/")
    };
    let test = runner.map(|runner| match runner {
        Runner::Pytest { .. } => format!("{run}python -m pytest"),
        Runner::Other(arguments) => format!("{run}python {arguments}"),
    });
    let tools = [("ruff", "ruff check ."), ("mypy", "mypy .")];
    let used = tools.into_iter().filter(|(tool, _)| pyproject.has(&format!("tool.{tool}")));
    Some(Found {
        setup: Some(setup),
        test,
        checks: used.map(|(tool, line)| (tool.into(), format!("{run}{line}"))).collect(),
    })
}

/// The main requirements file, and the likeliest one for tests.
fn requirements(files: &Files) -> Vec<String> {
    let inner = files.subfolder("requirements");
    let exists =
        |path: &String| path.strip_prefix("requirements/").map_or_else(|| files.has(path), |name| inner.has(name));
    let spellings = |group| {
        let spellings = ["requirements-*", "requirements_*", "*-requirements", "*_requirements", "requirements/*"];
        spellings.map(|spelling| spelling.replace('*', group) + ".txt")
    };
    let main = ["requirements.txt", "requirements/base.txt"].map(String::from).into_iter().find(exists);
    main.into_iter().chain(TEST_GROUPS.into_iter().flat_map(spellings).find(exists)).collect()
}

fn runner(files: &Files, requirements: &[String]) -> Option<Runner> {
    let mut declarations =
        ["pyproject.toml", "uv.lock", "poetry.lock"].into_iter().chain(requirements.iter().map(String::as_str));
    // `[tool.pytest]` configures it, and does not install it.
    let installs = |line: &str| line.contains("pytest") && !line.trim_start().starts_with(['[', '#']);
    if declarations.any(|file| files.text(file).lines().any(installs)) {
        return Some(Runner::Pytest { declared: true });
    }
    if files.has("manage.py") {
        return Some(Runner::Other("manage.py test".into()));
    }
    let is_test = |name: &&str| name.ends_with(".py") && (name.starts_with("test") || name.ends_with("_test.py"));
    let name = TEST_FOLDERS.into_iter().find(|name| files.has(name));
    let inner = name.map(|name| files.subfolder(name));
    let folder = inner.as_ref().unwrap_or(files);
    let tests: Vec<&str> = folder.names().filter(is_test).collect();
    // The standard library's runner needs nothing installed, but finds only flat folders of its own kind of test.
    let is_plain = |name: &&str| {
        let text = folder.text(name);
        name.starts_with("test")
            && text.contains("unittest")
            && !text.contains("pytest")
            && !text.contains("\ndef test")
    };
    let flat = name.is_none() || folder.folders().all(|name| name == "__pycache__");
    if !tests.is_empty() && flat && tests.iter().all(is_plain) {
        let start = name.filter(|_| !folder.has("__init__.py")).map(|name| format!(" -s {name}"));
        return Some(Runner::Other(format!("-m unittest discover{}", start.unwrap_or_default())));
    }
    let holds_tests = |files: Files| files.names().any(|name| is_test(&name) || TEST_FOLDERS.contains(&name));
    let tested = name.is_some() || !tests.is_empty() || files.folders().any(|name| holds_tests(files.subfolder(name)));
    tested.then_some(Runner::Pytest { declared: false })
}
