//! When frames and series entries are due.

use halite_case::tables::{Cadence, Length, Moment};
use halite_model::Outline;

#[derive(Clone, Copy, Debug)]
pub struct Schedule(pub Cadence);

impl Schedule {
    /// The next entry is due at the first step that reaches this step or this time.
    pub fn next_after(&self, now: Moment) -> Moment {
        match self.0 {
            Cadence::Never => Moment::NEVER,
            Cadence::Steps(every) => {
                Moment { step: (now.step / every + 1).saturating_mul(every), ..Moment::NEVER }
            }
            Cadence::Interval(interval) => {
                // The margin keeps rounding from pushing a multiple that falls on a step past it.
                let margin = 1.0 - 4.0 * f64::EPSILON;
                let multiples = (0..3)
                    .map(|ahead| ((now.time / interval).floor() + f64::from(ahead)) * interval * margin);
                Moment {
                    time: multiples.into_iter().find(|&time| time > now.time).unwrap_or(now.time.next_up()),
                    ..Moment::NEVER
                }
            }
        }
    }

    /// How many entries a run from `now` on makes, its first and last included, if that can be foreseen.
    pub fn count_from(&self, now: Moment, length: &Length) -> Option<u64> {
        let steps = length.steps.map(|steps| steps.saturating_sub(now.step));
        let between = match self.0 {
            _ if steps == Some(0) => return Some(1),
            Cadence::Never => 0,
            Cadence::Steps(every) => (length.steps? - 1) / every - now.step / every,
            Cadence::Interval(interval) => {
                let multiples = (length.time? / interval * (1.0 - 4.0 * f64::EPSILON)).ceil()
                    - (now.time / interval).floor();
                (multiples as u64).min(steps.unwrap_or(u64::MAX - 2)).saturating_sub(1)
            }
        };
        Some(2 + between)
    }
}

pub fn frame_count(outline: &Outline, now: Moment) -> Option<u64> {
    if outline.contents.has_frames {
        Schedule(outline.output.frames).count_from(now, &outline.length)
    } else {
        Some(0)
    }
}

/// What a run from `now` on adds to `fields.h5`, before compression, if that can be foreseen.
pub fn output_bytes(
    outline @ Outline { output, contents, length, .. }: &Outline,
    now: Moment,
) -> Option<u64> {
    let (frames, entries) = (frame_count(outline, now), Schedule(output.series).count_from(now, length));
    Some(
        contents
            .bytes(frames?, entries.unwrap_or(0))
            .saturating_add(if now.step == 0 { contents.array_bytes() } else { 0 })
            .saturating_add(
                contents.bytes_of(&[&contents.final_fields[..], &contents.constant_fields].concat()),
            ),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use halite_case::tables::Clock;

    #[test]
    fn intervals_fall_where_exact_arithmetic_puts_them() {
        // Times in hundredths, so that integers give the truth.
        for (dt, interval) in (1..30u64).flat_map(|dt| (1..120u64).map(move |interval| (dt, interval))) {
            let clock = Clock { steps: 200, dt: dt as f64 / 100.0 };
            let schedule = Schedule(Cadence::Interval(interval as f64 / 100.0));
            for step in 1..=200 {
                let due = clock.moment(step).reaches(schedule.next_after(clock.moment(step - 1)));
                assert_eq!(due, step * dt / interval > (step - 1) * dt / interval, "{dt} {interval} {step}");
            }
        }
    }

    #[test]
    fn counts_need_no_walk_through_the_steps() {
        let count = |cadence, steps| {
            Schedule(cadence).count_from(Moment::default(), &Clock { steps, dt: 0.1 }.length())
        };
        assert_eq!(count(Cadence::Steps(10), 10_000_000_001), Some(1_000_000_002));
        assert_eq!(
            [count(Cadence::Interval(100.0), 10_000), count(Cadence::Interval(0.01), 7)],
            [Some(11), Some(8)]
        );
        assert_eq!([count(Cadence::Never, 5), count(Cadence::Steps(10), 0)], [Some(2), Some(1)]);
    }
}
