//! The forcing on a GPU: specializes `kernels/heat/forcing.cu` with the case's formulas, and launches it.

#![allow(unsafe_code)]

use std::rc::Rc;

use super::{ForcingKernels, HasForcing, Row, Table};
use crate::body::Body;
use crate::boundary_nodes::Term;
use crate::params::Params;
use crate::rule::CUT;
use crate::timing::Sample;
use halite_base::Result;
use halite_device::cuda::{BlockLayout, Cuda, DeviceBuffer, Launch, Pointer, Program};
use halite_device::{Device, Real, kernels, mirror};
use halite_grid::Block;

const THREADS: usize = 256;

mirror! {
    struct TableLayout as Table {
        by_field: Pointer<Row>,
        by_material: Pointer<Row>,
        materials: usize,
        samples: Pointer<Sample>,
    }

    struct CellsLayout as Cells {
        block: BlockLayout,
        /// Of the whole grid.
        counts: [usize; 3],
        spacing: [f64; 3],
        materials: Pointer<u16>,
    }
}

kernels! {
    struct Passes<T> {
        sample_cells(table: TableLayout, cells: CellsLayout, to: Pointer<T>),
        spread(table: TableLayout, cells: CellsLayout, flags: Pointer<u8>, values: Pointer<T>, to: Pointer<T>),
        add_terms(table: TableLayout, terms: Pointer<Term>, count: usize, to: Pointer<T>, keeps_old: bool, start: f64),
        sum_by_piece(table: TableLayout, terms: Pointer<Term>, count: usize, to: Pointer<f64>),
        conduct(cells: CellsLayout, axis: i32, curves: Pointer<f64>, temperatures: Pointer<T>, to: Pointer<f64>, fault: Pointer<u64>),
    }
}

struct CudaForcing<T: Real> {
    cuda: Cuda,
    block: Block,
    passes: Passes<T>,
    fields: usize,
    rows: DeviceBuffer<Row>,
    samples: DeviceBuffer<Sample>,
    /// The rows of the conductivities' curves.
    curves: DeviceBuffer<f64>,
    fault: DeviceBuffer<u64>,
}

impl HasForcing for Cuda {
    fn forcing<T: Real>(
        &self,
        params: &Rc<Params>,
        block: Block,
    ) -> Result<Box<dyn ForcingKernels<Self, T>>> {
        let design = &params.design;
        let fields = design.fields.list.len();
        let case = |field| {
            let formula = design.fields.timed(field)?.formula()?;
            Some(format!("if (field == {field}) {{ {} }}\n", formula.to_cuda()))
        };
        let (grid, mut curves, mut laws) = (params.grid, Vec::new(), String::new());
        for (material, solid) in design.solids() {
            for (axis, &field) in solid.conductivity.iter().enumerate() {
                let Some(law) = design.fields.law(field) else { continue };
                let (is_isotropic, body) = (solid.conductivity.len() == 1, law.to_cuda(&mut curves));
                laws += &format!(
                    "if (material == {material} && ({is_isotropic} || axis == {axis})) {{ {body} }}\n"
                );
            }
        }
        let program = Program::new::<T>("heat/forcing.cu")
            .define("DIMENSIONS", grid.dimensions as i64)
            .define("CORNERS", if grid.on_nodes { 1 << grid.dimensions } else { 1 })
            .define("CUT", CUT)
            .with_generated("heat/laws.cuh", laws)
            .with_generated("heat/formulas.cuh", (0..fields).filter_map(case).collect());
        Ok(Box::new(CudaForcing {
            cuda: self.clone(),
            block,
            passes: Passes::load(self, program)?,
            fields,
            rows: DeviceBuffer::zeros(self, fields + design.materials.len())?,
            samples: DeviceBuffer::zeros(self, 0)?,
            curves: self.holding(&curves)?,
            fault: self.zeros(1)?,
        }))
    }
}

impl<T: Real> CudaForcing<T> {
    fn table(&self) -> TableLayout {
        TableLayout {
            by_field: self.rows.pointer(),
            by_material: self.rows.at(self.fields),
            materials: self.rows.len() - self.fields,
            samples: self.samples.pointer(),
        }
    }

    /// It checks that the body and some other buffers cover the block.
    fn cells(&self, body: &Body<Cuda>, lengths: &[usize]) -> CellsLayout {
        let all = [body.materials.len(), body.flags.len()];
        assert!(all.iter().chain(lengths).all(|&length| length >= self.block.stored()));
        let (block, grid) = (&self.block, self.block.grid.case_cells());
        CellsLayout {
            block: block.into(),
            counts: grid.shape,
            spacing: grid.spacing,
            materials: body.materials.pointer(),
        }
    }
}

impl<T: Real> ForcingKernels<Cuda, T> for CudaForcing<T> {
    fn set_table(&mut self, table: &Rc<Table>) -> Result<()> {
        if self.samples.len() < table.samples.len() {
            self.samples = DeviceBuffer::zeros(&self.cuda, 2 * table.samples.len())?;
        }
        self.samples.upload(0, &table.samples)?;
        self.rows.upload(0, &table.rows)
    }

    fn sample_cells(&self, body: &Body<Cuda>, cells: &mut DeviceBuffer<T>) -> Result<()> {
        let arguments = (self.table(), self.cells(body, &[cells.len()]), cells.pointer());
        let launch = Launch::over(self.block.stored(), THREADS);
        // SAFETY: the kernel keeps to the stored block, which the buffers cover, and to the table's rows and their samples.
        unsafe { self.passes.sample_cells.launch(self.cuda.stream(), launch, arguments) }
    }

    fn spread(
        &self,
        body: &Body<Cuda>,
        cells: Option<&DeviceBuffer<T>>,
        to: &mut DeviceBuffer<T>,
    ) -> Result<()> {
        let layout = self.cells(body, &[cells.unwrap_or(to).len(), to.len()]);
        let cells = cells.map_or(Pointer::NULL, DeviceBuffer::pointer);
        let arguments = (self.table(), layout, body.flags.pointer(), cells, to.pointer());
        let launch = Launch::over(self.block.local().cells(), THREADS);
        // SAFETY: the kernel keeps to the stored block, which the buffers cover, and to the table's rows.
        unsafe { self.passes.spread.launch(self.cuda.stream(), launch, arguments) }
    }

    fn add_terms(
        &self,
        terms: &DeviceBuffer<Term>,
        to: &mut DeviceBuffer<T>,
        start: Option<f64>,
    ) -> Result<()> {
        assert!(to.len() >= self.block.stored());
        let (count, keeps_old) = (terms.len(), start.is_none());
        let arguments = (self.table(), terms.pointer(), count, to.pointer(), keeps_old, start.unwrap_or(0.0));
        // SAFETY: the assembly gives terms only to nodes of the block, which `to` covers, and each field has a row.
        unsafe { self.passes.add_terms.launch(self.cuda.stream(), Launch::over(count, THREADS), arguments) }
    }

    fn sum_by_piece(&self, terms: &DeviceBuffer<Term>, to: &mut DeviceBuffer<f64>) -> Result<()> {
        let arguments = (self.table(), terms.pointer(), terms.len(), to.pointer());
        // SAFETY: the forcing gives `to` a place for each piece of the assembly that made the terms, and each field has a row.
        unsafe {
            self.passes.sum_by_piece.launch(self.cuda.stream(), Launch::over(terms.len(), THREADS), arguments)
        }
    }

    fn conduct(
        &self,
        body: &mut Body<Cuda>,
        axis: usize,
        temperatures: &DeviceBuffer<T>,
    ) -> Result<Option<usize>> {
        let Some(to) = &body.properties[axis] else { return Ok(None) };
        let (cells, fault) = (self.cells(body, &[to.len(), temperatures.len()]), &self.fault);
        let arguments = (
            cells,
            axis as i32,
            self.curves.pointer(),
            temperatures.pointer(),
            to.pointer(),
            fault.pointer(),
        );
        // SAFETY: the kernel keeps to the stored block, which the buffers cover, and to the curves that it was written for.
        unsafe {
            self.passes.conduct.launch(
                self.cuda.stream(),
                Launch::over(self.block.stored(), THREADS),
                arguments,
            )
        }?;
        // A fault ends the run, so it is never cleared.
        let [complement] = fault.first()?;
        Ok((complement != 0).then_some(!complement as usize))
    }
}
