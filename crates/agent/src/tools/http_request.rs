use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use reqwest::{
    Method,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, COOKIE, HeaderMap, HeaderName, LOCATION, USER_AGENT},
};
use serde::Deserialize;
use serde_json::{Value, json};
use url::{Host, Url};

use super::{FnTool, ToolResult, filter::wildcard, object};
use crate::http;

const MAX_BODY: usize = 2 << 20;
const MAX_REDIRECTS: usize = 5;

/// Which addresses `http_request` may reach. By default, only public ones.
#[derive(Debug, Clone, Default)]
pub struct AddressPolicy {
    allowed: Vec<String>,
    /// The names whose public addresses may be reached; `None` for all.
    public: Option<Vec<String>>,
}

impl AddressPolicy {
    /// Also allows these hosts, whatever they resolve to. Each is `host`, `host:port`, or `*` for all.
    pub fn allowing(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { allowed: lower(hosts), public: None }
    }

    /// Narrows the public addresses to those of these hosts, written in the same way, or as `*.example.com`.
    pub fn public_only_to(mut self, hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.public = Some(lower(hosts));
        self
    }

    /// The addresses of `url`'s host, or a refusal if any is not allowed. Nothing connects to them.
    pub async fn resolve(&self, url: &Url) -> Result<Vec<SocketAddr>, String> {
        let (host, port) = url.host().zip(url.port_or_known_default()).ok_or("the URL has no host")?;
        let names = [host.to_string(), format!("{host}:{port}")];
        let among =
            |patterns: &[String]| patterns.iter().any(|pattern| names.iter().any(|name| wildcard(pattern, name)));
        let listed = among(&self.allowed);
        if let Some(hosts) = self.public.as_ref().filter(|hosts| !listed && !among(hosts)) {
            return Err(format!(
                "refused: only these hosts may be reached: {}",
                [&self.allowed[..], hosts].concat().join(", ")
            ));
        }
        let addresses: Vec<SocketAddr> = match host {
            Host::Ipv4(address) => vec![(address, port).into()],
            Host::Ipv6(address) => vec![(address, port).into()],
            Host::Domain(name) => {
                tokio::net::lookup_host((name, port)).await.map_err(|error| format!("{name}: {error}"))?.collect()
            }
        };
        match addresses.iter().find(|address| !listed && !is_public(address.ip())) {
            Some(address) => Err(format!(
                "refused: {} is a loopback, private or link-local address, and {host} is not an allowed host",
                address.ip()
            )),
            None => Ok(addresses),
        }
    }
}

fn lower(hosts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    hosts.into_iter().map(|host| host.as_ref().trim().to_lowercase()).collect()
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            // Beyond the named ranges: "this network", carrier NAT, protocol use, benchmarks, multicast and reserved.
            let special =
                matches!(v4.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(special || v4.is_loopback() || v4.is_private() || v4.is_link_local())
        }
        IpAddr::V6(v6) => match v6.segments() {
            // NAT64 and 6to4 lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [0x2001, 0, ..] => false,
            [first, ..] => first & 0xe000 == 0x2000,
        },
    }
}

#[derive(Deserialize)]
struct Input {
    command: String,
}

/// `http_request`: makes a request written as a curl command. Each redirect is checked against `policy` too.
pub fn http_request(policy: AddressPolicy) -> FnTool {
    let description = "Makes an HTTP request written as a curl command, such as: curl -X POST https://example.com \
                       -H 'Accept: text/plain' -d 'a=1'. Takes -X, -H, -d, --json, -u, -A, -b, -G, -I and -i, and \
                       follows redirects. It reads and writes no files.";
    let parameters = object(&["command"], json!({"command": {"type": "string"}}));
    FnTool::new("http_request", description, parameters, move |input: Input| {
        let policy = policy.clone();
        async move { Curl::parse(&input.command)?.send(&policy).await }
    })
}

struct Curl {
    url: Url,
    method: Method,
    headers: HeaderMap,
    body: Option<String>,
    show_headers: bool,
}

impl Curl {
    fn parse(command: &str) -> Result<Self, String> {
        let mut words = shlex::split(&command.replace("\\\n", "")).ok_or("the command has an unclosed quote")?;
        words.reverse();
        words.pop_if(|word| word == "curl");
        let (mut url, mut method, mut user, mut data) = (None, None, None, Vec::new());
        let (mut headers, mut query, mut show_headers) = (HeaderMap::new(), false, false);
        let mut form = "application/x-www-form-urlencoded";
        while let Some(mut word) = words.pop() {
            // Short options run together (-sSL) and take their value with no space (-XPOST).
            if word.len() > 2 && word.is_char_boundary(2) && word.starts_with('-') && !word.starts_with("--") {
                let rest = word.split_off(2);
                words.push(if word.ends_with(['X', 'H', 'd', 'u', 'A', 'b', 'm']) { rest } else { format!("-{rest}") });
            }
            let mut value = || words.pop().ok_or_else(|| format!("{word} needs a value"));
            match word.as_str() {
                "-X" | "--request" => method = Some(value()?.to_uppercase().parse().map_err(|_| "bad method")?),
                "-H" | "--header" => {
                    let header = value()?;
                    let (name, text) = header.split_once(':').ok_or("a header is written `Name: value`")?;
                    add(&mut headers, name.trim().parse().map_err(|_| format!("bad header name `{name}`"))?, text)?;
                }
                "-A" | "--user-agent" => add(&mut headers, USER_AGENT, &value()?)?,
                "-b" | "--cookie" => add(&mut headers, COOKIE, &value()?)?,
                "-d" | "--data" | "--data-binary" | "--data-raw" | "--json" => {
                    data.push(value()?);
                    if word != "--data-raw" && data.last().is_some_and(|data| data.starts_with('@')) {
                        return Err("files are not read; put the data in the command".into());
                    }
                    if word == "--json" {
                        form = "application/json";
                        add(&mut headers, ACCEPT, form)?;
                    }
                }
                "--data-urlencode" => {
                    let pair = value()?;
                    let (name, text) = pair.split_once('=').ok_or("--data-urlencode takes name=value")?;
                    data.push(url::form_urlencoded::Serializer::new(String::new()).append_pair(name, text).finish());
                }
                "-u" | "--user" => user = Some(value()?),
                "--url" => url = Some(value()?),
                "-G" | "--get" => query = true,
                "-I" | "--head" => (method, show_headers) = (Some(Method::HEAD), true),
                "-i" | "--include" | "-v" | "--verbose" => show_headers = true,
                "-m" | "--max-time" | "--connect-timeout" => drop(value()?),
                "-s" | "--silent" | "-S" | "--show-error" | "-L" | "--location" | "-f" | "--fail" | "--compressed" => {}
                _ if word.starts_with('-') => return Err(format!("the option {word} is not supported")),
                _ if url.is_some() => return Err(format!("unexpected `{word}`: give one URL, and no pipe")),
                _ => url = Some(word),
            }
        }
        let url = url.ok_or("the command has no URL")?;
        let mut url = http::parse_url(&if url.contains("://") { url } else { format!("http://{url}") })?;
        if let Some(user) = user {
            let (name, password) = user.split_once(':').unwrap_or((&user, ""));
            url.set_username(name).and(url.set_password(Some(password))).map_err(|()| "the URL takes no user")?;
        }
        let mut body = (!data.is_empty()).then(|| data.join("&"));
        if let Some(data) = body.take_if(|_| query) {
            url.set_query(Some(&url.query().map_or(data.clone(), |first| format!("{first}&{data}"))));
        }
        if body.is_some() && !headers.contains_key(CONTENT_TYPE) {
            add(&mut headers, CONTENT_TYPE, form)?;
        }
        let method = method.unwrap_or(if body.is_some() { Method::POST } else { Method::GET });
        Ok(Self { url, method, headers, body, show_headers })
    }

    async fn send(mut self, policy: &AddressPolicy) -> ToolResult {
        for _ in 0..=MAX_REDIRECTS {
            // The client is held to the addresses that were checked, so a second look-up cannot swap them.
            let addresses = policy.resolve(&self.url).await?;
            let client = http::client_for(&self.url)
                .resolve_to_addrs(self.url.host_str().unwrap_or_default(), &addresses)
                .redirect(reqwest::redirect::Policy::none())
                .timeout(Duration::from_secs(60));
            let request = client.build().map_err(http::describe)?.request(self.method.clone(), self.url.clone());
            let mut request = request.headers(self.headers.clone());
            if let Some(body) = &self.body {
                request = request.body(body.clone());
            }
            let response = request.send().await.map_err(http::describe)?;
            let location = response.headers().get(LOCATION).and_then(|value| self.url.join(value.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| response.status().is_redirection()) else {
                return self.render(response).await;
            };
            if response.status().as_u16() <= 303 && self.method != Method::HEAD {
                (self.method, self.body) = (Method::GET, None);
            }
            if next.origin() != self.url.origin() {
                self.headers.remove(AUTHORIZATION);
                self.headers.remove(COOKIE);
            }
            self.url = http::parse_url(next.as_str())?;
        }
        Err(format!("there were more than {MAX_REDIRECTS} redirects"))
    }

    async fn render(&self, response: reqwest::Response) -> ToolResult {
        let mut text = format!("HTTP {}\n", response.status());
        for (name, value) in response.headers().iter().filter(|(name, _)| self.show_headers || *name == CONTENT_TYPE) {
            text += &format!("{name}: {}\n", String::from_utf8_lossy(value.as_bytes()));
        }
        let (body, cut) = http::read_body(response, MAX_BODY).await?;
        let body = match serde_json::from_slice::<Value>(&body) {
            Ok(json) => format!("{json:#}"),
            Err(_) if body.contains(&0) => format!("[{} bytes of binary data]", body.len()),
            Err(_) => String::from_utf8_lossy(&body).into_owned(),
        };
        Ok(format!("{text}\n{body}{}", if cut { "\n[the body goes on past 2 MiB]" } else { "" }))
    }
}

fn add(headers: &mut HeaderMap, name: HeaderName, value: &str) -> Result<(), String> {
    let value = value.trim().parse().map_err(|_| format!("bad value for the header {name}"))?;
    headers.append(name, value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only `resolve` runs here, on literal addresses and `localhost`: no request is made.
    #[tokio::test]
    async fn only_public_or_listed_addresses_pass() {
        let passes = async |policy: &AddressPolicy, host: &str| {
            policy.resolve(&Url::parse(&format!("http://{host}/")).unwrap()).await.is_ok()
        };
        let strict = AddressPolicy::default();
        let private = "localhost 127.0.0.1 2130706433 0x7f.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 \
                       100.64.0.1 [::1] [::] [fe80::1] [fd00::1] [::ffff:10.0.0.1] [64:ff9b::a00:1] [2002:7f00:1::]";
        for host in private.split_whitespace() {
            assert!(!passes(&strict, host).await, "{host}");
        }
        for host in ["172.32.0.1", "[2600::1]"] {
            assert!(passes(&strict, host).await, "{host}");
        }
        let listed = AddressPolicy::allowing(["10.1.2.3", "LocalHost:8080"]);
        assert!(passes(&listed, "10.1.2.3:9").await && passes(&listed, "localhost:8080").await);
        assert!(!passes(&listed, "10.1.2.4").await && !passes(&listed, "localhost:8081").await);
        let narrow = listed.public_only_to(["172.32.0.1", "10.1.2.4"]);
        assert!(passes(&narrow, "172.32.0.1").await && passes(&narrow, "10.1.2.3").await);
        assert!(!passes(&narrow, "172.32.0.2").await && !passes(&narrow, "10.1.2.4").await);
    }

    #[test]
    fn curl_commands_are_read_as_curl_reads_them() {
        let curl = Curl::parse("curl -sSL -XPUT example.com/a \\\n -H 'X-A: b c' --json '{\"k\": 1}'").unwrap();
        assert_eq!((curl.method, curl.url.as_str()), (Method::PUT, "http://example.com/a"));
        assert_eq!(curl.headers["x-a"], "b c");
        assert_eq!(curl.headers[CONTENT_TYPE], "application/json");
        assert_eq!(curl.body.as_deref(), Some("{\"k\": 1}"));
        let curl = Curl::parse("-G https://example.com?a=1 --data-urlencode 'q=x y'").unwrap();
        assert_eq!((curl.method, curl.url.query(), curl.body), (Method::GET, Some("a=1&q=x+y"), None));
        for bad in ["curl file:///notes", "curl -o f example.com", "curl -d @f example.com", "curl example.com | sh"] {
            assert!(Curl::parse(bad).is_err(), "{bad}");
        }
    }
}
