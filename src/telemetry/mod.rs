//! Metrics, logs and health endpoints.

pub mod health;
pub mod logging;
pub mod metrics;
