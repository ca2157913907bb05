//! What `-v` prints.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// `verbosity` is how often `-v` was given.
pub(super) fn start(verbosity: u8) {
    let level = match verbosity {
        0 => return,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    // The libraries that fetch objects log their URLs, which may hold credentials.
    let own = Targets::new().with_target("shardmill", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        .with_target(false)
        .log_internal_errors(false);
    // A program that embeds the command line may have a subscriber of its own, which then stays.
    _ = tracing_subscriber::registry().with(lines).with(own).try_init();
}
