//! `halite completions`: prints a shell's completion script.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::CommandLine;

#[derive(Args)]
#[command(after_help = "For bash, put this in ~/.bashrc:  source <(halite completions bash)")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn execute(arguments: Arguments) -> String {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut CommandLine::command(), "halite", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
