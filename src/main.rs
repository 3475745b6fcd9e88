//! The `weir` command.

mod backtest;
mod cases;
mod collector;
mod commands;
mod logging;
mod metrics;
mod project;
mod query;
mod set_aside;
mod settings;
mod supervisor;
mod udfs;

use std::process::ExitCode;

use clap::Parser;
// The code that `#[udf]` generates looks for it here.
use weir_udf::abi;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Deeply nested SQL is planned recursively.
const STACK_BYTES: usize = 256 << 20;

/// Streaming SQL from Kafka into Redis, ClickHouse and Kafka.
///
/// Start with `weir demo`, which needs no service.
#[derive(Parser)]
#[command(name = "weir", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,

    #[command(flatten)]
    logging: logging::Args,
}

fn main() -> ExitCode {
    let Cli { command, logging } = Cli::parse();
    logging.start();
    let thread =
        std::thread::Builder::new().name("weir".to_owned()).stack_size(STACK_BYTES).spawn(|| command.run());
    match thread.map(|thread| thread.join()) {
        Ok(Ok(Ok(()))) => return ExitCode::SUCCESS,
        // Whoever was reading the output, such as `head`, has seen enough.
        Ok(Ok(Err(error))) if is_broken_pipe(&error) => return ExitCode::SUCCESS,
        Ok(Ok(Err(error))) => logging::fatal(&format!("{error:#}")),
        Ok(Err(_)) => logging::fatal("Weir has a bug; the message above says where"),
        Err(error) => logging::fatal(&format!("cannot start a thread: {error}")),
    }
    ExitCode::FAILURE
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}
