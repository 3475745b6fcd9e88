//! One module per subcommand.

mod check;
mod compare;
mod completions;
mod dead_letters;
mod demo;
mod deploy;
mod explain;
mod generate;
mod init;
mod list;
mod migrate;
mod query;
mod relay;
mod run;
mod send;
mod serve;
mod status;
mod test;

use clap::CommandFactory;

use crate::output::logging;

/// Streaming SQL from Kafka into Redis, ClickHouse and Kafka.
///
/// Start with `weir demo`, which needs no service.
#[derive(clap::Parser)]
#[command(name = "weir", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    #[command(flatten)]
    pub logging: logging::Args,
}

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Check(check::Args),
    Explain(explain::Args),
    Test(test::Args),
    Query(query::Args),
    Compare(compare::Args),
    DeadLetters(dead_letters::Args),
    Completions(completions::Args),
    Run(run::Args),
    Status(status::Args),
    Migrate(migrate::Args),
    Serve(serve::Args),
    List(list::Args),
    Generate(generate::Args),
    Send(send::Args),
    Deploy(deploy::Args),
    Relay(relay::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Demo(args) => args.run(),
            Self::Init(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Test(args) => args.run(),
            Self::Query(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::DeadLetters(args) => args.run(),
            Self::Completions(args) => args.run(Cli::command()),
            Self::Run(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Migrate(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Generate(args) => args.run(),
            Self::Send(args) => args.run(),
            Self::Deploy(args) => args.run(),
            Self::Relay(args) => args.run(),
        }
    }
}
