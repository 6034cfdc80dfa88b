//! Bodies that do not follow the grid, against closed forms and published values.

use std::f64::consts::PI;

use super::{FIN, body};
use crate::support::{Job, Outcome, assert_close, gpu, has_mpi, ranks_or_one};

const UNKNOWNS: [&str; 2] = ["heat.unknowns=nodes", "heat.unknowns=cells"];
const PLATES: &str =
    "boundary = [{ name = 'in', side = 'x_min', temperature = 1 }, { side = 'x_max', temperature = 0 }]";

/// Threads would only wait for each other in cases this small.
fn small(grid: &str, keys: &str) -> Job {
    body(grid, "tolerance = 1e-11", keys).args(&["--threads", "1"])
}

#[track_caller]
fn assert_within(found: f64, expected: f64, share: f64) {
    assert_close(found, expected, share * expected.abs());
}

#[test]
fn layers_and_contacts_along_the_grid_are_exact_however_thin() {
    for (thickness, contact) in [(50e-6, 0.0), (60e-6, 2e-5), (140e-6, 0.0), (200e-6, 1e-5)] {
        let keys = format!(
            "material = [{{ name = 'copper', conductivity = 400 }},
                {{ name = 'die', conductivity = 130, box = {{ lower = [0, 0, 0], upper = [1, 1, 5e-4] }} }},
                {{ name = 'paste', conductivity = 3, box = {{ lower = [0, 0, 5e-4], upper = [1, 1, {}] }} }}]
            contact = [{{ materials = ['paste', 'die'], resistance = {contact} }},
                       {{ materials = ['paste', 'copper'], resistance = {contact} }}]
            boundary = [{{ side = 'z_min', flux = 1e6 }}, {{ side = 'z_max', temperature = 25 }}]",
            5e-4 + thickness
        );
        let resistance = 5e-4 / 130.0 + thickness / 3.0 + 2.0 * contact + (25e-4 - thickness) / 400.0;
        for unknowns in UNKNOWNS {
            let run = small("shape = [2, 3, 30]\nsize = [0.01, 0.01, 0.003]", &keys).set(unknowns).run();
            assert_close(run.result("temperature_max"), 25.0 + 1e6 * resistance, 1e-6);
            assert_within(run.named("volume", "paste"), 1e-4 * thickness, 1e-9);
        }
    }
    // This layer holds the centers of cells that are fifty times as thick.
    let keys = format!(
        "material = [{{ conductivity = 340 }},
            {{ conductivity = 0.1, box = {{ lower = [0.05049, 0], upper = [0.05051, 0.003] }} }}]\n{PLATES}"
    );
    let run = small("shape = [100, 3]\nsize = [0.1, 0.003]", &keys).run();
    assert_close(850.0 * run.named("heat_flow", "in"), 5161.33, 0.01);

    // Along a periodic axis, the last layer touches the first.
    let keys =
        "periodic = ['x', 'y']\neffective = {}\ncontact = [{ materials = ['a', 'b'], resistance = 0.7 }]
        material = [{ name = 'a', conductivity = 2 },
            { name = 'b', conductivity = 0.1, box = { lower = [4.7, 0], upper = [5, 3] } }]";
    for unknowns in UNKNOWNS {
        let summary = small("shape = [5, 3]\nspacing = 1", keys).set(unknowns).run().summary();
        let along = |axis: &str| summary["results"]["effective"][axis]["conductivity"].as_f64().unwrap();
        assert_within(along("x"), 5.0 / (4.7 / 2.0 + 0.3 / 0.1 + 1.4), 1e-8);
        assert_within(along("y"), (4.7 * 2.0 + 0.3 * 0.1) / 5.0, 1e-8);
    }
}

/// In cells of 1 mm: copper up to `base` mm, `glue` mm of glue or else a contact of 5e-4, and a die that is `thick` mm.
fn stack([base, glue, thick]: [f64; 3], of_both: &str, of_die: &str) -> String {
    let layer =
        |from: f64, to: f64| format!("box = {{ lower = [0, {from}e-3], upper = [1, {to}e-3] }}{of_both}");
    let (joint, contact) = match glue > 0.0 {
        true => (format!("{{ conductivity = 0.2, {} }},", layer(base, base + glue)), ""),
        false => (String::new(), "contact = [{ materials = ['copper', 'die'], resistance = 5e-4 }]"),
    };
    format!(
        "material = [{{ name = 'copper', conductivity = 390, {} }}, {joint}
            {{ name = 'die', conductivity = 130, {}{of_die} }}]\n{contact}\n",
        layer(0.0, base),
        layer(base + glue, base + glue + thick)
    )
}

const STACK: &str = "shape = [2, 8]\nspacing = 0.001";
const COLD: &str = "boundary = [{ side = 'y_min', temperature = 20 }]";

#[test]
fn a_thin_die_keeps_the_contact_or_the_glue_under_it() {
    for layers @ [base, _, thick] in
        [[4.7, 0.0, 0.5], [4.1, 0.0, 0.3], [4.7, 0.0, 1.0], [4.3, 0.0, 0.5], [4.6, 0.1, 0.7], [4.1, 0.1, 0.2]]
    {
        let keys = stack(layers, "", ", power = 200") + COLD;
        for unknowns in UNKNOWNS {
            let top = 20.0 + 1e5 * (base * 1e-3 / 390.0 + 5e-4 + thick * 1e-3 / 260.0);
            assert_close(small(STACK, &keys).set(unknowns).run().result("temperature_max"), top, 0.25);
        }
    }
    // No heat passes by the contact at the rim of a die, whichever of the two conducts better.
    for [of_base, of_die] in [[4e4, 1e4], [1e4, 4e4]] {
        let keys = format!(
            "material = [{{ name = 'base', conductivity = {of_base}, box = {{ lower = [0, 0], upper = [9, 3.7] }} }},
                {{ name = 'die', conductivity = {of_die}, power = 4.4, box = {{ lower = [2.2, 3.7], upper = [6.6, 4.2] }} }}]
            contact = [{{ materials = ['base', 'die'], resistance = 10 }}]\n{COLD}"
        );
        for unknowns in UNKNOWNS {
            let run = small("shape = [9, 6]\nspacing = 1", &keys).set(unknowns).run();
            assert_close(run.result("temperature_max"), 30.0, 0.01);
        }
    }
    let slanted = "contact = [{ materials = ['base', 'die'], resistance = 10 }]\nboundary = [{ temperature = 0 }]
        material = [{ name = 'base', conductivity = 4, box = { center = [15, 15], size = [20, 6], rotation = 30 } },
            { name = 'die', conductivity = 1, power = 1, box = { center = [13.375, 17.8146], size = [20, 0.52], rotation = 30 } }]";
    small("shape = [30, 30]\nspacing = 1", slanted).try_run().assert_refused(&["`die`", "too thin"]);
    let on_foil = stack([0.2, 0.0, 0.2], "", ", power = 200") + COLD;
    small(STACK, &on_foil).try_run().assert_refused(&["`die`", "too thin", "spacing across it at most"]);
}

/// The die and the copper are two lumps, whose difference settles with the time constant RC₁C₂/(C₁ + C₂).
#[test]
fn a_thin_part_behind_a_contact_stores_the_heat_that_its_face_takes_in() {
    for base in [4.7, 4.3] {
        let keys = stack([base, 0.0, 0.5], ", heat_capacity = 2e7", "")
            + "initial = 20\nboundary = [{ material = 'die', normal = '+y', flux = 1e5 }]";
        let run = body(STACK, "dt = 0.5\nend_time = 5", &keys).args(&["--threads", "1"]).run();
        let (of_die, of_all) = (1e4, 1e4 + 2e4 * base);
        let rest = 1.0 - of_die / of_all;
        let lead = 50.0 * rest * rest * (1.0 - (-5.0 / (5e-4 * of_die * rest)).exp());
        assert_close(run.result("temperature_peak"), 20.0 + 5e5 / of_all + lead, 0.6);
    }
}

/// Two lumps that start at 100, the second behind a resistance and under a film to 0. All is for the whole surface.
fn two_lumps([inner, outer]: [f64; 2], resistance: f64, film: f64, time: f64) -> [f64; 2] {
    let step = |[core, coat]: [f64; 2], _| {
        let (flow, dt) = ((core - coat) / resistance, time / 1e5);
        [core - dt * flow / inner, coat + dt * (flow - film * coat) / outer]
    };
    (0..100_000).fold([100.0; 2], step)
}

#[test]
fn a_thin_part_behind_a_contact_stores_its_heat_on_its_own_side() {
    const AIR: &str = "heat_transfer_coefficient = 0.5, ambient = 0";
    let quench = |shape: &[usize], heat: &str| {
        let keys =
            format!("initial = 100\ncontact = [{{ materials = ['core', 'coat'], resistance = 3 }}]\n{heat}");
        body(&format!("shape = {shape:?}\nspacing = 1"), "dt = 0.25\nend_time = 3", &keys)
            .args(&["--threads", "1"])
    };
    let solids = |core: &str, coat: &str| {
        format!(
            "material = [{{ name = 'coat', conductivity = 100, heat_capacity = 8, {coat} }},
                {{ name = 'core', conductivity = 400, heat_capacity = 1, {core} }}]\n"
        )
    };
    let assert_lumps = |run: Outcome, [core, coat]: [f64; 2]| {
        assert_close(run.named("probes", "core"), core, 0.5);
        for found in
            [run.named("probes", "coat"), run.named("surface_min", "air"), run.named("surface_max", "air")]
        {
            assert_close(found, coat, 1.0);
        }
    };
    // The second coat ends on the grid's side.
    for (base, rows) in [(4.1, 6), (4.7, 5)] {
        let below = |top: f64| format!("box = {{ lower = [0, 0], upper = [2, {top}] }}");
        let keys = format!(
            "probes = {{ core = [1, 2], coat = [1, {}] }}\nboundary = [{{ name = 'air', normal = '+y', {AIR} }}]\n",
            base + 0.1
        );
        let job = quench(&[2, rows], &(keys + &solids(&below(base), &below(base + 0.3))));
        for unknowns in UNKNOWNS {
            assert_lumps(job.set(unknowns).run(), two_lumps([base, 2.4], 3.0, 0.5, 3.0));
        }
    }
    for (dimensions, thick, ranks) in [(2, 0.1, 1), (2, 0.7, 1), (3, 0.3, ranks_or_one(2))] {
        let (center, outer) = (&[6.2, 6.1, 6.0][..dimensions], 4.0 + thick);
        let ball = |radius: f64| format!("sphere = {{ center = {center:?}, radius = {radius} }}");
        let in_coat = &[6.2 + 0.8 * (outer - 0.05), 6.1 + 0.6 * (outer - 0.05), 6.0][..dimensions];
        let keys = format!(
            "probes = {{ core = {center:?}, coat = {in_coat:?} }}\nboundary = [{{ name = 'air', {AIR} }}]\n"
        );
        let run =
            quench(&vec![12; dimensions], &(keys + &solids(&ball(4.0), &ball(outer)))).ranks(ranks).run();
        let area = |radius: f64| radius.powi(dimensions as i32 - 1);
        let [core, whole] = [4.0, outer].map(|radius| radius * area(radius) / dimensions as f64);
        assert_lumps(run, two_lumps([core, 8.0 * (whole - core)], 3.0 / area(4.0), 0.5 * area(outer), 3.0));
    }
}

/// The coat takes the fin's upper nodes, but the fin conducts with all its thickness.
#[test]
fn a_fin_under_a_heated_coat_has_its_parabola() {
    let keys = "contact = [{ materials = ['fin', 'coat'], resistance = 10 }]\nprobes.tip = [40, 1]
        material = [{ name = 'coat', conductivity = 1e-2, power = 1, box = { lower = [0, 0], upper = [40, 2.4] } },
            { name = 'fin', conductivity = 5, box = { lower = [0, 0], upper = [40, 2.3] } }]
        boundary = [{ side = 'x_min', material = 'fin', heat_transfer_coefficient = 1e3, ambient = 0 }]";
    let run = small("shape = [40, 4]\nspacing = 1", keys).run();
    assert_within(run.named("probes", "tip"), 20.0 / (5.0 * 2.3), 0.005);
    assert_within(run.result("temperature_max"), 20.0 / (5.0 * 2.3) + (10.0 + 0.05 / 1e-2) / 40.0, 0.005);
}

#[test]
fn a_foil_on_a_heated_disc_has_one_temperature_all_round() {
    let keys = "contact = [{ materials = ['disc', 'foil'], resistance = 2 }]
        material = [{ name = 'foil', conductivity = 500, sphere = { center = [9.2, 9.1], radius = 6.3 } },
            { name = 'disc', conductivity = 20, power = 1, sphere = { center = [9.2, 9.1], radius = 6 } }]
        boundary = [{ name = 'air', heat_transfer_coefficient = 1, ambient = 0 }]";
    let run = small("shape = [18, 18]\nspacing = 1", keys).run();
    for extreme in ["surface_min", "surface_max"] {
        assert_within(run.named(extreme, "air"), 1.0 / (2.0 * PI * 6.3), 0.02);
    }
}

/// Its source crosses the contact evenly, and half of the die.
#[test]
fn a_slanted_die_has_its_peak_or_is_refused() {
    let die = |thick: f64| {
        let point = |at: f64| [6.0, 3.0, 2.0].map(|part| 9.1 + at * part / 7.0);
        let rod = |from, to, radius: f64| {
            format!("cylinder = {{ start = {:?}, end = {:?}, radius = {radius} }}", point(from), point(to))
        };
        let keys = format!(
            "material = [{{ name = 'base', conductivity = 40, {} }}, {{ name = 'die', conductivity = 1, source = 1, {} }}]
            contact = [{{ materials = ['base', 'die'], resistance = 10 }}]\nfixed = [{{ temperature = 0, {} }}]",
            rod(-5.0, 0.0, 6.0), rod(0.0, thick, 6.0), rod(-6.0, -3.0, 9.0)
        );
        small("shape = [18, 18, 18]\nspacing = 1", &keys)
    };
    assert_within(die(1.8).run().result("temperature_max"), 1.8 * (3.0 / 40.0 + 10.0 + 0.9), 0.05);
    die(1.0).try_run().assert_refused(&["`die`", "too thin"]);
}

#[test]
fn a_disc_conducts_the_same_across_a_periodic_side() {
    let conductivity = |centers: &[f64]| {
        let disc =
            |x| format!(", {{ conductivity = 10, sphere = {{ center = [{x}, 10.2], radius = 6.1 }} }}");
        let discs: String = centers.iter().map(disc).collect();
        let keys = format!(
            "periodic = ['x', 'y']\neffective.axes = 'x'\nmaterial = [{{ conductivity = 1 }}{discs}]"
        );
        let summary = small("shape = [20, 20]\nspacing = 1", &keys).run().summary();
        summary["results"]["effective"]["x"]["conductivity"].as_f64().unwrap()
    };
    let (inside, share) = (conductivity(&[10.3]), PI * 6.1 * 6.1 / 400.0 * 9.0 / 11.0);
    assert_within(conductivity(&[3.3, 23.3]), inside, 1e-9);
    // Maxwell's formula holds for so few discs.
    assert_within(inside, (1.0 + share) / (1.0 - share), 0.015);
}

#[test]
fn a_probe_reads_the_material_that_it_lies_in() {
    for layers @ [base, glue, thick] in [[4.3, 0.1, 2.0], [4.7, 0.0, 0.5], [4.0, 0.0, 2.0]] {
        let heights = [base - 0.8, base - 0.3, base - 0.02, base + 0.04, base + 0.3, base + glue + thick];
        let probes = heights.iter().enumerate().map(|(n, at)| format!("probes.p{n} = [0.0007, {at}e-3]\n"));
        let keys = stack(layers, "", "")
            + &probes.collect::<String>()
            + "boundary = [{ side = 'y_min', temperature = 20 }, { material = 'die', normal = '+y', flux = 1e5 }]";
        for unknowns in UNKNOWNS {
            let run = small(STACK, &keys).set(unknowns).run();
            for (n, at) in heights.into_iter().enumerate() {
                let joint =
                    if glue > 0.0 { ((at - base) / glue).clamp(0.0, 1.0) } else { f64::from(at > base) };
                let rise =
                    100.0 * (at.min(base) / 390.0 + (at - base - glue).max(0.0) / 130.0) + 50.0 * joint;
                assert_close(run.named("probes", &format!("p{n}")), 20.0 + rise, 0.02);
            }
        }
    }
}

#[test]
fn a_radiating_body_may_not_fall_below_absolute_zero() {
    let keys =
        "temperature_unit = 'celsius'\ninitial = 25\nmaterial = [{ conductivity = 10, heat_capacity = 1e4 }]
        boundary = [{ side = 'x_min', flux = -1e5 }, { side = 'x_max', emissivity = 0.8, ambient = 25 }]";
    let run = body(STACK, "dt = 0.05\nend_time = 1", keys).args(&["--threads", "1"]).try_run();
    run.assert_error(1, &["below absolute zero"]);
}

#[test]
fn a_source_and_a_flux_have_their_power_wherever_their_shapes_end() {
    let keys = "material = [{ conductivity = 200 }, { conductivity = 130, source = '10/(0.003*0.003*0.0003)',
            box = { lower = [0.0005, 0.0005, 0], upper = [0.0035, 0.0035, 0.0003] } }]
        boundary = [{ side = 'z_max', temperature = 25 },
            { name = 'pad', side = 'x_min', flux = 1e6, box = { center = [0, 0.0021, 0.001], size = [0, 0.0015, 0.0007] } },
            { name = 'spot', side = 'x_max', flux = 1e6, sphere = { center = [0.004, 0.002, 0.001], radius = 0.0007 } }]";
    for unknowns in UNKNOWNS {
        let run = small("shape = [10, 10, 5]\nspacing = 0.0004", keys).set(unknowns).run();
        assert_close(run.result("heat_generated"), 10.0, 1e-9);
        assert_close(run.named("heat_flow", "pad"), 1.05, 1e-9);
        assert_within(run.named("heat_flow", "spot"), 0.49 * PI, 0.01);
        assert_close(run.result("heat_imbalance"), 0.0, 1e-9);
    }
}

#[test]
fn slanted_layers_neither_leak_nor_break() {
    // These flows come from finite elements that fit the layer.
    for (thickness, flow) in [(0.0012, 418.2), (0.002, 264.5)] {
        let keys = format!(
            "material = [{{ conductivity = 160 }},
                {{ conductivity = 0.25, box = {{ center = [0.05, 0.05], size = [{thickness}, 0.3], rotation = 30 }} }}]
            {PLATES}"
        );
        assert_within(
            20.0 * small("shape = [100, 100]\nsize = 0.1", &keys).run().named("heat_flow", "in"),
            flow,
            0.02,
        );
    }
    for (thickness, degrees, around) in
        [(0.25, 30.0, "void = true"), (0.6, 12.0, "conductivity = 1e-6"), (1.3, 41.0, "void = true")]
    {
        let keys = format!(
            "material = [{{ {around} }},
                {{ conductivity = 5, box = {{ center = [20, 20.3], size = [99, {thickness}], rotation = {degrees} }} }}]
            {PLATES}"
        );
        let flow = small("shape = [40, 40]\nspacing = 1", &keys).run().named("heat_flow", "in");
        assert_within(flow, 5.0 * thickness * f64::to_radians(degrees).cos() / 40.0, 0.03);
    }
}

/// Two slanted bars meet end to end, and fixed regions hold their other ends.
#[test]
fn a_slanted_contact_or_glue_line_is_in_series() {
    let cases: [(&[f64], f64, f64, f64); 2] = [
        (&[0.866_025_403_784_438_6, 0.5], 30.0, 5.0, 10.0),
        (&[6.0 / 7.0, 3.0 / 7.0, 2.0 / 7.0], 24.0, 4.0, 16.0 * PI),
    ];
    // The round rod is only eight cells thick.
    for ((direction, cells, radius, section), tolerance) in cases.into_iter().zip([0.015, 0.025]) {
        let point = |at: f64| Vec::from_iter(direction.iter().map(|part| cells / 2.0 + 0.1 + at * part));
        let rod = |from, to, radius| {
            format!("cylinder = {{ start = {:?}, end = {:?}, radius = {radius} }}", point(from), point(to))
        };
        let joints = [
            ("", "contact = [{ materials = ['a', 'b'], resistance = 9 }]", 9.0),
            (&*format!(", {{ conductivity = 0.02, {} }}", rod(0.0, 0.2, radius)), "", 0.2 / 0.02 - 0.2 / 3.0),
        ];
        for (glue, contact, resistance) in joints {
            let keys = format!(
                "material = [{{ name = 'a', conductivity = 1, {} }}, {{ name = 'b', conductivity = 3, {} }}{glue}]
                fixed = [{{ name = 'in', temperature = 1, {} }}, {{ temperature = 0, {} }}]\n{contact}",
                rod(-9.0, 0.0, radius), rod(0.0, 9.0, radius), rod(-12.0, -8.0, 9.0), rod(8.0, 12.0, 9.0)
            );
            let run =
                small(&format!("shape = {:?}\nspacing = 1", vec![cells as usize; direction.len()]), &keys)
                    .run();
            assert_within(run.named("heat_flow", "in"), section / (8.0 + 8.0 / 3.0 + resistance), tolerance);
        }
    }
}

#[test]
fn round_bodies_have_their_closed_forms() {
    let keys = "material = [{ conductivity = 1, sphere = { center = [20, 20], radius = 18 } }]
        boundary = [{ temperature = 0 }]
        fixed = [{ name = 'core', temperature = 1, sphere = { center = [20, 20], radius = 6 } }]";
    assert_within(
        small("shape = [40, 40]\nspacing = 1", keys).run().named("heat_flow", "core"),
        2.0 * PI / 3f64.ln(),
        0.02,
    );

    // A heated ball under a coat that is a third of a cell thick, with a contact between them and a film outside.
    let keys = "probes.center = [9.2, 9.1, 9]\ncontact = [{ materials = ['ball', 'coat'], resistance = 1.5 }]
        material = [{ name = 'coat', conductivity = 0.1, sphere = { center = [9.2, 9.1, 9], radius = 7.3 } },
            { name = 'ball', conductivity = 4, power = 1, sphere = { center = [9.2, 9.1, 9], radius = 7 } }]
        boundary = [{ name = 'air', heat_transfer_coefficient = 0.5, ambient = 0 }]";
    let surface = 1.0 / (0.5 * 7.3 * 7.3) / (4.0 * PI);
    let center =
        surface + ((1.0 / 7.0 - 1.0 / 7.3) / 0.1 + 1.5 / 49.0 + 1.0 / (2.0 * 4.0 * 7.0)) / (4.0 * PI);
    for unknowns in UNKNOWNS {
        let run = small("shape = [18, 18, 18]\nspacing = 1", keys).set(unknowns).run();
        assert_within(run.named("area", "air"), 4.0 * PI * 7.3 * 7.3, 0.003);
        assert_within(run.named("probes", "center"), center, 0.03);
    }

    // The series solution for a sphere at a Biot number of 1/4 has 225.9 at the center.
    let keys = "initial = 850\nprobes.center = [0.011, 0.011, 0.011]
        material = [{ conductivity = 40, heat_capacity = 3.6e6, sphere = { center = [0.011, 0.011, 0.011], radius = 0.01 } }]
        boundary = [{ heat_transfer_coefficient = 1000, ambient = 50 }]";
    let quench = body(
        "shape = [22, 22, 22]\nspacing = 0.001",
        "dt = 0.5\nend_time = 20\nscheme = 'crank_nicolson'",
        keys,
    );
    assert_close(quench.args(&["--threads", "1"]).run().named("probes", "center"), 225.9, 0.5);
}

/// The values are Rayleigh's (1892), for spheres that fill 0.3 of the volume.
#[test]
fn a_cubic_array_of_spheres_conducts_as_rayleigh_found() {
    let radius = (0.3 * 3.0 / (4.0 * PI)).cbrt();
    for (conductivity, expected) in [(1e-4, 0.606), (10.0, 1.887), (1e4, 2.330)] {
        let keys = format!(
            "material = [{{ conductivity = 1 }},
                {{ conductivity = {conductivity}, sphere = {{ center = [0.5, 0.5, 0.5], radius = {radius} }} }}]\n{PLATES}"
        );
        let run = small("shape = [24, 24, 24]\nsize = 1", &keys).set("run.tolerance=1e-9").run();
        assert_within(run.named("heat_flow", "in"), expected, 0.02);
    }
}

#[test]
fn a_wire_gets_more_rays_until_it_is_measured_or_refused() {
    let wire = |radius: f64| {
        let keys = format!(
            "material = [{{ conductivity = 1 }}, {{ name = 'wire', conductivity = 1e4, source = 1,
                cylinder = {{ start = [-1, 1.4, 1.27], end = [7, 1.4, 1.27], radius = {radius} }} }}]\n{PLATES}"
        );
        small("shape = [6, 3, 3]\nspacing = 1", &keys)
    };
    assert_within(wire(0.15).run().named("volume", "wire"), 6.0 * PI * 0.15 * 0.15, 0.02);
    // What is left of a thick shape may be too small to measure, and to matter.
    let covered = "heat.material=[{ conductivity = 2, sphere = { center = [3, 1.4, 1.5], radius = 1 } },
        { conductivity = 1, sphere = { center = [-40, 3, 1], radius = 44.03 } }]";
    wire(1.0).set(covered).set("heat.boundary=[{ temperature = 0 }]").run();
    wire(0.011).try_run().assert_refused(&["`wire`", "too fine", "heat.rays"]);
}

/// A mask, shapes that cut it, a contact, a fixed region and a periodic side, all across the blocks' borders.
#[test]
fn cut_bodies_have_the_same_bits_on_any_split_on_the_gpu_and_across_a_resume() {
    let keys = "initial = '1 + x/9'\nperiodic = ['x']\nrays = 4\ncontact = [{ materials = ['rod', 'base'], resistance = 2 }]
        material = [{ name = 'base', conductivity = '2 + y/7', heat_capacity = 1, sphere = { center = [3, 6, 2], radius = 23.4 } },
            { conductivity = [1, 3, 0.5], heat_capacity = 2, mask = 'sin(x) * cos(y) > 0.4',
              ellipsoid = { center = [14, 5, 2], radii = [9, 6, 4] } },
            { name = 'coat', conductivity = 0.1, heat_capacity = 1, cylinder = { start = [-2, 1, 0], end = [30, 12, 4], radius = 2.3 } },
            { name = 'rod', conductivity = 30, heat_capacity = 3, power = '5 + t', cylinder = { start = [-2, 1, 0], end = [30, 12.5, 4], radius = 2 } },
            { name = 'hole', void = true, box = { center = [14, 8, 2], size = [5, 0.4, 9], rotation = [10, 0, 25] } }]
        boundary = [{ heat_transfer_coefficient = '1 + z', ambient = 0 }, { facing = 'hole', flux = 'x/9' },
            { side = 'y_min', temperature = 2, sphere = { center = [14, 0, 2], radius = 3.3 } }]
        fixed = [{ temperature = 3, sphere = { center = [1, 11, 3], radius = 1.7 } }]";
    let run = "dt = 0.1\nsteps = 3\nscheme = 'backward_euler'\nsolver = 'jacobi'\nstop = 'none'\nmax_iterations = 4";
    for (unknowns, split) in UNKNOWNS.into_iter().zip(["4x1x1", "2x2x1"]) {
        let job = body("shape = [28, 13, 4]\nspacing = [1, 0.9, 1.1]", run, keys).set(unknowns);
        let expected = job.args(&["--threads", "3"]).run();
        let first = if has_mpi() { job.split(split) } else { job.clone() };
        first.args(&["--stop-after", "1"]).resume().stopped();
        let second = gpu().map_or(job.clone(), |gpu| job.on(&gpu));
        second.ranks(ranks_or_one(2)).resume().succeeded().assert_same_bits(&expected);
    }
}

#[test]
fn bad_contacts_and_rays_are_refused_by_name() {
    let job = Job::of_text(FIN).set("grid.shape=[10, 4]").set(
        "heat.material=[{ name = 'a', conductivity = 1, box = { lower = [0, 0], upper = [0.01, 1] } },
            { name = 'b', conductivity = 1, box = { lower = [0.011, 0], upper = [1, 1] } },
            { name = 'air', void = true, sphere = { radius = 0.001 } }]",
    );
    let cases: [(&str, &[&str]); 8] = [
        ("contact=[{ materials = ['a', 'b'], resistance = 1 }]", &["heat.contact.0", "never occurs"]),
        ("contact=[{ materials = ['a', 'b'], resistance = -1 }]", &["contact.0.resistance", "0 or more"]),
        ("contact=[{ materials = ['a', 'b'] }]", &["contact.0.resistance", "missing"]),
        ("contact=[{ materials = ['a', 'a'], resistance = 1 }]", &["contact.0.materials", "twice"]),
        ("contact=[{ materials = ['a', 'air'], resistance = 1 }]", &["materials.1", "void"]),
        ("contact=[{ materials = ['a', 'c'], resistance = 1 }]", &["no material is named `c`"]),
        ("rays=5", &["heat.rays", "even"]),
        ("material.0.mesh={ file = 'part.stl', scale = 1 }", &["material.0.mesh", "3D"]),
    ];
    for (assignment, words) in cases {
        job.set(&format!("heat.{assignment}")).try_run().assert_refused(words);
    }
}

/// That release had fewer nodes, fixed fewer of them, and so had another T_ref.
#[test]
fn a_transient_of_release_1_resumes_on_the_nodes_that_cuts_add_and_fix() {
    let job = Job::of_text("").ranks(ranks_or_one(2));
    std::fs::write(job.path("run.tar.gz"), include_bytes!("../../release-1/cuts.tar.gz")).unwrap();
    assert!(job.tool("tar").args(["-xzf", "run.tar.gz"]).status().unwrap().success());
    let mut resumed =
        job.command(&["run", "disc.toml", "--out", "disc", "--resume", "--backend", "cpu"]).succeeded();
    resumed.folder = job.path("disc");
    assert_eq!(resumed.steps_of_jobs()[1], [3, 4]);
    // The cold has not reached the rim, which is as warm as its air.
    for (name, temperature) in [("air", 400.0), ("warm", 100.0), ("cold", 0.0)] {
        assert_close(resumed.named("surface_min", name), temperature, 1e-3);
        assert_close(resumed.named("surface_max", name), temperature, 1e-3);
    }
}
