//! The HTTP API. A handler checks its input, asks the dispatcher, a daemon or the store, and holds no rule of its own.

mod access;
mod artifacts;
mod checkout;
mod claims;
mod dashboard;
mod extract;
mod fleet;
mod goals;
mod guard;
mod inbox;
mod operations;
mod streams;
mod tasks;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::{Router, middleware};
use muster_protocol::api::Problem;
use muster_protocol::{Entry, Event, MAX_REQUEST_BYTES};
use utoipa::OpenApi;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityScheme};
use utoipa::openapi::{Content, Ref, RefOr, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use access::login_link;

use crate::app::App;
use crate::error::PROBLEM_TYPE;

/// The first argument of every handler that needs the server.
type Shared = axum::extract::State<Arc<App>>;

#[derive(OpenApi)]
#[openapi(
    info(title = "Muster", description = "Goals, their tasks, and the daemons that run them."),
    security(("token" = [])),
    components(schemas(Problem, Event, Entry, muster_protocol::Complexity))
)]
struct Document;

fn api() -> OpenApiRouter<Arc<App>> {
    let v1 = OpenApiRouter::new()
        .routes(routes!(operations::info))
        .routes(routes!(goals::create_goal, goals::list_goals))
        .routes(routes!(goals::get_goal))
        .routes(routes!(goals::act))
        .routes(routes!(goals::get_plan))
        .routes(routes!(goals::list_subtasks))
        .routes(routes!(goals::get_subtask))
        .routes(routes!(checkout::goal_diff))
        .routes(routes!(checkout::task_diff))
        .routes(routes!(checkout::get_branch))
        .routes(routes!(checkout::check_out))
        .routes(routes!(checkout::check_in))
        .routes(routes!(tasks::list_tasks))
        .routes(routes!(tasks::get_task))
        .routes(routes!(tasks::get_contract))
        .routes(routes!(tasks::get_transcript))
        .routes(routes!(streams::list_events))
        .routes(routes!(streams::follow_events))
        .routes(routes!(streams::follow_transcript))
        .routes(routes!(inbox::get_inbox))
        .routes(routes!(inbox::answer))
        .routes(routes!(inbox::add_notice))
        .routes(routes!(inbox::dismiss_notice))
        .routes(routes!(fleet::list_projects, fleet::add_project))
        .routes(routes!(fleet::get_roles))
        .routes(routes!(fleet::list_daemons))
        .routes(routes!(fleet::drain, fleet::undrain))
        .routes(routes!(fleet::advise))
        .routes(routes!(fleet::link))
        .routes(routes!(claims::list_claims, claims::add_claim))
        .routes(routes!(claims::release_claim))
        .routes(routes!(artifacts::add_artifact))
        .routes(routes!(artifacts::get_artifact))
        .routes(routes!(access::list_tokens, access::add_token))
        .routes(routes!(access::revoke_token))
        .routes(routes!(access::add_join_code))
        .routes(routes!(access::join))
        .routes(routes!(access::add_login_code))
        .routes(routes!(operations::get_stats))
        .routes(routes!(operations::gc))
        .routes(routes!(operations::shut_down))
        .routes(routes!(operations::get_openapi));
    OpenApiRouter::with_openapi(Document::openapi())
        .nest("/api/v1", v1)
        .routes(routes!(operations::health))
        .routes(routes!(operations::readiness))
        .routes(routes!(operations::metrics))
}

pub fn router(app: Arc<App>) -> Router {
    Router::from(api())
        .fallback(dashboard::serve)
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .layer(middleware::from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}

/// The API's OpenAPI document.
pub fn openapi() -> utoipa::openapi::OpenApi {
    let mut document = api().into_openapi();
    let bearer = SecurityScheme::Http(HttpBuilder::new().scheme(HttpAuthScheme::Bearer).build());
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    let refusal = ResponseBuilder::new()
        .description("A refusal or a fault")
        .content(PROBLEM_TYPE, Content::new(Some(Ref::from_schema_name("Problem"))))
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.delete].into_iter().flatten() {
            for (status, response) in &mut operation.responses.responses {
                // OpenAPI requires one.
                if let (RefOr::T(response), Ok(status)) = (response, status.parse::<StatusCode>()) {
                    response.description = status.canonical_reason().unwrap_or_default().into();
                }
            }
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document
}
