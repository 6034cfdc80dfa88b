//! Domains and tracks, of bodies with known answers and against a naive reference.

mod command;
mod order;
mod py_pde;
mod reference;
mod runs;

use ndarray::{Array3, Axis};

use self::reference::{Lattice, Point, cells_of};
use crate::support::{Dice, Job, Outcome, assert_close, npy, ranks_or_one};

/// A folder with the frames as `stack.npy`; 2D ones have one plane.
fn stack(frames: &[Array3<bool>]) -> Job {
    let ((planes, rows, width), job) = (frames[0].dim(), Job::of_text(""));
    let planes = if planes > 1 { format!("{planes}, ") } else { String::new() };
    let cells = frames.iter().flatten().map(|&is_set| is_set.into()).collect();
    std::fs::write(
        job.path("stack.npy"),
        npy("|u1", false, &format!("{}, {planes}{rows}, {width}", frames.len()), cells),
    )
    .unwrap();
    job
}

fn try_track(job: &Job, file: &str, options: &str) -> Outcome {
    job.args(&options.split_whitespace().collect::<Vec<_>>()).command(&[
        "track",
        file,
        "--out",
        "out",
        "--overwrite",
    ])
}

#[track_caller]
fn track(job: &Job, options: &str) -> Outcome {
    try_track(job, "stack.npy", options).succeeded()
}

/// Boxes, each from its lowest cell to its highest.
fn bodies([width, rows, planes]: [usize; 3], boxes: &[[[usize; 3]; 2]]) -> Array3<bool> {
    Array3::from_shape_fn((planes, rows, width), |(z, y, x)| {
        boxes.iter().any(|[low, high]| {
            [x, y, z].iter().enumerate().all(|(axis, at)| (low[axis]..=high[axis]).contains(at))
        })
    })
}

fn vectors(run: &Outcome, name: &str) -> Vec<Point> {
    let padded = |row: &[f64]| {
        [0, 1, 2].map(|axis| row.get(axis).copied().unwrap_or(if name == "particle_arm" { 0.0 } else { 0.5 }))
    };
    run.list(name).chunks(run.list("axis").len()).map(padded).collect()
}

/// Kind, track and partner.
fn events(run: &Outcome) -> Vec<[f64; 3]> {
    let columns = ["event_kind", "event_track", "event_partner"].map(|name| run.list(name));
    (0..columns[0].len()).map(|row| [0, 1, 2].map(|n| columns[n][row])).collect()
}

#[test]
fn a_cube_across_a_corner_is_one_particle() {
    let corner =
        Array3::from_shape_fn((8, 9, 10), |(z, y, x)| (x + 1) % 10 < 3 && (y + 2) % 9 < 3 && (z + 1) % 8 < 3);
    let job = stack(&[corner]);
    for ranks in [1, ranks_or_one(4)] {
        let run = track(&job.ranks(ranks), "--periodic xyz");
        assert_eq!(
            (run.list("particle_size"), run.list("particle_center")),
            (vec![27.0], vec![0.5, 8.5, 0.5])
        );
        let functionals =
            ["euler_characteristic", "interface_area", "mean_breadth"].map(|name| run.result(name));
        assert_eq!(functionals, [1.0, 54.0, 4.5]);
    }
    assert_eq!(track(&job, "").list("particle_size"), [4.0, 2.0, 8.0, 4.0, 2.0, 1.0, 4.0, 2.0]);
}

#[test]
fn a_body_across_the_sheared_boundary_is_joined_by_the_whole_offset_and_measured_by_the_true_one() {
    // Row 8 at 12 and 13 is row 0 at 12 - 5 and 13 - 5, whose true places are 5.3 further on.
    let job = stack(&[bodies([16, 8, 1], &[[[12, 7, 0], [13, 7, 0]], [[7, 0, 0], [8, 2, 0]]])]);
    let run = track(&job, "--periodic xy --shear-offset 5.3");
    assert_eq!((run.list("particle_size"), run.result("interface_area")), (vec![8.0], 12.0));
    assert_close(run.list("particle_center")[0], (6.0 * 8.0 + 2.0 * (13.0 - 5.3)) / 8.0, 1e-14);
    assert_eq!(run.list("particle_center")[1], 1.0);
    assert_eq!(track(&job, "--periodic xy --shear-offset 2.4").result("particle_count"), 2.0);
}

#[test]
fn a_rod_longer_than_half_the_box_has_its_center_and_a_stripe_has_none() {
    let rod = [[[0, 1, 1], [11, 1, 1]], [[15, 1, 1], [19, 1, 1]]];
    let run = track(
        &stack(&[bodies([20, 6, 5], &[rod[0], rod[1], [[0, 3, 3], [19, 3, 3]]])]),
        "--periodic xyz --mixed-size 16",
    );
    let arm = 0.5 * (3.0 * (17.0f64.powi(2) - 1.0) / 12.0).sqrt();
    assert_eq!(
        (vectors(&run, "particle_center")[0], vectors(&run, "particle_arm")[0]),
        ([3.5, 1.5, 1.5], [arm, 0.0, 0.0])
    );
    assert!(vectors(&run, "particle_center")[1].iter().all(|part| part.is_nan()));
    assert_eq!((run.list("particle_track"), run.list("particle_mixed")), (vec![1.0, -1.0], vec![1.0, 0.0]));
    let counts = ["particle_count", "percolating_count", "percolating_fraction", "euler_characteristic"]
        .map(|name| run.result(name));
    assert_eq!(counts, [1.0, 1.0, 20.0 / 37.0, 1.0]);
}

#[test]
fn two_squares_merge_and_split_while_a_third_dies_and_a_fourth_is_born() {
    let square = |x: usize, y: usize| [[x, y, 0], [x + 3, y + 3, 0]];
    let frames = [
        bodies([40, 20, 1], &[square(2, 2), square(8, 2), square(30, 2)]),
        bodies([40, 20, 1], &[square(4, 2), square(8, 2)]),
        bodies([40, 20, 1], &[square(2, 2), square(9, 2), square(20, 14)]),
    ];
    let run = track(&stack(&frames), "--mixed-size 20 --search-range 2.5 --dt 10");
    assert_eq!(run.list("particle_track"), [1.0, 2.0, 3.0, 2.0, 4.0, 2.0, 5.0]);
    assert_eq!(events(&run), [[1.0, 1.0, 2.0], [4.0, 3.0, -1.0], [2.0, 4.0, 2.0], [3.0, 5.0, -1.0]]);
    assert_eq!(["track_count", "merge_count", "split_count"].map(|name| run.result(name)), [5.0, 1.0, 1.0]);
    assert_eq!(
        run.text("events.csv"),
        "frame,time,kind,particle,partner\n1,10.0,merge,1,2\n1,10.0,death,3,-1\n2,20.0,split,4,2\n2,20.0,birth,5,-1\n"
    );
    let heading = "frame,particle,x,y,size,time,label,mixed,unwrapped_x,unwrapped_y,arm_x,arm_y,\
                   wrapped_x,wrapped_y,neighbors,order\n";
    assert!(
        run.text("detections.csv")
            .starts_with(&format!("{heading}0,1,4.0,4.0,16,0.0,1,0,4.0,4.0,0.0,0.0,4.0,4.0,0,NaN\n"))
    );
}

#[test]
fn the_flow_carries_a_track_further_than_the_range() {
    // At y = 11 the flow is 0.35 * (11 - 1) * 2 = 7 cells a frame.
    let frames: Vec<_> = (0..6)
        .map(|n| Array3::from_shape_fn((1, 14, 16), |(_, y, x)| (x + 64 - 7 * n) % 16 < 2 && y / 2 == 5))
        .collect();
    let run =
        track(&stack(&frames), "--periodic x --shear-rate 0.35 --shear-origin 1 --dt 2 --search-range 0.01");
    assert_eq!((run.list("particle_track"), events(&run)), (vec![1.0; 6], vec![]));
    (0..)
        .zip(vectors(&run, "particle_unwrapped"))
        .for_each(|(n, at)| assert_close(at[0], 1.0 + 7.0 * f64::from(n), 1e-12));
    // trackpy takes displacements from `x`, the third column, which must therefore not wrap.
    let table = run.text("detections.csv");
    let column =
        |n| table.lines().skip(1).map(move |line| line.split(',').nth(n).unwrap().parse::<f64>().unwrap());
    assert!(column(2).eq(vectors(&run, "particle_unwrapped").iter().map(|at| at[0])));
    assert!(column(12).eq([1.0, 8.0, 15.0, 6.0, 13.0, 4.0]));
    assert_eq!(track(&stack(&frames), "--periodic x").result("track_count"), 6.0);
}

#[test]
fn two_particles_keep_their_tracks_though_one_comes_nearer_to_where_the_other_was() {
    let frames = [2, 5, 8].map(|x| bodies([20, 3, 1], &[[[x, 1, 0]; 2], [[x + 5, 1, 0]; 2]]));
    let run = track(&stack(&frames), "");
    assert_eq!((run.list("particle_track"), events(&run)), ([1.0, 2.0].repeat(3), vec![]));
}

/// What a run must have stored, given its masks. Linking starts from the stored centers and arms, once those have passed.
struct Truth {
    masks: Vec<Array3<bool>>,
    lattices: Vec<Lattice>,
    /// The axis and the index.
    slice: Option<(usize, usize)>,
    /// Between frames, at y = 0 and for each cell of y.
    drift: [f64; 2],
    range: f64,
}

impl Truth {
    fn assert_functionals(&self, run: &Outcome, frame: usize) {
        let dimensions = run.list("axis").len();
        let [n0, n1, n2, n3] = self.lattices[frame].elements(&self.masks[frame], dimensions);
        let at = |name: &str| run.list(name)[frame];
        assert_eq!(
            at("volume_fraction"),
            cells_of(&self.masks[frame]).count() as f64 / self.masks[frame].len() as f64
        );
        assert_eq!(at("euler_characteristic"), n0 - n1 + n2 - n3, "{}", run.command);
        match dimensions {
            2 => assert_eq!(at("interface_area"), 2.0 * n1 - 4.0 * n2),
            _ => assert_eq!(
                [at("interface_area"), at("mean_breadth")],
                [2.0 * n2 - 6.0 * n3, (3.0 * n3 - 2.0 * n2 + n1) / 2.0]
            ),
        }
    }

    /// Gives how many events there were.
    fn assert_stored_in(&self, run: &Outcome) -> usize {
        let [centers, arms, unwrapped] =
            ["particle_center", "particle_arm", "particle_unwrapped"].map(|name| vectors(run, name));
        let [sizes, tracks, mixed, labels] =
            ["particle_size", "particle_track", "particle_mixed", "label"].map(|name| run.list(name));
        let (mut row, mut old, mut track_count, mut expected_events) =
            (0, Vec::<usize>::new(), 0.0, Vec::new());
        for (frame, (mask, &(mut lattice))) in self.masks.iter().zip(&self.lattices).enumerate() {
            self.assert_functionals(run, frame);
            let in_slice = |at: [usize; 3]| self.slice.is_none_or(|(axis, index)| at[axis] == index);
            self.slice.into_iter().for_each(|(axis, _)| lattice.periodic[axis] = false);
            let (expected, bodies) = lattice.label(&Array3::from_shape_fn(mask.dim(), |(z, y, x)| {
                mask[[z, y, x]] && in_slice([x, y, z])
            }));
            let expected = self.slice.map_or(expected.view().into_dyn(), |(axis, index)| {
                expected.index_axis(Axis(2 - axis), index).into_dyn()
            });
            assert!(
                expected.iter().eq(&labels[frame * expected.len()..][..expected.len()]),
                "{}",
                run.command
            );

            let mut free: Vec<usize> =
                bodies.iter().filter(|body| body.center.is_some()).map(|body| body.size).collect();
            free.sort();
            let median =
                free.last().map_or(0.0, |_| (free[free.len() / 2] + free[(free.len() - 1) / 2]) as f64 / 2.0);
            let mut new = Vec::new();
            for body in &bodies {
                let is_mixed = body.center.is_some() && body.size as f64 > 1.5 * median;
                assert_eq!(
                    (sizes[row], mixed[row] == 1.0, centers[row][0].is_nan()),
                    (body.size as f64, is_mixed, body.center.is_none())
                );
                if let Some(center) = body.center {
                    assert!(
                        lattice.way(center, centers[row]).iter().all(|part| part.abs() < 1e-11),
                        "{center:?} {}",
                        run.command
                    );
                    assert!(
                        (0..3).all(|axis| (0.0..lattice.size[axis] as f64).contains(&centers[row][axis]))
                    );
                    assert_is_arm(
                        arms[row],
                        body.covariance.map(|row| row.map(|entry| entry * f64::from(is_mixed))),
                    );
                    new.push(row);
                }
                row += 1;
            }
            let carried = |at: Point| [at[0] + self.drift[0] + self.drift[1] * at[1], at[1], at[2]];
            let anchors = |&row: &usize| {
                [0.0, -1.0, 1.0].map(|side| [0, 1, 2].map(|axis| centers[row][axis] + side * arms[row][axis]))
            };
            let moved: Vec<_> = old.iter().map(|row| anchors(row).map(carried).to_vec()).collect();
            let arrived: Vec<_> = new.iter().map(|row| anchors(row).to_vec()).collect();
            let partners: Vec<_> =
                new.iter().map(|&row| old.iter().position(|&before| tracks[before] == tracks[row])).collect();
            let leftovers = lattice.check_links([&moved, &arrived], self.range, &partners);
            for (&row, before) in new.iter().zip(partners.into_iter().map(|partner| partner.map(|n| old[n])))
            {
                track_count += f64::from(before.is_none());
                assert_eq!(
                    tracks[row],
                    before.map_or(track_count, |before| tracks[before]),
                    "{}",
                    run.command
                );
                for axis in 0..3 {
                    let expected = before.map_or(centers[row][axis], |before| {
                        let carried = carried(centers[before]);
                        unwrapped[before][axis] + carried[axis] - centers[before][axis]
                            + lattice.way(carried, centers[row])[axis]
                    });
                    assert_close(unwrapped[row][axis], expected, 1e-11);
                }
            }
            for (side, (own, other)) in
                [(&old, &new), (&new, &old)].into_iter().enumerate().filter(|_| frame > 0)
            {
                expected_events.extend(leftovers[side].iter().map(|&(n, partner)| match partner {
                    Some(partner) => [[1.0, 2.0][side], tracks[own[n]], tracks[other[partner]]],
                    None => [[4.0, 3.0][side], tracks[own[n]], -1.0],
                }));
            }
            old = new;
        }
        assert_eq!(
            (row, events(run), run.result("track_count")),
            (sizes.len(), expected_events.clone(), track_count),
            "{}",
            run.command
        );
        expected_events.len()
    }
}

/// The arm is along an eigenvector, its length gives that eigenvalue, and none is larger.
fn assert_is_arm(arm: Point, covariance: [Point; 3]) {
    let dot = |a: Point, b: Point| (0..3).map(|axis| a[axis] * b[axis]).sum::<f64>();
    let value = 4.0 * dot(arm, arm) / 3.0;
    (0..3).for_each(|axis| assert_close(dot(covariance[axis], arm), value * arm[axis], 1e-9 * (1.0 + value)));
    let rest = [0, 1, 2].map(|a| [0, 1, 2].map(|b| f64::from(a == b) * value - covariance[a][b]));
    let minors: f64 = [[0, 1], [0, 2], [1, 2]]
        .iter()
        .map(|&[a, b]| rest[a][a] * rest[b][b] - rest[a][b] * rest[a][b])
        .sum();
    assert!(rest[0][0] + rest[1][1] + rest[2][2] > -1e-9 && minors > -1e-9 * (1.0 + value * value));
}

#[test]
fn random_stacks_follow_the_naive_reference() {
    let (mut dice, mut event_count) = (Dice(5), 0);
    for n in 0..70 {
        let is_3d = n % 3 > 0;
        let size = [
            3 + dice.below(if n % 5 == 0 { 140 } else { 14 }),
            3 + dice.below(12),
            if is_3d { 3 + dice.below(7) } else { 1 },
        ];
        let mut periodic = [0, 1, 2].map(|axis| dice.below(4) > 0 && size[axis] > 1);
        periodic[0] |= periodic[1];
        let slice = (is_3d && n % 4 == 0).then(|| (1 + dice.below(2), dice.below(3)));
        let density =
            if is_3d && slice.is_none() { dice.between(0.02, 0.15) } else { dice.between(0.1, 0.5) };
        let masks: Vec<_> = (0..3)
            .map(|_| {
                Array3::from_shape_simple_fn((size[2], size[1], size[0]), || dice.between(0.0, 1.0) < density)
            })
            .collect();
        // A flow that is no simple fraction leaves no two pairs at the same distance, up to rounding.
        let (rate, origin, range) =
            (dice.between(-0.3, 0.3), dice.between(0.0, 5.0), [1.3, 3.1, 1e9][dice.below(3)]);
        let first_offset = if periodic[1] { dice.between(-20.0, 20.0) } else { 0.0 };
        let offset = |frame: usize| {
            f64::from(periodic[1])
                * (first_offset + rate * (size[1] * frame) as f64).rem_euclid(size[0] as f64)
        };
        let lattices = (0..3)
            .map(|frame| Lattice { size: size.map(|cells| cells as i64), periodic, offset: offset(frame) })
            .collect();

        let axes: String =
            "xyz".chars().zip(periodic).filter(|axis| axis.1).map(|axis| axis.0).chain([',']).collect();
        let layer = slice.map_or("none".into(), |(axis, index)| format!("{}={index}", ["x", "y", "z"][axis]));
        let options = format!(
            "--periodic {axes} --slice {layer} --shear-rate {rate} --shear-origin {origin} --shear-offset {first_offset} --search-range {range}"
        );
        let run = track(&stack(&masks).ranks(if n % 7 == 0 { ranks_or_one(2 + n % 2) } else { 1 }), &options);
        event_count +=
            Truth { masks, lattices, slice, drift: [-rate * origin, rate], range }.assert_stored_in(&run);
    }
    assert!(event_count > 500);
}

#[test]
fn a_hundred_thousand_particles_each_get_one_track_whatever_the_range() {
    // Every particle has two nearest at the same distance, and the block is labeled in several slabs.
    let lattice = |shift: usize| {
        Array3::from_shape_fn((200, 100, 200), move |(z, y, x)| x % 2 == shift && y % 4 < 2 && z % 5 < 3)
    };
    let run = track(&stack(&[lattice(0), lattice(1)]), "--periodic xyz --search-range 1e6 --no-labels");
    assert_eq!(
        (run.list("particle_count"), run.result("track_count"), events(&run)),
        (vec![1e5; 2], 1e5, vec![])
    );
    let (places, tracks) = (vectors(&run, "particle_unwrapped"), run.list("particle_track"));
    for (after, track) in places.iter().zip(tracks).skip(100_000) {
        let before = places[track as usize - 1];
        assert_eq!([0, 1, 2].map(|axis| (after[axis] - before[axis]).abs()), [1.0, 0.0, 0.0]);
    }
    assert!(run.list("particle_size").iter().all(|&size| size == 6.0));

    // Two crowds lie far apart, and each old particle's ten nearest are on the near side of the other.
    let crowd = |half: usize| {
        Array3::from_shape_fn((1, 400, 1000), move |(_, y, x)| x % 2 == 0 && y % 2 == 0 && x / 500 == half)
    };
    let run = track(&stack(&[crowd(0), crowd(1)]), "--search-range 1e6 --no-labels");
    let near_side = vectors(&run, "particle_center").into_iter().zip(run.list("particle_track")).skip(50_000);
    let near_side: Vec<f64> = near_side.filter(|(at, _)| at[0] == 500.5).map(|(_, track)| track).collect();
    assert!(near_side.len() == 200 && near_side.iter().all(|&track| track <= 50_000.0));
    assert_eq!(run.result("merge_count"), run.result("split_count"));
}
