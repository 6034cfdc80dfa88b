//! Only the unit tests' build has the guide's model, so this test starts that build again as the program.

use std::path::Path;
use std::process::{Command, ExitCode};

use ndarray::{Array3, Array4, s};

const COMMAND_LINE: &str = "HALITE_GUIDE_COMMAND";

fn halite(folder: &Path, ranks: usize, status: u8, line: &str) {
    let mut command = Command::new("timeout");
    command.arg("100").current_dir(folder).env(COMMAND_LINE, format!("{status} {line}"));
    if cfg!(feature = "mpi") && ranks > 1 {
        let allowed =
            ["OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "OMPI_MCA_rmaps_base_oversubscribe"];
        command.args(["mpirun", "-n", &ranks.to_string()]).envs(allowed.map(|name| (name, "1")));
    }
    let test = ["guide::the_guides_model_gets_ranks_output_and_restart", "--exact", "--test-threads=1"];
    let output = command.arg(std::env::current_exe().unwrap()).args(test).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

#[test]
fn the_guides_model_gets_ranks_output_and_restart() {
    if let Ok(line) = std::env::var(COMMAND_LINE) {
        // The expected status stands where the program's name would.
        let status: u8 = line.split(' ').next().unwrap().parse().unwrap();
        return assert_eq!(crate::cli::execute(line.split(' ').map(Into::into)), ExitCode::from(status));
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("front.toml"), include_str!("front.toml")).unwrap();
    halite(folder, 3, 75, "run front.toml --backend cpu --stop-after 7");
    halite(folder, 2, 0, "run front.toml --backend cpu --resume");
    halite(folder, 1, 0, "plot out/front");
    assert!(folder.join("out/front/plots/density.png").exists());

    let mut u = Array3::from_shape_fn((5, 6, 7), |(k, j, i)| f64::from(i < 2) * (j + k + 1) as f64 / 11.0);
    for _ in 0..20 {
        u = Array3::from_shape_fn(u.dim(), |(k, j, i)| {
            let along_x = u[[k, j, (i + 1) % 7]] + u[[k, j, (i + 6) % 7]];
            let along_y = u[[k, (j + 1) % 6, i]] + u[[k, (j + 5) % 6, i]];
            let along_z = u[[(k + 1) % 5, j, i]] + u[[(k + 4) % 5, j, i]];
            0.1 * (along_x + along_y + along_z) + u[[k, j, i]] * (0.5 - 0.1 * u[[k, j, i]])
        });
    }
    let file = hdf5::File::open(folder.join("out/front/fields.h5")).unwrap();
    let frames: Array4<f64> = file.dataset("density").unwrap().read().unwrap();
    assert_eq!(frames.dim(), (3, 5, 6, 7));
    assert!((&frames.slice(s![2, .., .., ..]) - &u).iter().all(|error| error.abs() < 1e-14));
}
