//! What is wrong with a case, and where.

use super::case;
use crate::support::{Dice, Job};

fn sound() -> Job {
    let keys = "parameters = { feed = 0.1, ramp = 't' }\ncoefficients.c = 'x*y'\nderived.w = 'laplacian(u)'\n\
                boundary.x = { value = 0 }\n[equations.fields.u]\nrate = 'w - feed*u'";
    case("shape = [12, 3]", "steps = 2", keys)
}

#[test]
fn a_mistake_in_equations_is_shown_at_its_place() {
    let job = case("shape = [8]", "steps = 2", "[equations.fields.u]\nrate = '0.16*laplacain(u) - u'");
    let pointer = "\n    0.16*laplacain(u) - u\n         ^";
    job.try_run().assert_refused(&[
        "case.toml:6: equations.fields.u.rate: unknown name",
        "did you mean `laplacian`?",
        pointer,
    ]);
}

#[test]
fn bad_equations_are_refused_with_the_cause() {
    let cases: &[(&str, &str)] = &[
        ("fields.u.rate=Feed*u", "did you mean `feed`"),
        ("fields.u.rate=dz(u)", "`dz` at character 1 of the formula needs the axis z"),
        (
            "fields.u.rate=1 + upwind(u, 1)",
            "character 5 of the formula has the wrong number of arguments; on this grid, write upwind(f, vx, vy)",
        ),
        ("fields.u.rate=where(u, 1)", "takes three arguments"),
        ("fields.u.rate=at(u, 0.5, 0)", "whole numbers"),
        ("fields.u.rate=at(w, 8, 0)", "reaches 9 cells along x, and the most is 8"),
        ("fields.u.rate=at(w, 0, 3)", "reaches 4 cells along y, and the grid has only 3"),
        ("fields.u.rate=random(0)", "a rate takes `noise`"),
        ("fields.u.rate=velocity(u)", "only in a series"),
        ("fields.u.rate=ramp", "give run.dt"),
        ("fields.u={ next = 'dx(random(1))' }", "cannot act on `random`"),
        ("fields.u.next=u", "cannot be given with equations.fields.u.rate"),
        ("fields.v.next=u", "all fields must change in one way"),
        ("fields.v.initial=1", "does not say how the field changes"),
        ("fields.u.rte=1", "did you mean `rate`"),
        ("fields.u.damping=1", "has no effect without `acceleration`"),
        ("fields.u={ acceleration = 'w', damping = '1 - x' }", "damping falls to -10.5"),
        ("fields.u.initial=random(128)", "from 0 to 127"),
        ("fields.u.initial=ramp", "`ramp` at character 1 of the formula varies in time"),
        ("fields.u.initial=dx(c)", "is an operator"),
        ("fields.u.initial=log(x - y)", "equations.fields.u.initial is not a number in some cells"),
        ("fields.u.conserved_noise=x", "varies in space"),
        ("fields.u.boundary.y={ value = 1 }", "this axis is periodic"),
        ("fields.u={ rate = 'dx(u)', noise = 1 }", "set this key to accept that"),
        ("fields.time.rate=1", "something else that a run stores"),
        ("fields.sin.rate=1", "already has a meaning"),
        ("fields.a-b.rate=1", "ASCII letter"),
        ("fields.feed.rate=1", "already the name of a field"),
        ("series.u_mean.mean=u", "something else that a run stores"),
        ("series.s={ probe = 'u', point = [1, 3.5] }", "outside the grid, where y runs from 0 to 3"),
        ("series.s.sum=u", "unknown key"),
        ("parameters={ feed = 'a', a = 'b', b = '2*a' }", "circle, a -> b -> a"),
        ("parameters.feed=u", "is a field"),
        ("parameters.feed=1/0", "is inf"),
        ("coefficients.c=w", "is a derived field"),
        ("boundary.x={ value = 0, robin = 1 }", "cannot be given with"),
        ("boundary.x={ robin = -1 }", "0 or more"),
        ("boundary.x={ robin = 'y - 2' }", "robin falls to -1.5"),
        ("boundary.x=[{ value = 0 }]", "a list of two"),
        ("boundary={ value = 0, x = {} }", "boundary.x: unknown key"),
        ("boundary.z={ value = 0 }", "the grid lacks this axis"),
        ("order=6", "2, 4 or 8"),
        ("particles.threshold=1", "give one of u, w"),
    ];
    let job = sound().args(&["--threads", "1"]);
    job.run();
    for (key, words) in cases {
        job.set(&format!("equations.{key}")).try_run().assert_refused(&[words]);
    }
    job.set("equations.order=8")
        .set("equations.derived.w=div_grad(c, u)")
        .try_run()
        .assert_refused(&["no stencil of order 8"]);
    job.set("equations.fields.u.noise=1")
        .set("run.scheme=rk4")
        .try_run()
        .assert_refused(&["noise needs \"euler\""]);
    let chain: String = (0..900)
        .map(|n| format!("derived.a{n} = '{}'\n", format!("sin(a{})*", n + 1).repeat(12) + "u"))
        .collect();
    let long = case("shape = [4]", "steps = 1", &format!("{chain}derived.a900 = 'u'\nfields.u.rate = 'a0'"));
    long.try_run().assert_refused(&["more than 10000 operations"]);
    assert!(
        job.set("equations.fields.u.rate=w + dx(u)").set("run.scheme=rk2").run().warns("may carry waves")
    );
}

/// Sound formulas with a few tokens changed, in every key that takes one.
#[test]
fn any_soup_of_equations_is_refused_or_runs() {
    let formulas = [
        "laplacian( u * c ) + ramp",
        "upwind( w , y , 2 ) / x",
        "where( x < 2 , random( 2 ) , - feed )",
        "at( u , 1 , 0 ) ^ 2",
        "ramp * 2",
    ];
    let others =
        ["div_grad(", "velocity(", "dyy(", "max(", "t", "z", "1e308", "0", "é", "\t", "1e", "^", "(", ""];
    let tokens: Vec<&str> = formulas.iter().flat_map(|formula| formula.split(' ')).chain(others).collect();
    let keys = [
        "fields.u.rate",
        "fields.u.initial",
        "fields.u.noise",
        "derived.w",
        "coefficients.c",
        "parameters.feed",
        "boundary.x.value",
        "series.s.max",
    ];
    let (mut dice, mut statuses, job) =
        (Dice(3), [0; 3], sound().args(&["--threads", "1", "--overwrite", "--checkpoint-every", "never"]));
    for _ in 0..std::env::var("HALITE_TEST_EQUATIONS").map_or(100, |count| count.parse().unwrap()) {
        let mut words: Vec<&str> = formulas[dice.below(formulas.len())].split(' ').collect();
        for _ in 0..dice.below(3) {
            let place = dice.below(words.len());
            words[place] = tokens[dice.below(tokens.len())];
        }
        let run = job
            .set(&format!("equations.{}='{}'", keys[dice.below(keys.len())], words.concat()))
            .run_into("out");
        assert!(
            matches!(run.status, Some(0..=2)) && !run.stderr.contains("panicked"),
            "{}\n{}",
            run.command,
            run.stderr
        );
        statuses[run.status.unwrap() as usize] += 1;
    }
    assert!(statuses[0] >= 15 && statuses[2] >= 15, "{statuses:?}");
}
