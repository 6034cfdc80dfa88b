//! `halite completions`: prints a shell's completion script.

use clap::{Args, Command};
use clap_complete::Shell;

#[derive(Args)]
#[command(after_help = "For bash, put this in ~/.bashrc:  source <(halite completions bash)")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn execute(mut command: Command, arguments: Arguments) -> String {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "halite", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
