//! `weir demo`.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Result, bail};
use weir_project::Project;
use weir_tools::demo::{self, Catch, LiveDemo, SPAN_SECONDS};

use crate::arguments::{DEFAULT_ADDRESS, Overrides};
use crate::output::logging::count;
use crate::output::progress::StderrReporter;
use crate::shipped::SHIPPED;
use crate::signals::on_stop_signal;

/// Run the four jobs on generated traffic with planted incidents; needs no service
#[derive(clap::Args)]
pub struct Args {
    /// Another seed gives other traffic
    #[arg(long, default_value = "1")]
    seed: u64,

    /// Keep the traffic and the results in DIR
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Keep the traffic coming and show the results in the console, until interrupted
    #[arg(long, conflicts_with = "output")]
    serve: bool,

    /// Where the console listens
    #[arg(long, value_name = "ADDR", requires = "serve", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = Project::shipped(&SHIPPED, &self.overrides.assignments)?;
        if self.serve { self.run_live(&project) } else { self.run_once(&project) }
    }

    fn run_live(&self, project: &Project) -> Result<()> {
        let demo = LiveDemo::bind(project, self.seed, self.listen)?;
        println!("The four pipelines are running on generated traffic, with incidents planted.");
        println!("Open the console at http://{}/ and press Ctrl-C to stop.", demo.address()?);
        on_stop_signal(demo.stopper())?;
        demo.run(&mut StderrReporter::new())
    }

    fn run_once(&self, project: &Project) -> Result<()> {
        let pipelines = project.plan_all()?;
        let mut out = std::io::stdout().lock();
        writeln!(
            out,
            "Generating {SPAN_SECONDS} seconds of web requests, logins, rewards and trades, with incidents planted."
        )?;
        let score = demo::run(&pipelines, self.seed, self.output.as_deref(), &mut StderrReporter::new())?;
        writeln!(
            out,
            "The four shipped pipelines read {} events in {:.1} s.\n",
            count(score.events),
            score.took.as_secs_f64()
        )?;
        let mut caught = 0;
        for Catch { incident, findings } in &score.catches {
            writeln!(out, "{}: {}", incident.title, incident.story)?;
            if findings.is_empty() {
                writeln!(out, "  MISSED")?;
            } else {
                caught += 1;
            }
            for finding in findings {
                writeln!(out, "  caught  {finding}")?;
            }
            writeln!(out)?;
        }
        let planted = score.catches.len();
        writeln!(
            out,
            "Caught {caught} of {planted} incidents, with {} alerts about anyone else.",
            score.false_alarms
        )?;
        if caught < planted && self.overrides.assignments.is_empty() {
            bail!("the pipelines missed an incident; WEIR_* variables may have changed their thresholds");
        }
        Ok(writeln!(out, "Next: `weir init my-project` writes these pipelines out for you to change.")?)
    }
}
