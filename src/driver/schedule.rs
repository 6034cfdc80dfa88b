//! The steps at which frames and series entries are due.

use crate::case::tables::{Cadence, Clock};

/// Due at the first step, the last, and as the cadence says between them.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    cadence: Cadence,
    clock: Clock,
}

impl Schedule {
    pub fn new(cadence: Cadence, clock: Clock) -> Self {
        let every_step = matches!(cadence, Cadence::Interval(interval) if interval <= clock.dt);
        Self { cadence: if every_step { Cadence::Steps(1) } else { cadence }, clock }
    }

    /// The first step after `step` that is due.
    pub fn next_after(&self, step: u64) -> u64 {
        self.step_of(self.passed_by(step) + 1).min(self.clock.steps)
    }

    /// Whether the cadence itself falls on `step`.
    pub fn falls_on(&self, step: u64) -> bool {
        step == 0 || self.passed_by(step) > self.passed_by(step - 1)
    }

    /// How many entries a run from `step` on makes, its first and last included.
    pub fn count_from(&self, step: u64) -> u64 {
        if step < self.clock.steps {
            2 + self.passed_by(self.clock.steps - 1) - self.passed_by(step)
        } else {
            1
        }
    }

    /// The step of a multiple of the cadence.
    fn step_of(&self, multiple: u64) -> u64 {
        match self.cadence {
            Cadence::Never => u64::MAX,
            Cadence::Steps(every) => multiple.saturating_mul(every),
            // The margin keeps rounding from pushing a multiple that falls on a step past it.
            Cadence::Interval(time) => {
                (multiple as f64 * time / self.clock.dt * (1.0 - 4.0 * f64::EPSILON)).ceil() as u64
            }
        }
    }

    /// How many multiples lie at or before `step`.
    fn passed_by(&self, step: u64) -> u64 {
        let mut passed = match self.cadence {
            Cadence::Never => 0,
            Cadence::Steps(every) => step / every,
            Cadence::Interval(time) => ((self.clock.time(step) / time) as u64).saturating_sub(2),
        };
        while self.step_of(passed + 1) <= step {
            passed += 1;
        }
        passed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_fall_where_exact_arithmetic_puts_them() {
        // Times in hundredths, so that integers give the truth.
        for (dt, interval) in (1..30u64).flat_map(|dt| (1..120u64).map(move |interval| (dt, interval))) {
            let clock = Clock { steps: 200, dt: dt as f64 / 100.0 };
            let schedule = Schedule::new(Cadence::Interval(interval as f64 / 100.0), clock);
            let crosses = |&step: &u64| step % 200 == 0 || step * dt / interval > (step - 1) * dt / interval;
            let expected: Vec<u64> = (0..=200).filter(crosses).collect();
            assert_eq!(
                (0..=200).filter(|&step| schedule.falls_on(step) || step == 200).collect::<Vec<_>>(),
                expected,
                "{dt} {interval}"
            );
            assert_eq!(schedule.count_from(0), expected.len() as u64);
        }
    }

    #[test]
    fn counts_need_no_walk_through_the_steps() {
        let clock = Clock { steps: 10_000_000_001, dt: 1.0 };
        assert_eq!(Schedule::new(Cadence::Steps(10), clock).count_from(0), 1_000_000_002);
        assert_eq!(Schedule::new(Cadence::Never, clock).count_from(0), 2);
        assert_eq!(Schedule::new(Cadence::Steps(10), Clock { steps: 0, dt: 1.0 }).count_from(0), 1);
    }
}
