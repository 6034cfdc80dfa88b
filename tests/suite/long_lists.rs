//! Lists so long that work in proportion to their square would outlast the suite's time limit many times over.

use crate::support::{Job, npy, ranks_or_one};

#[test]
fn each_of_forty_thousand_grains_gets_its_own_material() {
    const SIDE: usize = 200;
    let grains = (0..SIDE * SIDE)
        .map(|n| format!("{{ conductivity = 1, mask = {{ file = 'g.npy', value = {n} }} }},\n"));
    let job = Job::of_text(format!(
        "model = 'heat'\ngrid = {{ shape = [{SIDE}, {SIDE}], spacing = 1 }}\n\
         [heat]\nboundary = [{{ temperature = 0 }}]\nmaterial = [{}]",
        String::from_iter(grains)
    ));
    let labels: Vec<f64> = (0..SIDE * SIDE).map(|cell| (cell * 7919 % (SIDE * SIDE)) as f64).collect();
    let bytes = labels.iter().flat_map(|label| label.to_le_bytes()).collect();
    std::fs::write(job.path("g.npy"), npy("<f8", false, &format!("{SIDE}, {SIDE}"), bytes)).unwrap();
    assert_eq!(job.run().list("material"), labels);
}

#[test]
fn each_of_many_boundaries_and_fixed_regions_finds_its_own_place() {
    const COUNT: usize = 100;
    // Along a strip, part n is two cells at x = 3n, with a gap after it.
    let parts = (0..COUNT).map(|n| {
        let shape = format!("box = {{ lower = [{}, 0], upper = [{}, 2] }}", 3 * n, 3 * n + 2);
        let holder = match n % 4 {
            0 => format!("[[heat.boundary]]\n{shape}"),
            1 => format!("[[heat.boundary]]\nmaterial = 'm{n}'"),
            2 => format!("[[heat.fixed]]\n{shape}"),
            _ => format!("[[heat.fixed]]\nmaterial = 'm{n}'"),
        };
        format!("[[heat.material]]\nname = 'm{n}'\nconductivity = 1\n{shape}\n{holder}\nname = 'h{n}'\ntemperature = {n}\n")
    });
    let grid = format!("model = 'heat'\ngrid = {{ shape = [{}, 2], spacing = 1 }}\n", 3 * COUNT);
    let run = Job::of_text(grid + &String::from_iter(parts)).ranks(ranks_or_one(2)).run();
    for n in 0..COUNT {
        let extremes = ["surface_min", "surface_max"].map(|result| run.named(result, &format!("h{n}")));
        assert_eq!(extremes, [n as f64; 2]);
    }
}

#[test]
fn a_list_of_outputs_may_repeat_itself_at_any_length() {
    let job = Job::of_text(format!(
        "model = 'heat'\ngrid = {{ shape = [4, 4], spacing = 1 }}\noutput.fields = [{}]\n\
         [heat]\nmaterial = [{{ conductivity = 1 }}]\nboundary = [{{ temperature = 3 }}]",
        "'temperature', ".repeat(300_000)
    ));
    assert_eq!(job.run().list("temperature"), [3.0; 25]);
}
