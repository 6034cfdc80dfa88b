//! Every case and command that the manual shows.

use std::path::Path;

use crate::support::{Job, has_mpi, npy, program};

/// These lines install or build, as `.ci/run` has done by now.
const SET_UP: [&str; 4] = ["scripts/", "cargo ", "module ", "podman "];

/// Stands in for a cluster, and shortens what takes minutes.
const PREAMBLE: &str = r#"
set -e
srun() { while [[ $1 = -* ]]; do shift; done; mpirun -n 2 "$@"; }
halite() {
    case "$*" in
    submit* | *"--launcher slurm"* | *--gpus-per-node*) set -- "$@" --dry-run ;;
    "scale --collect"*) command halite scale melt.toml --mode weak --ranks 1 --repeats 1 --steps 4 --out "$3" ;;
    scale*) set -- "$@" --repeats 1 --steps 4 ;;
    bench*) set -- "$@" --repeats 1 --shrink 64 --seconds 0.001 ;;
    plot*) command halite run melt.toml --resume ;;
    "track out/sheared-film"*)
        command halite example sheared-film >sheared-film.toml
        command halite run sheared-film.toml --set run.steps=2 ;;
    esac
    command halite "$@"
}
"#;

fn blocks(language: &str) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let pages = std::fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let pages = pages.filter(|page| page.extension().is_some_and(|ending| ending == "md"));
    let mut blocks = Vec::new();
    for page in pages.chain([root.join("README.md")]) {
        let (text, opening) = (std::fs::read_to_string(page).unwrap(), format!("```{language}\n"));
        blocks.extend(text.split(&opening).skip(1).map(|rest| rest.split("```").next().unwrap().to_string()));
    }
    assert!(blocks.len() >= 7);
    blocks
}

#[test]
fn every_case_runs() {
    for case in blocks("toml") {
        let run = Job::of_text(&case).args(&["--stop-after", "2", "--checkpoint-every", "never"]).try_run();
        assert!(matches!(run.status, Some(0 | 75)), "{case}\n{}", run.stderr);
    }
}

#[test]
fn every_command_runs() {
    let folder = Path::new(&program()).parent().unwrap().display().to_string();
    let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
    let with_ranks = has_mpi();
    for block in blocks("sh") {
        if !with_ranks && ["mpirun", "srun", "--ranks", "--nodes"].iter().any(|word| block.contains(word)) {
            continue;
        }
        let job = Job::melt(&[16, 16, 32], 20, "shear_rate = 0.001\n[output]\nevery = 10").env("PATH", &path);
        std::fs::rename(job.path("case.toml"), job.path("melt.toml")).unwrap();
        let movie = (0..2 * 8 * 8).map(|cell| u8::from(cell % 64 == 27)).collect();
        std::fs::write(job.path("movie.npy"), npy("|u1", false, "2, 8, 8", movie)).unwrap();
        let lines = block.lines().filter(|line| !SET_UP.iter().any(|word| line.starts_with(word)));
        let script = PREAMBLE.to_string() + &lines.collect::<Vec<_>>().join("\n");
        let output = job.tool("bash").args(["-c", &script]).output().unwrap();
        assert!(output.status.success(), "{block}\n{}", String::from_utf8_lossy(&output.stderr));
    }
}
