//! The vector width that a run gets, against what the operating system says of the processor.

use halite_device::cpu::simd::{Lanes, Simd, VectorLoop, Vectorize};

use crate::support::{Job, skip};

/// What each width needs besides the narrower ones' flags: x86-64-v3, and then the AVX-512 of Ice Lake.
const AVX2_FLAGS: &str = "avx2 fma bmi1 bmi2 f16c abm movbe";
const AVX512_FLAGS: &str = "avx512f avx512bw avx512cd avx512dq avx512vl avx512ifma avx512vbmi avx512_vbmi2 \
                            avx512_vnni avx512_bitalg avx512_vpopcntdq gfni vaes vpclmulqdq sha_ni";

/// Each value of `--simd`, with its width and its lanes in f64.
const WIDTHS: [(&str, Simd, usize); 4] = [
    ("scalar", Simd::Scalar, 1),
    ("sse", Simd::Sse, 2),
    ("avx2", Simd::Avx2, 4),
    ("avx512", Simd::Avx512, 8),
];

/// The place in `WIDTHS` of this processor's widest vectors.
fn widest() -> Option<usize> {
    if !cfg!(target_arch = "x86_64") {
        return Some(1);
    }
    let Ok(description) = std::fs::read_to_string("/proc/cpuinfo") else {
        skip("it reads /proc/cpuinfo");
        return None;
    };
    let flags: Vec<&str> =
        description.lines().find(|line| line.starts_with("flags")).unwrap().split(' ').collect();
    let has = |needed: &str| needed.split(' ').all(|flag| flags.contains(&flag));
    Some(match (has(AVX2_FLAGS), has(AVX512_FLAGS)) {
        (false, _) => 0,
        (true, false) => 2,
        (true, true) => 3,
    })
}

#[test]
fn a_run_gets_the_widest_vectors_that_the_processor_and_the_cap_allow() {
    let Some(widest) = widest() else { return };
    let name = |place: usize| match WIDTHS[place.min(widest)].0 {
        "sse" if cfg!(target_arch = "aarch64") => "neon",
        name => name,
    };
    let job = Job::melt(&[40, 8], 2, "");
    assert_eq!(job.run().summary()["environment"]["simd"], name(widest));
    for (place, (cap, ..)) in WIDTHS.into_iter().enumerate() {
        assert_eq!(job.args(&["--simd", cap]).run().summary()["environment"]["simd"], name(place), "{cap}");
    }
}

struct CountLanes;

impl<T> VectorLoop<T> for CountLanes {
    type Output = usize;

    fn run<L: Lanes<T, N>, const N: usize>(self, _lanes: L) -> usize {
        N
    }
}

#[test]
fn a_loop_gets_the_lanes_of_its_width() {
    let Some(widest) = widest() else { return };
    for (place, (cap, simd, _)) in WIDTHS.into_iter().enumerate() {
        let lanes = WIDTHS[place.min(widest)].2;
        assert_eq!(f64::vectorize(simd, CountLanes), lanes, "{cap}");
        assert_eq!(f32::vectorize(simd, CountLanes), if lanes == 1 { 1 } else { 2 * lanes }, "{cap}");
    }
}
