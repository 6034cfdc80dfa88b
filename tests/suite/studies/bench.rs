use crate::support::{Job, assert_close, gpu};

const QUICK: [&str; 6] = ["--shrink", "8", "--seconds", "0.001", "--repeats", "2"];

#[test]
fn every_workload_is_checked_and_held_against_the_measured_ceilings() {
    let names = [
        "bench",
        "copolymer",
        "sediment",
        "heat",
        "gas",
        "xray",
        "halo",
        "jacobi",
        "--backend",
        "cpu",
        "--json",
    ];
    let findings = Job::of_text("").args(&QUICK).command(&names).succeeded().json();
    let (rows, ceilings) = (findings["workloads"].as_array().unwrap(), &findings["ceilings"]);
    assert!(names[1..8].iter().all(|name| rows.iter().any(|row| row["workload"] == *name)));
    for row in rows {
        let figure = |name: &str| row[name].as_f64().unwrap_or_else(|| panic!("no {name} in {row}"));
        assert!(
            figure("updates_per_second") > 0.0
                && figure("spread") >= 0.0
                && row["check"].as_str().unwrap().contains("of the known value")
        );
        let precision =
            if row["name"].as_str().unwrap().contains("f32") { "gigaflops_f32" } else { "gigaflops_f64" };
        let shares = [("gigabytes_per_second", "copy_gigabytes_per_second"), ("gigaflops", precision)]
            .map(|(own, most)| figure(own) / ceilings[most].as_f64().unwrap());
        assert_close(figure("share"), shares[0].max(shares[1]), 1e-12);
    }
    // A step reads and writes each cell.
    assert_close(
        rows[0]["gigabytes_per_second"].as_f64().unwrap(),
        16e-9 * rows[0]["updates_per_second"].as_f64().unwrap(),
        1e-9,
    );
}

#[test]
fn a_group_prints_as_a_table_or_as_csv_and_an_unknown_one_is_refused() {
    let job = Job::of_text("").args(&["--backend", "cpu", "--shrink", "20", "--repeats", "1"]);
    let csv = job.command(&["bench", "havdal-small", "--csv"]).succeeded().stdout;
    assert!(
        csv.starts_with("workload,name,updates_per_second,spread,") && csv.lines().count() == 13,
        "{csv}"
    );
    let table = job.command(&["bench", "gas"]).succeeded().stdout;
    assert!(table.starts_with("ceilings: copy ") && table.contains("Gflop/s  share"), "{table}");
    job.command(&["bench", "copolimer"]).assert_refused(&["did you mean `copolymer`"]);
}

#[test]
fn a_wrong_answer_gives_no_figure_and_a_long_workload_runs_only_when_named() {
    let job = Job::of_toy("").args(&QUICK).args(&["--backend", "cpu", "--json"]);
    for (names, status) in [(&["bench"][..], 0), (&["bench", "front", "faulty"], 1), (&["bench", "all"], 1)] {
        let run = job.command(names);
        let rows = run.json()["workloads"].as_array().unwrap().clone();
        assert_eq!((run.status, rows.len()), (Some(status), 1), "{}", run.stderr);
        assert_eq!(rows[0]["workload"], "front");
        if status != 0 {
            run.assert_error(1, &["faulty-rate", "mean_density is 0.5160000", "the known value is 0.516;"]);
        }
    }
    let help = job.command(&["bench", "--help"]).succeeded().stdout;
    assert!(help.contains("front, faulty, faulty-rate, all"), "{help}");
}

#[test]
fn gpu_workloads_give_the_known_answers_and_the_cpus_bits() {
    let Some(gpu) = gpu() else { return };
    let job = Job::of_text("").on(&gpu).args(&[
        "--backend",
        "cuda",
        "--shrink",
        "64",
        "--seconds",
        "1e-6",
        "--repeats",
        "1",
    ]);
    let findings = job.command(&["bench", "halo", "--json"]).succeeded().json();
    let info = Job::of_text("").on(&gpu).command(&["info", "--json"]).succeeded().json();
    assert_eq!(findings["workloads"].as_array().unwrap().len(), if info["nccl"].is_null() { 5 } else { 7 });
    for row in findings["workloads"].as_array().unwrap() {
        assert!(
            row["check"].as_str().unwrap().ends_with("of the known value; checksum is the CPU's"),
            "{row}"
        );
    }
    assert!(
        findings["machine"].as_str().unwrap().contains("cuda")
            && findings["ceilings"]["gigaflops_f32"].as_f64().unwrap() > 0.0
    );
}
