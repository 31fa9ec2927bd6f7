use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{FnTool, ToolResult, object};
use crate::{http, text::clip};

/// The address of Tavily's API.
pub const TAVILY_URL: &str = "https://api.tavily.com";

#[derive(Deserialize)]
struct Input {
    query: String,
    max_results: Option<u8>,
}

/// `web_search`: searches through the Tavily API at `base_url`, normally [`TAVILY_URL`].
pub fn web_search(base_url: &str, api_key: &str) -> FnTool {
    let (url, key) = (format!("{}/search", base_url.trim_end_matches('/')), api_key.to_owned());
    let parameters = object(
        &["query"],
        json!({"query": {"type": "string"}, "max_results": {"type": "integer", "description": "1 to 20; default 5."}}),
    );
    let description = "Searches the web, and returns each page's title, URL and an excerpt.";
    FnTool::new("web_search", description, parameters, move |input| search(url.clone(), key.clone(), input))
}

async fn search(url: String, key: String, input: Input) -> ToolResult {
    let url = http::parse_url(&url)?;
    let client = http::client_for(&url).timeout(Duration::from_secs(60)).build().map_err(http::describe)?;
    let query = json!({"query": input.query, "max_results": input.max_results.unwrap_or(5).clamp(1, 20)});
    let response = client.post(url).bearer_auth(key).json(&query).send().await.map_err(http::describe)?;
    let status = response.status();
    let (body, _) = http::read_body(response, 2 << 20).await?;
    if !status.is_success() {
        return Err(format!("Tavily answered {status}: {}", clip(&String::from_utf8_lossy(&body), 500)));
    }
    let body: Value = serde_json::from_slice(&body).map_err(|error| format!("Tavily sent broken JSON: {error}"))?;
    let page =
        |page: &Value| ["title", "url", "content"].map(|field| page[field].as_str().unwrap_or_default()).join("\n");
    let pages: Vec<_> = body["results"].as_array().into_iter().flatten().map(page).collect();
    Ok(if pages.is_empty() { "[nothing found]".into() } else { pages.join("\n\n") })
}
