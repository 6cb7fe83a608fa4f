//! Structured logs on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{EnvFilter, Layer, filter, fmt};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Text,
}

/// `RUST_LOG` sets the level.
pub fn init(format: Format) {
    let output = fmt::layer().with_writer(std::io::stderr).with_ansi(false);
    let output = match format {
        Format::Json => output.json().flatten_event(true).boxed(),
        Format::Text => output.boxed(),
    };
    let level = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into());
    // The Kubernetes client logs whole response bodies, so no level lets our dependencies speak.
    let ours = filter::filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    tracing_subscriber::registry().with(output).with(level.from_env_lossy()).with(ours).init();
}
