//! One module per command.

mod advise;
mod check;
mod completions;
mod convert;
mod detect;
mod evaluate;
mod explain;
mod import;
mod init;
mod learn;
mod manual;
mod risk;
mod samples;
mod sensitivity;
mod serve;
mod simulate;

use std::io::Write;

use clap::CommandFactory;

use crate::failure::Result;

/// Finds compromised hosts from an attack graph, noisy alerts and a record of reimaging.
#[derive(clap::Parser)]
#[command(name = "bagwatch", version, after_help = "Start with: bagwatch init demo")]
pub enum Command {
    /// Write a starter model and event log to a directory
    Init(init::Args),
    /// Make a model from scans, attack graphs or alert logs
    Import(import::Args),
    /// Check a model, and say what it costs and how soon it expects each node to be compromised
    Check(check::Args),
    /// Say which nodes are compromised now, given a model and logs
    Detect(detect::Args),
    /// Say when a node was compromised, by which route, and what the evidence is
    Explain(explain::Args),
    /// Keep detecting as events arrive, with a dashboard, an API and a webhook
    Serve(serve::Args),
    /// Simulate an attack on a model, and write its event log and ground truth
    Simulate(simulate::Args),
    /// Say how often detection is right, on simulated runs or on a log with its truth
    Evaluate(evaluate::Args),
    /// Say what to inspect, reimage and patch next
    Advise(advise::Args),
    /// Learn a model's probabilities from data, with an interval for each
    Learn(learn::Args),
    /// Say how many records learning needs
    Samples(samples::Args),
    /// Convert between model files and Bayesian network formats, or draw one for Graphviz
    Convert(convert::Args),
    /// Compute static risk: how likely an attacker is to reach each node, given the evidence
    Risk(risk::Args),
    /// Say how far a risk or a verdict moves when the model's parameters are wrong
    Sensitivity(sensitivity::Args),
    /// Print the model file's JSON Schema, for editors
    Schema,
    /// Print a script that completes commands and options in a shell
    Completions(completions::Args),
    /// Print or install the manual pages
    Manual(manual::Args),
}

impl Command {
    pub fn run(self, out: &mut dyn Write) -> Result {
        match self {
            Self::Init(args) => init::run(args, out),
            Self::Import(args) => import::run(args, out),
            Self::Check(args) => check::run(args, out),
            Self::Detect(args) => detect::run(args, out),
            Self::Serve(args) => serve::run(args),
            Self::Simulate(args) => simulate::run(args, out),
            Self::Evaluate(args) => evaluate::run(args, out),
            Self::Advise(args) => advise::run(args, out),
            Self::Learn(args) => learn::run(args, out),
            Self::Samples(args) => samples::run(args, out),
            Self::Convert(args) => convert::run(args, out),
            Self::Risk(args) => risk::run(args, out),
            Self::Sensitivity(args) => sensitivity::run(args, out),
            Self::Explain(args) => explain::run(args, out),
            Self::Completions(args) => completions::run(args, Self::command(), out),
            Self::Manual(args) => manual::run(args, Self::command(), out),
            Self::Schema => Ok(out.write_all(bagwatch_formats::model::generate_schema().as_bytes())?),
        }
    }
}
