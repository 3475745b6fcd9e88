//! One module per subcommand.

mod demo;
mod deploy;
mod generate;
mod init;
mod migrate;
mod relay;
mod run;
mod serve;

#[derive(clap::Subcommand)]
pub enum Command {
    Demo(demo::Args),
    Init(init::Args),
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
            Self::Run(args) => args.run(),
            Self::Migrate(args) => args.run(),
            Self::Serve(args) => args.run(),
            Self::Generate(args) => args.run(),
            Self::Deploy(args) => args.run(),
            Self::Relay(args) => args.run(),
        }
    }
}
