//! `stats`: returns the counts and rates of applied and rejected edits.

use belay_proto::{RequestError, request::StatsRequest, response::StatsResponse};

use super::Call;
use crate::telemetry::compute_statistics;

pub fn handle_stats(call: &Call, request: StatsRequest) -> Result<StatsResponse, RequestError> {
    Ok(compute_statistics(call.get_history(), &request)?)
}
