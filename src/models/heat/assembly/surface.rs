//! What the pieces of the surface add to their nodes' equations, and the temperatures of the fixed nodes.
//!
//! A piece has T_s = T + R_s q, where q is its inflow per area. So a film h and a flux act on the node as if divided
//! by 1 + h R_s. Where no node lies on a surface of given temperature, that is a film of infinite h.

use super::Assembly;
use crate::body::Regions;
use crate::boundary_nodes::{BoundaryNodes, FixedNode, Piece, Term};
use crate::case_fields::{FieldId, point_of};
use crate::params::Params;
use crate::radiation::{About, Radiating, least_depth};
use crate::rule::{EXPOSED, Exchange, FIXED};
use halite_base::Result;
use halite_case::Point;
use halite_device::Real;
use halite_device::cpu::Pool;
use halite_grid::Region;
use halite_model::Backend;
use halite_numerics::ExactSum;

/// The places of some items, by their group.
pub fn grouped(groups: usize, items: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut places = vec![Vec::new(); groups];
    items.enumerate().for_each(|(place, group)| places[group].push(place));
    places
}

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

impl BoundaryNodes {
    /// By boundary, and then of the pieces that belong to none.
    pub fn areas(&self, params: &Params) -> Vec<ExactSum> {
        let mut areas = vec![ExactSum::default(); params.design.boundaries().count() + 1];
        self.pieces.iter().for_each(|piece| areas[piece.boundary].add(piece.area));
        areas
    }

    /// Sets each piece's film and load. `areas` are the boundaries' whole ones. A linear case gets terms for its loads
    /// in t. In a nonlinear one these join the others, with their `present` values or else those at t = 0.
    pub(super) fn set_exchanges(
        &mut self,
        pool: &Pool,
        params: &Params,
        areas: &[f64],
        about: About<'_>,
        present: Option<&Present<'_>>,
    ) -> Result<SurfaceSums> {
        let (design, cells, mut sums) = (&params.design, params.grid.case_cells(), SurfaceSums::default());
        let (is_linear, zero) = (!design.is_nonlinear(), design.zero_in_kelvin());
        self.timed_loads.clear();
        let by_boundary = grouped(areas.len(), self.pieces.iter().map(|piece| piece.boundary));
        for (boundary, mut members) in by_boundary.into_iter().enumerate() {
            members.retain(|&n| self.pieces[n].area > 0.0);
            let place =
                |n: usize| (cells.wrapped(self.pieces[members[n]].cell), self.pieces[members[n]].point);
            let sample = |id: Option<FieldId>| {
                let values = |id| match present.filter(|_| design.fields.timed(id).is_some()) {
                    Some(present) => Ok((0..members.len()).map(|n| present(id, place(n).1)).collect()),
                    None => design.fields.at_places(id, pool, members.len(), &place),
                };
                id.map(values).transpose()
            };
            let (surface, plate) = (
                design.surfaces.get(boundary),
                design.temperature_of(boundary).filter(|_| !params.grid.on_nodes),
            );
            let (film, flux) =
                (surface.and_then(|surface| surface.film), surface.and_then(|surface| surface.flux));
            let ambient = plate.or(film.map(|film| film[1]));
            let values = [
                sample(film.map(|film| film[0]))?,
                sample(ambient)?,
                sample(flux)?,
                sample(surface.and_then(|surface| surface.emissivity))?,
            ];
            let timed = [flux, ambient]
                .map(|field| field.filter(|&field| is_linear && design.fields.timed(field).is_some()));
            let per_area = if surface.is_some_and(|surface| surface.flux_is_power) {
                1.0 / areas[boundary]
            } else {
                1.0
            };
            for (n, &number) in members.iter().enumerate() {
                let piece = &mut self.pieces[number];
                let [mut coefficient, mut ambient_value, flux_value, emissivity] =
                    values.each_ref().map(|it| it.as_ref().map_or(0.0, |it| it[n]));
                if let Some(ambient) = ambient.filter(|_| emissivity > 0.0) {
                    design.check_absolute(ambient, ambient_value)?;
                    let flux = flux_value * per_area;
                    let radiating =
                        Radiating { emissivity, coefficient, ambient: ambient_value + zero, flux };
                    let film = match about {
                        About::Guess(temperature) => radiating.secant(temperature + zero),
                        About::Nodes(temperatures) => {
                            radiating.tangent_above(temperatures[number] + zero, piece.depth)
                        }
                    };
                    (coefficient, ambient_value) = (film[0], ambient_value + (film[1] - radiating.ambient));
                }
                piece.least_depth = least_depth(coefficient);
                let area = piece.area / (1.0 + coefficient * piece.depth.max(piece.least_depth));
                piece.film = if plate.is_some() { piece.area / piece.depth } else { coefficient * area };
                (piece.load, piece.ambient) = (0.0, if flux_value == 0.0 { ambient_value } else { f64::NAN });
                for (field, value, factor) in
                    [(timed[0], flux_value, area * per_area), (timed[1], ambient_value, piece.film)]
                {
                    match field {
                        Some(field) => self.timed_loads.push(Term {
                            node: piece.node,
                            boundary,
                            piece: number,
                            field,
                            point: piece.point,
                            factor,
                        }),
                        None => piece.load += value * factor,
                    }
                }
                sums.films.add(piece.film);
                sums.ambient.add(piece.film * ambient_value);
                if !is_linear {
                    sums.squares.add(piece.film * piece.film);
                    sums.emitting.add(piece.area * emissivity);
                    sums.fluxes.add(piece.area * flux_value * per_area);
                }
            }
        }
        self.timed_loads.sort_by_key(|term| term.piece);
        Ok(sums)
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

    /// Sets the pieces of a nonlinear case again, and gives them to the backend. Collective.
    pub fn linearize_surface(&mut self, about: About<'_>, present: &Present<'_>) -> Result<()> {
        let Self { boundary_nodes, pool, params, totals, comm, .. } = self;
        let sums =
            comm.agree(boundary_nodes.set_exchanges(pool, params, &totals.areas, about, Some(present)))?;
        totals.film_norm = ExactSum::over_ranks(comm, [sums.squares])[0].sqrt();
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
