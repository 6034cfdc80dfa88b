//! The passes of a long step on the CPU.

mod cell;
mod passes;
mod problems;
mod stages;
mod sweep;

use std::sync::{Arc, Mutex};

use self::cell::Scene;
use self::passes::Found;
use self::problems::{Discharge, Distance, Level, Sand};
use self::stages::StagePass;
use self::sweep::Sweep;
use super::kernels::{Inlet, Kernels, Pass, Problem, Round, Stages, Step, Tally};
use crate::fields::Fields;
use crate::lattice::Lattice;
use crate::params::Params;
use crate::stepper::Parts;
use halite_base::Result;
use halite_device::cpu::Cpu;
use halite_exchange::Part;
use halite_grid::{Block, Y};

pub struct CpuKernels {
    cpu: Cpu,
    params: Arc<Params>,
    block: Block,
    inlets: Vec<Inlet>,
    factors: Vec<f64>,
    stages: StagePass,
    sweep: Sweep,
    found: Mutex<Found>,
}

impl CpuKernels {
    fn scene<'a>(&'a self, step: &Step, fields: &'a mut Fields<Cpu>) -> Scene<'a> {
        Scene::new(
            &self.params,
            Lattice::new(&self.params, self.block, fields),
            *step,
            (&self.inlets, &self.factors),
        )
    }
}

impl Kernels<Cpu> for CpuKernels {
    fn new(cpu: &Cpu, params: &Arc<Params>, block: Block, stages: usize, parts: Parts<'_>) -> Result<Self> {
        Ok(Self {
            cpu: cpu.clone(),
            params: params.clone(),
            block,
            inlets: Vec::new(),
            factors: Vec::new(),
            stages: StagePass::new(cpu, block, stages, parts)?,
            sweep: Sweep::new(&block),
            found: Mutex::default(),
        })
    }

    fn begin(&mut self, inlets: &[Inlet], factors: &[f64]) -> Result<()> {
        inlets.clone_into(&mut self.inlets);
        factors.clone_into(&mut self.factors);
        self.found = Mutex::default();
        Ok(())
    }

    fn pass(&mut self, pass: Pass, step: &Step, fields: &mut Fields<Cpu>) -> Result<()> {
        let (scene, simd, all) = (&self.scene(step, fields), self.cpu.simd, &self.found);
        self.cpu.pool.for_ranges(self.block.axes[Y].cells as usize, scene.lattice.grain(), &|rows| {
            let found = passes::run(pass, scene, rows, simd);
            all.lock().expect("a panic ends the job").merge(found);
        });
        Ok(())
    }

    fn take_stages(&mut self, stages: &Stages, fields: &mut Fields<Cpu>, part: Part<'_, ()>) -> Result<()> {
        self.stages.run(&self.cpu, stages, fields, part);
        Ok(())
    }

    fn start_sweep(
        &mut self,
        problem: Problem,
        step: &Step,
        first_round: u64,
        fields: &mut Fields<Cpu>,
    ) -> Result<()> {
        let start = match problem {
            Problem::Sand => Sweep::start::<Sand>,
            Problem::Level => Sweep::start::<Level>,
            Problem::Distance => Sweep::start::<Distance>,
            Problem::Discharge => Sweep::start::<Discharge>,
        };
        start(&self.sweep, &self.cpu, &self.scene(step, fields), first_round);
        Ok(())
    }

    fn take_round(
        &mut self,
        problem: Problem,
        step: &Step,
        round: Round,
        fields: &mut Fields<Cpu>,
    ) -> Result<()> {
        let take = match problem {
            Problem::Sand => Sweep::take_round::<Sand>,
            Problem::Level => Sweep::take_round::<Level>,
            Problem::Distance => Sweep::take_round::<Distance>,
            Problem::Discharge => Sweep::take_round::<Discharge>,
        };
        take(&self.sweep, &self.cpu, &self.scene(step, fields), round);
        Ok(())
    }

    fn tally(&self) -> Result<Tally> {
        let found = self.found.lock().expect("a panic ends the job");
        Ok(Tally {
            stiffness: found.stiffness,
            largest_rate: found.largest_rate,
            largest_flow: found.largest_flow,
            largest_gain: found.largest_gain,
            latest_round: self.sweep.latest_round(),
            not_failed_cell: found.not_failed_cell,
            undrained_cells: found.undrained_cells,
            not_undrained_cell: found.not_undrained_cell,
            sums: found.sums.map(|sum| [(sum >> 32) as u64, u64::from(sum as u32)]),
            exported: found.exported.each_ref().map(|sum| sum.clone().into_words()),
        })
    }
}
