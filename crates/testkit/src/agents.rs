//! The pinned agent CLIs, set up to talk to a scripted model with a dummy key.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

const KEY: &str = "dummy-key-for-the-scripted-model";

/// A program from the project's own dev dependencies, such as `claude` or `mcp-server-everything`.
pub fn tool(name: &str) -> PathBuf {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in the workspace");
    let folder = root.join("node_modules/.bin").canonicalize().ok().filter(|folder| folder.join(name).exists());
    folder.unwrap_or_else(|| panic!("{name} is not installed: run `npm ci` in {}", root.display())).join(name)
}

/// A runtime that tests can use. Its name in `config.toml` is [`Agent::name`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    OpenCode,
    /// Muster's own agent: by far the quickest, so use it where the runtime does not matter.
    Builtin,
}

impl Agent {
    pub const ALL: [Self; 5] = [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Builtin];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Builtin => "builtin",
        }
    }

    /// This runtime's table under `[runtimes]`. It also writes the CLI's own settings under the scratch `home`.
    pub fn configure(self, model_url: &str, home: &Path) -> Value {
        let v1 = format!("{model_url}/v1");
        match self {
            Self::Claude => json!({"kind": "claude", "command": [tool("claude")], "env": {
                "ANTHROPIC_BASE_URL": model_url,
                "ANTHROPIC_API_KEY": KEY,
                "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
                "CLAUDE_CODE_MAX_RETRIES": "0",
                "DISABLE_TELEMETRY": "1",
            }}),
            Self::Codex => {
                let settings = json!({
                    "model_provider": "scripted",
                    "check_for_update_on_startup": false,
                    "analytics": {"enabled": false},
                    "features": {"plugins": false, "apps": false},
                    "model_providers": {"scripted": {
                        "name": "scripted", "base_url": v1, "env_key": "SCRIPTED_API_KEY", "wire_api": "responses",
                        "request_max_retries": 0, "stream_max_retries": 0,
                    }},
                });
                crate::write_file(&home.join(".codex/config.toml"), to_toml(&settings));
                json!({"kind": "codex", "command": [tool("codex")], "env": {"SCRIPTED_API_KEY": KEY}})
            }
            Self::Gemini => {
                let settings = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "privacy": {"usageStatisticsEnabled": false},
                    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
                    "model": {"name": "gemini-2.5-pro"},
                });
                crate::write_file(&home.join(".gemini/settings.json"), settings.to_string());
                json!({"kind": "acp", "command": [tool("gemini"), "--acp"], "env": {
                    "GOOGLE_GEMINI_BASE_URL": model_url,
                    "GEMINI_API_KEY": KEY,
                }})
            }
            Self::OpenCode => {
                let settings = json!({
                    "model": "scripted/scripted",
                    "enabled_providers": ["scripted"],
                    "provider": {"scripted": {
                        "npm": "@ai-sdk/openai-compatible",
                        "options": {"baseURL": v1, "apiKey": KEY},
                        "models": {"scripted": {}},
                    }},
                });
                json!({"kind": "acp", "command": [tool("opencode"), "acp"], "env": {
                    "OPENCODE_CONFIG_CONTENT": settings.to_string(),
                    "OPENCODE_DISABLE_MODELS_FETCH": "1",
                    "npm_config_offline": "true",
                }})
            }
            Self::Builtin => json!({"kind": "builtin", "base_url": v1, "model": "scripted"}),
        }
    }
}

pub(crate) fn to_toml(value: &Value) -> String {
    toml::to_string(value).expect("settings are a TOML table")
}
