//! A built-in runtime's model, from its table in `config.toml` and from the environment.

use muster_agent::tools::{TAVILY_URL, web_search};
use muster_agent::{Agent, Api, Endpoint, FnTool};
use muster_host::env::{self, Env};
use muster_host::home::Home;
use muster_protocol::{MachineConfig, RuntimeConfig, RuntimeKind};

use crate::runtime::{Facts, Runtime, discover};

/// The runtime that `OPENAI_API_MODEL` describes, if it is set.
pub fn from_env() -> Option<RuntimeConfig> {
    let config = discover::plain(RuntimeKind::Builtin);
    inherited_env(&config).get("OPENAI_API_MODEL").is_some_and(|model| !model.trim().is_empty()).then_some(config)
}

/// The daemon's variables that this runtime reads.
pub fn inherited_env(config: &RuntimeConfig) -> Env {
    // A vendor's key is not sent to an address from `config.toml` unless `api_key_env` says so.
    let key = (config.base_url.is_none() || config.api_key_env.is_some()).then(|| key_variable(config));
    env::matching(|name| {
        Some(name) == key || ["OPENAI_API_BASE", "OPENAI_API_MODEL"].contains(&name) || name.starts_with("TAVILY_API_")
    })
}

fn key_variable(config: &RuntimeConfig) -> &str {
    let usual = if api(config) == Ok(Api::Anthropic) { "ANTHROPIC_API_KEY" } else { "OPENAI_API_KEY" };
    config.api_key_env.as_deref().unwrap_or(usual)
}

fn api(config: &RuntimeConfig) -> Result<Api, String> {
    match config.api.as_deref().map(|name| name.trim().to_lowercase()).as_deref() {
        None | Some("openai") => Ok(Api::OpenAi),
        Some("anthropic") => Ok(Api::Anthropic),
        Some(other) => Err(format!("`api` is \"{other}\": make it \"openai\" or \"anthropic\"")),
    }
}

/// What a built-in runtime's agents are made from.
pub struct Settings {
    pub model: String,
    pub endpoint: Endpoint,
    /// There when `TAVILY_API_KEY` is set.
    pub web_search: Option<FnTool>,
    config: RuntimeConfig,
}

impl Settings {
    /// Those of the built-in runtime called `name`, or else of the first one, or else of the environment's model.
    pub fn find(machine: &MachineConfig, home: &Home, name: Option<&str>, model: Option<&str>) -> Result<Self, String> {
        let table = || machine.runtimes.iter().flatten().filter(|(_, config)| config.kind == RuntimeKind::Builtin);
        let (name, config) = match (table().find(|(known, _)| name.is_none_or(|name| name == *known)), name) {
            (Some((name, config)), _) => (name.as_str(), config.clone()),
            (None, None | Some("builtin")) if model.is_some() || from_env().is_some() => {
                ("builtin", discover::plain(RuntimeKind::Builtin))
            }
            (None, Some(name)) => {
                let known: Vec<_> = table().map(|(known, _)| format!("`{known}`")).collect();
                let mend = if known.is_empty() { "add one".into() } else { format!("choose {}", known.join(" or ")) };
                return Err(format!("config.toml has no runtime `{name}` with kind = \"builtin\": {mend}"));
            }
            (None, None) => {
                return Err(
                    "no model is configured: set OPENAI_API_MODEL with OPENAI_API_BASE or OPENAI_API_KEY, or add \
                            a runtime with kind = \"builtin\" to config.toml"
                        .into(),
                );
            }
        };
        Self::new(&Runtime::new(name.into(), config, home), model)
    }

    /// Those of `runtime`, with `model` in place of its own. The error names the setting to mend.
    pub(super) fn new(runtime: &Runtime, model: Option<&str>) -> Result<Self, String> {
        Self::read(runtime, model).map_err(|problem| format!("the runtime `{}`: {problem}", runtime.name))
    }

    fn read(runtime: &Runtime, model: Option<&str>) -> Result<Self, String> {
        let (config, env) = (&runtime.config, runtime.login_env());
        let variable = |name: &str| env.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let api = api(config)?;
        let openai = |name| variable(name).filter(|_| api == Api::OpenAi);
        let model = model.map(String::from).or_else(|| Self::own_model(runtime));
        let model = model.ok_or("it has no model: set `model` in its table in config.toml")?;
        let base_url = config.base_url.as_deref().or(openai("OPENAI_API_BASE")).unwrap_or(api.default_base_url());
        let mut endpoint = Endpoint::new(api, base_url, &model).map_err(|error| error.to_string())?;
        endpoint = endpoint.api_key(variable(key_variable(config)).unwrap_or_default());
        if let Some(tokens) = config.max_output_tokens {
            endpoint = endpoint.max_output_tokens(tokens);
        }
        let tavily = variable("TAVILY_API_BASE").unwrap_or(TAVILY_URL);
        let web_search = variable("TAVILY_API_KEY").map(|key| web_search(tavily, key));
        Ok(Self { model, endpoint, web_search, config: config.clone() })
    }

    /// The model for work that names none.
    pub(in crate::runtime) fn own_model(runtime: &Runtime) -> Option<String> {
        let inherited = runtime.login_env().get("OPENAI_API_MODEL").map(|model| model.trim().to_owned());
        let inherited = inherited.filter(|model| !model.is_empty() && api(&runtime.config) == Ok(Api::OpenAi));
        runtime.config.model.clone().or(inherited)
    }

    /// An agent with the model and its limits, and no tools.
    pub fn agent(&self) -> Agent {
        let mut agent = Agent::new(self.endpoint.clone());
        if let Some(turns) = self.config.max_turns {
            agent = agent.max_turns(turns as usize);
        }
        if let Some(tokens) = self.config.context_tokens {
            agent = agent.context_tokens(tokens as usize);
        }
        agent
    }
}

pub(in crate::runtime) fn probe(runtime: &Runtime) -> Facts {
    let (config, env) = (&runtime.config, runtime.login_env());
    let key = key_variable(config);
    let has_key = env.get(key).is_some_and(|key| !key.trim().is_empty());
    let is_vendor =
        config.base_url.is_none() && (api(config) == Ok(Api::Anthropic) || !env.contains_key("OPENAI_API_BASE"));
    let lacks_key = !has_key && (is_vendor || config.api_key_env.is_some());
    let mut problems: Vec<_> = Settings::read(runtime, None).err().into_iter().collect();
    problems.extend(lacks_key.then(|| format!("it has no key: set {key} where Muster is started")));
    Facts {
        version: Some(env!("CARGO_PKG_VERSION").into()),
        auth: if has_key { format!("the key in {key}") } else { "no key".into() },
        logged_in: if lacks_key { Some(false) } else { has_key.then_some(true) },
        subscription: false,
        problems,
    }
}
