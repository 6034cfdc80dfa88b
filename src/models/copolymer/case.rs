//! A checked case, and the block and the memory that it gives each rank.

use crate::params::Params;
use crate::scheme::{HALO, Strip, wall_table_length};
use crate::stability::{self, Margins};
use crate::{moduli, outputs, spectrum, timetable};
use halite_base::Result;
use halite_case::Section;
use halite_case::tables::OutputKeys;
use halite_domains::{self as domains, Domains, Mask};
use halite_grid::{Block, Boundary, Precision, Split, Y};
use halite_model::{Model, Needs, Outline};
use halite_numerics::spectrum::Layout;
use halite_output::Due;

pub struct Copolymer {
    pub params: Params,
    pub margins: Margins,
    pub outline: Outline,
}

pub fn read(root: &mut Section<'_>, precision: Precision) -> Result<Box<dyn Model>> {
    let mut warnings = Vec::new();
    let params = Params::read(root, precision, &mut warnings)?;
    let margins = stability::check(&params, root, &mut warnings)?;
    let (state, contents) = (outputs::state(&params), outputs::available(&params));
    if !params.has_particles {
        let names = domains::outputs::particle_names();
        OutputKeys::refuse_fields(root, &names, "the table [copolymer.particles]")?;
    }
    match params.flow.oscillation() {
        Some(oscillation) => moduli::read_cadence(root, oscillation)?,
        None => OutputKeys::refuse_fields(root, &moduli::MODULI.map(|it| it.name), "copolymer.oscillation")?,
    }
    let output = OutputKeys::read(root, &contents.choices(), precision)?;
    let contents = contents.chosen(&output);
    warnings.extend(Domains::memory_warning(&contents, &params.domains));
    let limits = [("max_courant", margins.courant), ("stiffness", margins.stiffness)];
    let limits = limits.into_iter().map(|(name, value)| (name.into(), value.into()));
    let limits = limits.chain([("substeps".into(), margins.substeps.into())]).collect();
    let length = params.clock.length();
    let outline = Outline { length, output, contents, state, halo: HALO, limits, warnings };
    Ok(Box::new(Copolymer { params, margins, outline }))
}

impl Copolymer {
    pub fn block(&self, split: &Split, rank: usize, self_exchange: [bool; 3]) -> Block {
        let boundaries = std::array::from_fn(|axis| match &self.params.walls[axis] {
            Some(_) => Boundary::Wall,
            None if axis == Y && self.params.flow.has_seam() => Boundary::Supplied,
            None if self_exchange[axis] => Boundary::PeriodicByMessage,
            None => Boundary::Periodic,
        });
        Block::new(split, rank, boundaries, HALO)
    }

    /// The values in each of a rank's two buffers, and the layout of the spectrum if the output needs one.
    pub fn storage(&self, split: &Split, rank: usize, block: Block) -> (usize, Option<Layout>) {
        let needs_spectrum = outputs::needs_spectrum(&self.outline.contents, Due::ALL);
        let layout = needs_spectrum.then(|| Layout::new(*split, rank, block));
        (Strip::of(&block).end().max(layout.map_or(0, |layout| layout.spare_values())), layout)
    }

    pub fn memory(&self, split: &Split) -> Needs {
        let (block, params, contents) =
            (self.block(split, 0, [false; 3]), &self.params, &self.outline.contents);
        let ((length, layout), bytes) = (self.storage(split, 0, block), params.precision.bytes());
        let walls: usize =
            params.fields().filter_map(|(_, wall)| Some(wall_table_length(&block, wall?.0))).sum();
        let template = params.template.as_ref().map_or(0, |_| Strip::of(&block).end());
        let received = if split.ranks() > 1 { Strip::of(&block).end() - block.local().cells() } else { 0 };
        let mask = if domains::outputs::has_any(contents) { Mask::bytes(&block.local()) } else { 0 };
        Needs {
            fields: ((2 * length + walls + template + timetable::values(params, &block)) * bytes + mask)
                as u64
                + layout.map_or(0, |layout| spectrum::bytes(&layout, contents)),
            messages: (2 * received * bytes) as u64,
        }
    }
}
