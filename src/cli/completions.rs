//! `halite completions`: prints a shell's completion script.

use clap::{Args, Command, CommandFactory};
use clap_complete::Shell;

use super::{CommandLine, example};
use halite_model::Catalog;
use halite_study::bench;

#[derive(Args)]
#[command(after_help = "For bash, put this in ~/.bashrc:  source <(halite completions bash)")]
pub struct Arguments {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn execute(catalog: &'static Catalog, arguments: Arguments) -> String {
    // The commands check these names themselves, more leniently than clap would.
    let offer = |id: &'static str, names: Vec<&'static str>| {
        move |command: Command| command.mut_arg(id, |it| it.value_parser(names))
    };
    let mut command = CommandLine::command()
        .mut_subcommand("example", offer("name", example::names(catalog)))
        .mut_subcommand("bench", offer("names", bench::names(catalog)));
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "halite", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
