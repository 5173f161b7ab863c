//! What `mini latency`, `mini fault`, `mini usage` and the Python package call.

use axum::Json;
use http::StatusCode;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::visit::{Input, Visit};
use mini_http::simulation::{LatencyStatus, RuleStatus, Spec};
use mini_http::usage::Report;

#[derive(Deserialize)]
pub(super) struct NewLatency {
    latency: String,
    #[serde(default)]
    seed: String,
}

/// Without an `id`, all of them.
#[derive(Deserialize)]
pub(super) struct Rules {
    id: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Bill {
    /// A bucket, a namespace or a table.
    id: String,
    prices: String,
}

pub(super) async fn latency(visit: Visit) -> Json<LatencyStatus> {
    Json(visit.services.simulation.latency())
}

/// Answers with the one before, so that a caller can put it back.
pub(super) async fn set_latency(
    visit: Visit,
    Input(new): Input<NewLatency>,
) -> Result<Json<LatencyStatus>> {
    let seed = Some(new.seed.trim()).filter(|it| !it.is_empty()).map(str::parse).transpose();
    let seed = seed.map_err(|_| Error::invalid("the seed must be a whole number").at("seed"))?;
    let latency = new.latency.parse().map_err(|it| Error::invalid(it).at("latency"))?;
    Ok(Json(visit.services.simulation.set_latency(latency, seed)))
}

pub(super) async fn faults(visit: Visit) -> Json<Vec<RuleStatus>> {
    Json(visit.services.simulation.rules())
}

pub(super) async fn add(visit: Visit, Input(spec): Input<Spec>) -> Result<Json<RuleStatus>> {
    visit.services.simulation.add(spec).map(Json).map_err(|it| Error::invalid(it.message))
}

pub(super) async fn release(
    visit: Visit,
    Input(Rules { id }): Input<Rules>,
) -> Result<Json<Vec<RuleStatus>>> {
    found(id, visit.services.simulation.release(id))
}

pub(super) async fn clear(
    visit: Visit,
    Input(Rules { id }): Input<Rules>,
) -> Result<Json<Vec<RuleStatus>>> {
    found(id, visit.services.simulation.clear(id))
}

fn found(id: Option<u64>, rules: Vec<RuleStatus>) -> Result<Json<Vec<RuleStatus>>> {
    match id.filter(|_| rules.is_empty()) {
        Some(id) => Err(Error::new(
            StatusCode::NOT_FOUND,
            format!("there is no rule {id}; `mini fault list` shows those that there are"),
        )),
        None => Ok(Json(rules)),
    }
}

pub(super) async fn usage(visit: Visit, Input(bill): Input<Bill>) -> Result<Json<Report>> {
    report(visit, bill, false).await
}

/// Answers with the usage up to then.
pub(super) async fn reset_usage(visit: Visit, Input(bill): Input<Bill>) -> Result<Json<Report>> {
    report(visit, bill, true).await
}

async fn report(visit: Visit, Bill { id, prices }: Bill, resets: bool) -> Result<Json<Report>> {
    let prices = visit.services.usage.prices.with(&prices).map_err(Error::invalid)?;
    let id = id.trim_start_matches("s3://").trim_end_matches('/').to_owned();
    let report = move |visit: &Visit| {
        let report = visit.services.usage.report(&id, prices, resets);
        Ok(Json(report.with_mounts(&visit.services.store, &id, resets)))
    };
    visit.run(report).await
}
