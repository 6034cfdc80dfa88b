//! Cones, lenses, groups and repeats as bodies.

use std::f64::consts::PI;

use super::body;
use crate::support::assert_close;

const ENDS: &str =
    "boundary = [{ name = 'in', side = 'x_min', temperature = 1 }, { side = 'x_max', temperature = 0 }]";

#[test]
fn solids_have_their_volumes() {
    let keys = format!(
        "{ENDS}\nmaterial = [{{ conductivity = 1 }},
        {{ name = 'cone', conductivity = 2, cone = {{ radii = [2, 0], length = 4, rotation = [20, 50, 0], center = [3, 3, 3] }} }},
        {{ name = 'bowl', conductivity = 2, paraboloid = {{ radius = 1, length = 2 }}, rotate = [0, 90, 0], translate = [6.5, 3, 3] }},
        {{ name = 'lens', conductivity = 2, lens = {{ radius = 4, web = 1, size = [3, 4, 5], axes = 'y', center = [11.2, 3, 3] }} }},
        {{ name = 'shell', conductivity = 2, translate = [15.3, 3, 3], difference = [{{ sphere.radius = 2 }}, {{ sphere.radius = 1 }}] }}]"
    );
    let run = body("shape = [27, 9, 9]\nsize = [18, 6, 6]", "tolerance = 1e-4", &keys).run();
    let lens = 3.0 * (4.0 + 64.0 / 48.0);
    for (name, volume) in
        [("cone", 16.0 * PI / 3.0), ("bowl", 4.0 * PI), ("lens", lens), ("shell", 28.0 * PI / 3.0)]
    {
        assert_close(run.named("volume", name) / volume, 1.0, 3e-3);
    }
}

#[test]
fn repeated_fins_conduct_by_their_exact_section() {
    let fins = "material = [{ conductivity = 2, box.size = [0.37, 20], repeat = { count = 3, step = [1.7, 0] }, rotate = 90, translate = [2, 3] }]";
    let job = body("shape = [4, 6]\nsize = [4, 6]", "tolerance = 1e-11", &format!("{ENDS}\n{fins}"));
    assert_close(job.run().named("heat_flow", "in").abs(), 2.0 * 3.0 * 0.37 / 4.0, 1e-8);
    for (change, words) in [
        ("cone={radii=[1, 2], length=1}", &["cone", "3D"][..]),
        ("union=[]", &["union", "not empty"]),
        ("union=[{box.size=[1, 1], sphere.radius=1}]", &["union.0.sphere", "second shape"]),
        ("repeat.count=1000001", &["repeat", "million"]),
    ] {
        job.set(&format!("heat.material.0.{change}")).try_run().assert_refused(words);
    }
}
