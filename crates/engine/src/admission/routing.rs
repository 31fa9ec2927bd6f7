//! The choice of runtime, model and effort, with its reason.

use muster_protocol::{AgentDemand, Complexity, Millis, Route, RouteChoice, Routing, RuntimeInfo, RuntimeKind};

/// Unknown counts as available.
pub(super) fn has_quota(runtime: &RuntimeInfo, now: Millis) -> bool {
    runtime.limited_until.is_none_or(|until| until <= now)
}

/// The routes that a task may take, best first and never none; or what it waits for.
pub(super) fn routes(
    table: &Routing,
    demand: &AgentDemand,
    offered: &[&RuntimeInfo],
    now: Millis,
) -> Result<Vec<Route>, String> {
    let instances = |name: &str| offered.iter().filter(|runtime| runtime.name == name).copied().collect::<Vec<_>>();
    let (mut routes, from_table) = candidates(table, demand, offered);
    if routes.is_empty() {
        return Err(match &demand.runtime {
            Some(name) => format!("a daemon that offers the runtime {name}"),
            None if !demand.allowed.is_empty() => format!("a daemon that offers {}", demand.allowed.join(" or ")),
            None => "a daemon that offers an agent runtime; `muster doctor` says what to install".into(),
        });
    }

    narrow(&mut routes, |route| instances(&route.runtime).iter().any(|runtime| runtime.logged_in != Some(false)));
    narrow(&mut routes, |route| route.model.is_some() || instances(&route.runtime).iter().any(|own| !own.lacks_model));
    if let Some(kind) = demand.model.as_deref().and_then(maker) {
        narrow(&mut routes, |route| instances(&route.runtime).iter().any(|runtime| runtime.kind == kind));
    }

    let (mut routes, spent): (Vec<_>, Vec<_>) =
        routes.into_iter().partition(|route| instances(&route.runtime).iter().any(|runtime| has_quota(runtime, now)));
    let first_reset = spent.iter().flat_map(|route| instances(&route.runtime)).min_by_key(|own| own.limited_until);
    if let Some(runtime) = first_reset.filter(|_| routes.is_empty()) {
        let at = super::clock_time(runtime.limited_until.unwrap_or(now));
        return Err(format!("the usage limit of {} to reset, at {at}", runtime.name));
    }

    let mut notes: Vec<_> = spent.iter().map(|route| format!("{} is out of quota", route.runtime)).collect();
    notes.dedup();
    if narrow(&mut routes, |route| Some(&route.runtime) == demand.prefer.as_ref()) {
        notes.push("it holds the conversation".into());
    } else if narrow(&mut routes, |route| !demand.avoid.contains(&route.runtime)) {
        notes.push("the author's runtime is passed over".into());
    }
    if from_table {
        routes.truncate(1);
    }
    for route in &mut routes {
        route.reason = std::iter::once(&route.reason).chain(&notes).cloned().collect::<Vec<_>>().join("; ");
    }
    Ok(routes)
}

/// Every offered route that the task allows, and whether they are the table's, which are in strict order.
fn candidates(table: &Routing, demand: &AgentDemand, offered: &[&RuntimeInfo]) -> (Vec<Route>, bool) {
    let complexity = demand.complexity.unwrap_or(Complexity::Medium);
    let row = match complexity {
        Complexity::Low => &table.low,
        Complexity::Medium => &table.medium,
        Complexity::High => &table.high,
    };
    let mut names: Vec<_> = offered.iter().map(|runtime| (runtime.kind, runtime.name.as_str())).collect();
    names.sort_unstable();
    names.dedup();
    names.retain(|(_, name)| demand.runtime.as_ref().is_none_or(|only| only == name));
    names.retain(|(_, name)| demand.allowed.is_empty() || demand.allowed.iter().any(|allowed| allowed == name));

    let route = |runtime: &str, choice: Option<&RouteChoice>, reason: String| Route {
        runtime: runtime.into(),
        model: demand.model.clone().or_else(|| choice?.model.clone()),
        effort: demand.effort.clone().or_else(|| choice?.effort.clone()),
        reason: if demand.runtime.is_some() { "this runtime was asked for".into() } else { reason },
    };
    let listed = row.iter().enumerate().filter(|(_, choice)| names.iter().any(|(_, name)| *name == choice.runtime));
    let mut routes: Vec<_> = listed
        .map(|(at, choice)| {
            let reason = format!("choice {} of the routing table for {complexity} complexity", at + 1);
            route(&choice.runtime, Some(choice), reason)
        })
        .collect();
    if routes.is_empty() {
        let reason = if row.is_empty() { "no routing table" } else { "no runtime of the routing table is offered" };
        return (names.iter().map(|(_, name)| route(name, None, reason.into())).collect(), false);
    }
    // A conversation goes on where it began, even on a runtime that the table does not list.
    let holder = names.iter().find(|(_, name)| demand.prefer.as_deref() == Some(name));
    if let Some((_, name)) = holder.filter(|(_, name)| routes.iter().all(|route| route.runtime != *name)) {
        routes.push(route(name, None, "not in the routing table".into()));
    }
    (routes, true)
}

/// Keeps the routes that pass, unless none does. True when that set some aside.
fn narrow(routes: &mut Vec<Route>, passes: impl Fn(&Route) -> bool) -> bool {
    let before = routes.len();
    if routes.iter().any(&passes) {
        routes.retain(passes);
    }
    routes.len() < before
}

/// The CLI whose maker also makes this model.
fn maker(model: &str) -> Option<RuntimeKind> {
    let is_one_of = |families: &[&str]| families.iter().any(|family| model.starts_with(family));
    let claude = is_one_of(&["claude", "opus", "sonnet", "haiku"]).then_some(RuntimeKind::Claude);
    claude.or_else(|| is_one_of(&["gpt-", "codex"]).then_some(RuntimeKind::Codex))
}
