//! One module per subcommand.

mod check;
mod completions;
mod dead_letters;
mod demo;
mod deploy;
mod explain;
mod generate;
mod init;
mod migrate;
mod query;
mod relay;
mod run;
mod serve;
mod test;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Init(init::Args),
    Check(check::Args),
    Explain(explain::Args),
    Test(test::Args),
    Query(query::Args),
    DeadLetters(dead_letters::Args),
    Completions(completions::Args),
    Run(run::Args),
    Migrate(migrate::Args),
    Serve(serve::Args),
    Generate(generate::Args),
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
            Self::DeadLetters(args) => args.run(),
            Self::Completions(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Migrate(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Generate(args) => args.run(),
            Self::Deploy(args) => args.run(),
            Self::Relay(args) => args.run(),
        }
    }
}
