//! What the pieces of the surface add to their nodes' equations, and the temperatures of the fixed nodes.
//!
//! A piece has T_s = T + R_s q, where q is its inflow per area. So a film h and a flux act on the node as if divided
//! by 1 + h R_s. Where no node lies on a surface of given temperature, that is a film of infinite h.

use super::Assembly;
use crate::body::Regions;
use crate::boundary_nodes::{BoundaryNodes, FixedNode, Piece, Term};
use crate::case_fields::{FieldId, point_of};
use crate::design::Design;
use crate::lists::grouped;
use crate::params::Params;
use crate::radiation::{About, Radiating, least_depth};
use crate::rule::{EXPOSED, Exchange, FIXED};
use crate::slab::GRAIN;
use halite_base::Result;
use halite_case::Point;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::Region;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// The present value of a field in t.
type Present<'a> = dyn Fn(FieldId, Point) -> f64 + 'a;

/// Over this rank's pieces.
#[derive(Default)]
pub struct SurfaceSums {
    /// Of H, of its square, and of H times the ambient temperature.
    pub films: ExactSum,
    pub squares: ExactSum,
    pub ambient: ExactSum,
    /// Of the area times the emissivity, and times the flux.
    pub emitting: ExactSum,
    pub fluxes: ExactSum,
}

/// What the case gives for one boundary.
struct Given {
    /// The film's coefficient and ambient temperature, the flux and the emissivity.
    fields: [Option<FieldId>; 4],
    /// Of each: one for all pieces, or one for each of the `members`.
    values: [Vec<f64>; 4],
    members: Vec<usize>,
    /// Whether the ambient temperature is that of the surface itself.
    is_plate: bool,
    /// What multiplies the flux: 1, or for a power 1 over the area.
    scale: f64,
}

impl SurfaceSums {
    fn plus(self, other: Self) -> Self {
        Self {
            films: self.films.plus(other.films),
            squares: self.squares.plus(other.squares),
            ambient: self.ambient.plus(other.ambient),
            emitting: self.emitting.plus(other.emitting),
            fluxes: self.fluxes.plus(other.fluxes),
        }
    }
}

impl Given {
    /// Sets the film and the load of the piece at a place in the list.
    fn apply(
        &self,
        design: &Design,
        (number, piece): (usize, &mut Piece),
        about: About<'_>,
        (sums, timed): &mut (SurfaceSums, Vec<Term>),
        is_linear: bool,
    ) -> Result<()> {
        let member = self.members.partition_point(|&member| member < number);
        let [mut coefficient, mut ambient, flux, emissivity] =
            self.values.each_ref().map(|values| values[member.min(values.len() - 1)]);
        if let Some(field) = self.fields[1].filter(|_| emissivity > 0.0) {
            design.check_absolute(field, ambient)?;
            let (zero, flux) = (design.zero_in_kelvin(), flux * self.scale);
            let radiating = Radiating { emissivity, coefficient, ambient: ambient + zero, flux };
            let film = match about {
                About::Guess(temperature) => radiating.secant(temperature + zero),
                About::Nodes(temperatures) => {
                    radiating.tangent_above(temperatures[number] + zero, piece.depth)
                }
            };
            (coefficient, ambient) = (film[0], ambient + (film[1] - radiating.ambient));
        }
        piece.least_depth = least_depth(coefficient);
        let area = piece.area / (1.0 + coefficient * piece.depth.max(piece.least_depth));
        piece.film = if self.is_plate { piece.area / piece.depth } else { coefficient * area };
        (piece.load, piece.ambient) = (0.0, if flux == 0.0 { ambient } else { f64::NAN });
        let Piece { node, boundary, point, .. } = *piece;
        for (field, value, factor) in
            [(self.fields[2], flux, area * self.scale), (self.fields[1], ambient, piece.film)]
        {
            match field.filter(|&field| is_linear && design.fields.timed(field).is_some()) {
                Some(field) => timed.push(Term { node, boundary, piece: number, field, point, factor }),
                None => piece.load += value * factor,
            }
        }
        sums.films.add(piece.film);
        sums.ambient.add(piece.film * ambient);
        if !is_linear {
            sums.squares.add(piece.film * piece.film);
            sums.emitting.add(piece.area * emissivity);
            sums.fluxes.add(piece.area * flux * self.scale);
        }
        Ok(())
    }
}

impl BoundaryNodes {
    /// By boundary. `areas` are the boundaries' whole ones.
    fn given(
        &self,
        pool: &Pool,
        params: &Params,
        areas: &[f64],
        present: Option<&Present<'_>>,
    ) -> Result<Vec<Given>> {
        let (design, cells) = (&params.design, params.grid.case_cells());
        let varies = design.surfaces.iter().any(|surface| surface.varies(&design.fields))
            || design.fixed.iter().any(|patch| !design.fields.is_uniform(patch.temperature));
        let boundaries = self.pieces.iter().take_while(|_| varies).map(|piece| piece.boundary);
        let given = |(boundary, mut members): (usize, Vec<usize>)| {
            members.retain(|&n| self.pieces[n].area > 0.0);
            let piece = |n: usize| members.get(n).map_or(Piece::default(), |&number| self.pieces[number]);
            let sample = |id: Option<FieldId>| {
                let Some(id) = id else { return Ok(vec![0.0]) };
                let count = if design.fields.is_uniform(id) { 1 } else { members.len() };
                match present.filter(|_| design.fields.timed(id).is_some()) {
                    Some(present) => Ok((0..count).map(|n| present(id, piece(n).point)).collect()),
                    None => design
                        .fields
                        .at_places(id, pool, count, &|n| (cells.wrapped(piece(n).cell), piece(n).point)),
                }
            };
            let surface = design.surfaces.get(boundary);
            let plate = design.temperature_of(boundary).filter(|_| !params.grid.on_nodes);
            let (coefficient, ambient) = surface.and_then(|it| it.film).map(<(_, _)>::from).unzip();
            let fields @ [a, b, c, d] = [
                coefficient,
                plate.or(ambient),
                surface.and_then(|it| it.flux),
                surface.and_then(|it| it.emissivity),
            ];
            let values = [sample(a)?, sample(b)?, sample(c)?, sample(d)?];
            let scale = if surface.is_some_and(|it| it.flux_is_power) { 1.0 / areas[boundary] } else { 1.0 };
            Ok(Given { fields, values, members, is_plate: plate.is_some(), scale })
        };
        grouped(areas.len(), boundaries).into_iter().enumerate().map(given).collect()
    }

    /// Sets each piece's film and load. A linear case gets terms for its loads in t. In a nonlinear one these join the
    /// others, with the values that are given.
    fn set_exchanges(
        &mut self,
        pool: &Pool,
        design: &Design,
        given: &[Given],
        about: About<'_>,
    ) -> Result<SurfaceSums> {
        let is_linear = !design.is_nonlinear();
        let chunks = pool.map_chunks(&mut self.pieces, GRAIN, 1, |chunk, pieces| -> Result<_> {
            let mut found = Default::default();
            for (number, piece) in (chunk * GRAIN..).zip(pieces).filter(|(_, piece)| piece.area > 0.0) {
                given[piece.boundary].apply(design, (number, piece), about, &mut found, is_linear)?;
            }
            Ok(found)
        });
        self.timed_loads.clear();
        chunks.into_iter().try_fold(SurfaceSums::default(), |all, chunk| {
            let (sums, timed) = chunk?;
            self.timed_loads.extend(timed);
            Ok(all.plus(sums))
        })
    }

    /// From nodes, each with the boundary that fixes it.
    fn set_fixed(
        &mut self,
        pool: &Pool,
        params: &Params,
        stored: &Region,
        nodes: &[(usize, usize)],
    ) -> Result<()> {
        let (design, fixed) =
            (&params.design, |&(node, _)| FixedNode { node, temperature: 0.0, capacity: 0.0 });
        self.fixed = nodes.iter().map(fixed).collect();
        for (boundary, members) in
            grouped(design.boundaries().count(), nodes.iter().map(|it| it.1)).into_iter().enumerate()
        {
            let Some(field) = design.temperature_of(boundary) else { continue };
            let place = |n: usize| stored.cell_at(nodes[members[n]].0);
            let located = |n: usize| (place(n), point_of(&params.grid, place(n)));
            for (n, temperature) in
                design.fields.at_places(field, pool, members.len(), &located)?.into_iter().enumerate()
            {
                self.fixed[members[n]].temperature = temperature;
                let term = |_| Term {
                    node: nodes[members[n]].0,
                    boundary,
                    piece: 0,
                    field,
                    point: located(n).1,
                    factor: 1.0,
                };
                self.timed_temperatures.extend(design.fields.timed(field).map(term));
            }
        }
        self.timed_temperatures.sort_by_key(|term| term.node);
        Ok(())
    }
}

impl<B: Backend, T: Real> Assembly<B, T> {
    /// From nodes, each with the boundary that fixes it.
    pub(super) fn fix(&mut self, fixed: &[(usize, usize)]) -> Result<()> {
        self.boundary_nodes.set_fixed(&self.pool, &self.params, &self.body.block.stored_region(), fixed)?;
        let nodes: Vec<usize> = fixed.iter().map(|fixed| fixed.0).collect();
        if !self.boundary_nodes.timed_temperatures.is_empty() {
            let terms = self.passes.terms_at(&self.body, &nodes)?;
            self.boundary_nodes
                .fixed
                .iter_mut()
                .zip(terms)
                .for_each(|(fixed, terms)| fixed.capacity = terms.capacity);
        }
        // What enters a fixed node from outside is minus its residual.
        let balance = |&(node, boundary)| Exchange { node, boundary, film: 1.0, load: 0.0, resistance: 0.0 };
        self.balances = self.backend.holding(&Vec::from_iter(fixed.iter().map(balance)))?;
        self.flag(&nodes, FIXED)
    }

    /// Collective.
    pub(super) fn measure_areas(&mut self) {
        let (design, pieces) = (&self.params.design, &self.boundary_nodes.pieces);
        let mut areas = vec![ExactSum::default(); design.boundaries().count()];
        pieces.iter().for_each(|piece| areas[piece.boundary].add(piece.area));
        self.totals.areas = ExactSum::over_ranks(&self.comm, areas);
    }

    /// Sets the pieces for the start. Collective.
    pub(super) fn load_surface(&mut self) -> Result<SurfaceSums> {
        self.set_surface(About::Guess(self.params.design.fields.typical_temperature()), None)
    }

    /// Fields in t have their `present` values, or else those at t = 0. Collective.
    fn set_surface(&mut self, about: About<'_>, present: Option<&Present<'_>>) -> Result<SurfaceSums> {
        let Self { boundary_nodes, pool, params, totals, comm, .. } = self;
        let given = comm.agree(boundary_nodes.given(pool, params, &totals.areas, present))?;
        comm.agree(boundary_nodes.set_exchanges(pool, &params.design, &given, about))
    }

    /// Sets the pieces of a nonlinear case again, and gives them to the backend. Collective.
    pub fn linearize_surface(&mut self, about: About<'_>, present: &Present<'_>) -> Result<()> {
        let sums = self.set_surface(about, Some(present))?;
        self.totals.film_norm = ExactSum::over_ranks(&self.comm, [sums.squares])[0].sqrt();
        self.upload_exchanges()
    }

    /// Sets R_s of the half cells from their present conductivities.
    pub fn update_depths(&mut self) -> Result<()> {
        let is_half_cell = |piece: &Piece| piece.half_cell > 0.0;
        let halves = self.boundary_nodes.pieces.iter().filter(|piece| is_half_cell(piece));
        let conductivities =
            self.conductivities(&Vec::from_iter(halves.map(|piece| (piece.node, piece.axis()))))?;
        let halves = self.boundary_nodes.pieces.iter_mut().filter(|piece| is_half_cell(piece));
        halves
            .zip(conductivities)
            .for_each(|(piece, conductivity)| piece.depth = piece.half_cell / conductivity);
        Ok(())
    }

    /// Of some cells, each along an axis.
    pub(super) fn conductivities(&self, cells: &[(usize, usize)]) -> Result<Vec<f64>> {
        let offsets: Vec<usize> = cells.iter().map(|cell| cell.0).collect();
        let table = self.backend.read(&self.body.table, 0..self.params.design.materials.len())?;
        let varying =
            |axis| self.body.varying(axis).map(|values| self.backend.gather(values, &offsets)).transpose();
        let (materials, varying) =
            (self.backend.gather(&self.body.materials, &offsets)?, [varying(0)?, varying(1)?, varying(2)?]);
        let conductivity = |(n, &(_, axis)): (usize, &(usize, usize))| {
            let uniform =
                table.get(usize::from(materials[n])).map_or(0.0, |properties| properties.values[axis]);
            varying[axis].as_ref().filter(|_| uniform.is_nan()).map_or(uniform, |values| values[n])
        };
        Ok(cells.iter().enumerate().map(conductivity).collect())
    }

    fn upload_exchanges(&mut self) -> Result<()> {
        let pieces = &self.boundary_nodes.pieces;
        self.body.exchanges =
            self.backend.holding(&self.pool.map(pieces.len(), 1 << 14, |n| pieces[n].exchange()))?;
        Ok(())
    }

    /// Gives the backend the pieces, and flags their nodes.
    pub(super) fn upload_pieces(&mut self) -> Result<()> {
        self.upload_exchanges()?;
        let pieces = &self.boundary_nodes.pieces;
        let nodes: Vec<usize> =
            pieces.chunk_by(|a, b| a.node == b.node).map(|pieces| pieces[0].node).collect();
        self.flag(&nodes, EXPOSED)
    }
}
