//! What a run can store.

use std::f64::consts::{PI, TAU};

use crate::moduli::{self, MODULI};
use crate::params::Params;
use halite_domains as domains;
use halite_grid::{X, Y, Z};
use halite_output::{ArrayAxis, Contents, Coordinates, Due, Quantity, Support};

pub const PSI: Quantity = Quantity::dimensionless("psi", "composition");
pub const PSI_OFFSET: Quantity =
    Quantity::dimensionless("psi_shear_offset", "offset at the sheared boundary of psi, in cells");
pub const OFFSET: Quantity =
    Quantity::dimensionless("shear_offset", "offset at the sheared boundary, in cells");
pub const STRAIN: Quantity = Quantity::dimensionless("strain", "shear strain");
pub const STATISTICS: [Quantity; 4] = [
    Quantity::dimensionless("psi_mean", "mean composition"),
    Quantity::dimensionless("psi_std", "standard deviation of the composition"),
    Quantity::dimensionless("psi_min", "lowest composition"),
    Quantity::dimensionless("psi_max", "highest composition"),
];
pub const FREE_ENERGY: Quantity = Quantity::dimensionless("free_energy", "free energy per cell");
pub const DOMAIN_SIZE: Quantity =
    Quantity::dimensionless("domain_size", "wavelength of the mean wavenumber, in cells");
pub const STRESSES: [Quantity; 3] = [
    Quantity::dimensionless("shear_stress", "stress xy, per cell"),
    Quantity::dimensionless("normal_stress_1", "stress xx less stress yy, per cell"),
    Quantity::dimensionless("normal_stress_2", "stress yy less stress zz, per cell"),
];
const SHELLS: Quantity = Quantity::dimensionless("k", "wavenumber, in radians per cell");
pub const STRUCTURE_FACTOR: Quantity = Quantity {
    axis: Some(SHELLS.name),
    ..Quantity::dimensionless("structure_factor", "mean power of psi in a shell")
};
const WAVENUMBERS: [Quantity; 3] = [
    Quantity::dimensionless("kx", "wavenumber along x, in radians per cell"),
    Quantity::dimensionless("ky", "wavenumber along y, in radians per cell"),
    Quantity::dimensionless("kz", "wavenumber along z, in radians per cell"),
];

const fn projection(name: &'static str, long_name: &'static str, axes: [usize; 2]) -> (Quantity, [usize; 2]) {
    let support = Support::Plane([WAVENUMBERS[axes[0]].name, WAVENUMBERS[axes[1]].name]);
    (Quantity { support, ..Quantity::dimensionless(name, long_name) }, axes)
}

/// Each with its axes, fastest first.
pub const PROJECTIONS: [(Quantity, [usize; 2]); 3] = [
    projection("structure_factor_xy", "power of psi, summed over kz", [X, Y]),
    projection("structure_factor_xz", "power of psi, summed over ky", [X, Z]),
    projection("structure_factor_yz", "power of psi, summed over kx", [Y, Z]),
];

pub fn has_projections(contents: &Contents) -> bool {
    contents.has_any(PROJECTIONS.iter().map(|projection| &projection.0))
}

/// Whether the spectrum is needed for what is due.
pub fn needs_spectrum(contents: &Contents, due: Due) -> bool {
    let series = [FREE_ENERGY, DOMAIN_SIZE, STRUCTURE_FACTOR];
    (due.series && contents.has_any(series.iter().chain(&STRESSES).chain(&MODULI)))
        || (due.frame && has_projections(contents))
}

/// What a checkpoint stores.
pub fn state(params: &Params) -> Contents {
    Contents {
        fields: vec![PSI],
        frame_scalars: vec![PSI_OFFSET],
        ..Contents::empty(params.grid, params.precision, ["1"; 2])
    }
}

/// All that `output.fields` chooses from.
pub fn available(params: &Params) -> Contents {
    let (mut contents, grid) = (state(params), params.grid);
    let longest = params.longest_axis();
    let stresses = &STRESSES[..grid.dimensions];
    contents.series =
        [&STATISTICS[..], &[FREE_ENERGY, DOMAIN_SIZE], stresses, &[OFFSET, STRAIN, STRUCTURE_FACTOR]]
            .concat();
    let multiples =
        |quantity, range, step| ArrayAxis::undrawn(quantity, Coordinates::Multiples { range, step });
    contents.number_axes.push(multiples(SHELLS, 0..longest as isize / 2 + 1, TAU / longest as f64));
    if grid.dimensions == 3 {
        contents.fields.extend(PROJECTIONS.map(|projection| projection.0));
        for (axis, cells) in grid.shape.map(|cells| cells as isize).into_iter().enumerate() {
            let (first, span) = if params.walls[axis].is_some() { (0, PI) } else { (-(cells / 2), TAU) };
            contents.number_axes.push(multiples(
                WAVENUMBERS[axis],
                first..first + cells,
                span / cells as f64,
            ));
        }
    }
    contents.tables.extend(params.flow.oscillation().map(|_| moduli::table()));
    domains::outputs::declare_functionals(&mut contents);
    if params.has_particles {
        domains::outputs::declare_particles(&mut contents, &params.domains);
    }
    contents
}
