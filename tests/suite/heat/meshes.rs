//! STL files as programs write them, and the bodies that they make.

use super::body;
use crate::support::{Job, Outcome, assert_close, python};

type Triangle = [[f32; 3]; 3];

/// A block with its faces outward. Each is two triangles.
fn block(low: [f32; 3], high: [f32; 3]) -> Vec<Triangle> {
    let faces = [[0, 2, 3, 1], [4, 5, 7, 6], [0, 1, 5, 4], [2, 6, 7, 3], [0, 4, 6, 2], [1, 3, 7, 5]];
    let corner =
        |bits: usize| std::array::from_fn(|axis| if bits >> axis & 1 == 1 { high[axis] } else { low[axis] });
    faces.iter().flat_map(|&[a, b, c, d]| [[a, b, c].map(corner), [a, c, d].map(corner)]).collect()
}

/// Its comment starts as a text file does, which is common.
fn binary(triangles: &[Triangle]) -> Vec<u8> {
    let mut bytes = format!("{:80}", "solid part").into_bytes();
    bytes.extend((triangles.len() as u32).to_le_bytes());
    for triangle in triangles {
        bytes.extend([0; 12]);
        bytes.extend(triangle.as_flattened().iter().flat_map(|x| x.to_le_bytes()));
        bytes.extend([0x1f, 0x7c]);
    }
    bytes
}

fn text(triangles: &[Triangle]) -> String {
    let facet = |triangle: &Triangle| {
        let corners: String =
            triangle.iter().map(|[x, y, z]| format!("   vertex {x:e} {y:e} {z:e}\n")).collect();
        format!(" facet normal 0 0 0\n  outer loop\n{corners}  endloop\n endfacet\n")
    };
    format!("solid vertex 1\n{}endsolid\n", triangles.iter().map(facet).collect::<String>())
}

/// In millimeters, on a grid of 12.3 × 4 × 4 mm.
fn part(keys: &str, file: impl AsRef<[u8]>) -> Job {
    let job = body("shape = [7, 4, 4]\nsize = [0.0123, 0.004, 0.004]", "tolerance = 1e-11", keys);
    std::fs::write(job.path("part.stl"), file).unwrap();
    job.args(&["--threads", "1"])
}

/// The mesh touches a box and the grid's side, although single precision has neither 5.1 nor 12.3.
const BAR: &str =
    "material = [{ name = 'part', conductivity = 2, mesh = { file = 'part.stl', scale = 0.001 } },
        { conductivity = 5, box = { lower = [0, 0.0005, 0], upper = [0.0051, 0.0032, 0.0023] } }]
    boundary = [{ name = 'in', side = 'x_min', temperature = 1 }, { side = 'x_max', temperature = 0 }]";
const LOW: [f32; 3] = [5.100_001, 0.5, 0.0];
const HIGH: [f32; 3] = [12.299_999, 3.2, 2.3];

#[test]
fn a_part_is_the_same_however_its_file_was_saved() {
    let whole = block(LOW, HIGH);
    let inverted: Vec<_> = whole.iter().map(|&[a, b, c]| [a, c, b]).collect();
    let shells = |from: f32| [block(LOW, [9.0, 3.2, 2.3]), block([from, 0.5, 0.0], HIGH)].concat();
    // One corner differs in its last digit, one lies in the middle of an edge, and one triangle has no area.
    let mut rough = whole.clone();
    rough[3][0][0] = rough[3][0][0].next_up();
    let [a, b, c] = rough[4];
    let middle = std::array::from_fn(|axis| a[axis] + 0.3 * (b[axis] - a[axis]));
    rough.splice(4..5, [[a, middle, c], [middle, b, c], [a, a, c]]);
    let files = [
        binary(&whole),
        binary(&inverted),
        binary(&shells(7.0)),
        binary(&rough),
        text(&shells(9.0)).into_bytes(),
        format!("\u{feff}{}", text(&whole).to_uppercase().replace('\n', "\r\n").replace(' ', "\t"))
            .into_bytes(),
        text(&whole).replace('.', ",").replacen(" 0e0\n", " -0e0\n", 1).into_bytes(),
    ];
    for file in files {
        let run = part(BAR, file).run();
        assert_close(run.named("volume", "part") / (7.2 * 2.7 * 2.3e-9), 1.0, 1e-5);
        assert_close(run.named("heat_flow", "in") * (5.1 / 5.0 + 7.2 / 2.0) / (2.7 * 2.3e-3), 1.0, 1e-5);
    }
}

/// The octahedron's corners and edges lie exactly on rays. A crossing that is missed or doubled would lose a whole ray.
#[test]
fn a_ray_through_an_edge_or_a_corner_crosses_once() {
    let face = |bits: usize| {
        let corner = |axis: usize| {
            std::array::from_fn(|other| f32::from(other == axis) * [2.0, -2.0][bits >> axis & 1])
        };
        if bits.count_ones().is_multiple_of(2) { [0, 1, 2].map(corner) } else { [0, 2, 1].map(corner) }
    };
    let keys = "rays = 2\nboundary = [{ temperature = 0 }]
        material = [{ name = 'part', conductivity = 1, mesh = { file = 'part.stl', scale = 1, center = [2.25, 2.25, 2.25] } }]";
    let job =
        part(keys, binary(&Vec::from_iter((0..8).map(face)))).set("grid={ shape = [5, 5, 5], spacing = 1 }");
    // One ray has the length 4, four have 3, eight have 2 and twelve have 1, and each stands for 1/4.
    assert_close(job.run().named("volume", "part"), (4.0 + 12.0 + 16.0 + 12.0) / 4.0, 1e-12);
}

#[test]
fn a_mesh_that_vtk_wrote_has_the_volume_and_area_that_vtk_finds() {
    let Some(mut python) = python() else { return };
    let script = "
from vtkmodules.vtkFiltersCore import vtkMassProperties
from vtkmodules.vtkFiltersSources import vtkSphereSource
from vtkmodules.vtkIOGeometry import vtkSTLWriter
ball, writer, mass = vtkSphereSource(), vtkSTLWriter(), vtkMassProperties()
ball.SetCenter(3, 0, 0), ball.SetRadius(1.5), ball.SetThetaResolution(90), ball.SetPhiResolution(7)
for stage in writer, mass:
    stage.SetInputConnection(ball.GetOutputPort())
writer.SetFileName('text.stl'), writer.Write()
writer.SetFileName('part.stl'), writer.SetFileTypeToBinary(), writer.Write()
print([mass.GetVolume(), mass.GetSurfaceArea()])";
    // The probe lies in the ball only if that is scaled, turned and moved as the manual says.
    let keys = "probes.p = [0.006, 0.002, 0.002]\nboundary = [{ name = 'air', heat_transfer_coefficient = 1, ambient = 0 }]
        material = [{ name = 'part', conductivity = 1, power = 1,
            mesh = { file = 'part.stl', scale = 0.001, rotation = [40, 0, 90], center = [0.006, -0.001, 0.002] } }]";
    let job = part(keys, "").set("grid.shape=[20, 8, 8]");
    let printed = python.args(["-c", script]).current_dir(job.path("")).output().unwrap();
    let [volume, area]: [f64; 2] = serde_json::from_slice(&printed.stdout).unwrap();
    for file in ["part.stl", "text.stl"] {
        let run = job.set(&format!("heat.material.0.mesh.file={file}")).run();
        assert_close(run.named("volume", "part") / (volume * 1e-9), 1.0, 0.001);
        assert_close(run.named("area", "air") / (area * 1e-6), 1.0, 0.003);
    }
}

#[test]
fn bad_meshes_are_refused_with_their_cause() {
    let whole = block(LOW, HIGH);
    let (mut flipped, mut endless) = (whole.clone(), whole.clone());
    flipped[5].swap(0, 1);
    endless[1][0][0] = f32::NAN;
    let files: [(Vec<u8>, &[&str]); 6] = [
        (binary(&whole[1..]), &["not closed", "5.100001"]),
        (binary(&flipped), &["not closed", "faces the other way"]),
        (binary(&endless), &["triangle 2 is not finite"]),
        (binary(&whole)[..500].into(), &["size", "export"]),
        (text(&whole).replacen("vertex 5", "vertex x5", 1).into(), &["line 4", "three numbers"]),
        ("ISO-10303-21;\nHEADER;\n".into(), &["no STL file"]),
    ];
    for (file, words) in files {
        part(BAR, file).try_run().assert_refused(&[words, &["heat.material.0.mesh", "part.stl"]].concat());
    }
    let job = part(BAR, binary(&whole));
    let refusal =
        |assignment: &str| -> Outcome { job.set(&format!("heat.material.0.mesh{assignment}")).try_run() };
    refusal("={ file = 'part.stl' }").assert_refused(&["mesh.scale", "millimeters"]);
    refusal(".scale=1").assert_refused(&["heat.material.0.mesh", "(5.100001, 0.5, 0)", "outside the grid"]);

    let job = job.set("run={ solver = 'jacobi' }");
    job.args(&["--stop-after", "2"]).resume().stopped();
    std::fs::write(job.path("part.stl"), binary(&block(LOW, [12.3, 3.0, 2.3]))).unwrap();
    job.resume().assert_error(2, &["heat.material.0.mesh", "changed"]);
}
