//! Multigrid's kernels, and the levels as they take them.

use crate::cuda::StencilLayout;
use crate::multigrid::algebra::{Blocks, Finer, Forest, Gradients, wraps};
use crate::multigrid::level::{Groups, Matrix, Vectors};
use halite_device::cuda::{Cuda, Pointer};
use halite_device::{kernels, mirror};

type Values = Pointer<f64>;

mirror! {
    pub struct GradientsLayout as Gradients {
        r: Values,
        p: Values,
        q: Values,
        z: Values,
        w: Values,
    }

    pub struct MatrixLayout as Matrix {
        nodes: u32,
        reds: u32,
        starts: Pointer<u32>,
        slots: Pointer<u64>,
        is_mixed: Pointer<u8>,
        sinks: Values,
        weights: Values,
    }

    pub struct GroupsLayout as Groups {
        finer_nodes: u32,
        parents: Pointer<u32>,
        member_starts: Pointer<u32>,
        members: Pointer<u32>,
    }

    pub struct VectorsLayout as Vectors {
        load: Values,
        directions: [Values; 2],
        room: Values,
        dots: Values,
    }

    pub struct DotsLayout as Dots {
        pub of_blocks: Values,
        pub finished_blocks: Pointer<u32>,
        pub totals: Values,
    }

    pub struct ForestLayout as Forest {
        roots: Pointer<u32>,
        marks: Pointer<u32>,
        roots_before: Pointer<u32>,
    }

    pub struct GraphLayout as Graph {
        stencil: StencilLayout<f64>,
        wraps: [bool; 3],
        matrix: MatrixLayout,
        places: Pointer<u64>,
        blocks: Blocks,
        nodes: u32,
    }
}

kernels! {
    pub struct MultigridKernels {
        take_residual(stencil: StencilLayout<f64>, from: Values, vectors: GradientsLayout),
        smooth_lattice(stencil: StencilLayout<f64>, smoothing: i32, load: Values, from: Values, to: Values),
        multiply_lattice(stencil: StencilLayout<f64>, vectors: GradientsLayout, dots: DotsLayout),
        update(stencil: StencilLayout<f64>, products: Values, is_first: bool, x: Values, vectors: GradientsLayout, dots: DotsLayout),
        smooth(matrix: MatrixLayout, smoothing: i32, load: Values, from: Values, to: Values),
        multiply(matrix: MatrixLayout, direction: Values, is_last: bool, vectors: VectorsLayout, dots: DotsLayout),
        sum_members(groups: GroupsLayout, matrix: MatrixLayout, from: Values, vectors: VectorsLayout),
        prolong(groups: GroupsLayout, vectors: VectorsLayout, to: Values),
        solve(inverse: Values, nodes: u32, vectors: VectorsLayout),
        pack(nodes: Pointer<u32>, count: u32, from: Values, to: Values),
        mark_nodes(graph: GraphLayout, stored: u32, forest: ForestLayout),
        join_strong(graph: GraphLayout, forest: ForestLayout),
        join_lone(graph: GraphLayout, forest: ForestLayout),
        count_roots(graph: GraphLayout, forest: ForestLayout),
        number_roots(graph: GraphLayout, forest: ForestLayout, red_shift: u32, black_shift: u32, places: Pointer<u64>),
        count_members(groups: GroupsLayout),
        list_members(groups: GroupsLayout),
        measure_rows(graph: GraphLayout, groups: GroupsLayout, matrix: MatrixLayout),
        fill_rows(graph: GraphLayout, groups: GroupsLayout, matrix: MatrixLayout),
        sum_counts(counts: Pointer<u32>, size: u32, length: u32, sums: Pointer<u32>),
        scan_counts(counts: Pointer<u32>, size: u32, length: u32, sums: Pointer<u32>),
    }
}

impl Gradients<Cuda> {
    pub(super) fn layout(&self) -> GradientsLayout {
        let [r, p, q, z, w] = [&self.r, &self.p, &self.q, &self.z, &self.w].map(|vector| vector.pointer());
        GradientsLayout { r, p, q, z, w }
    }
}

impl Matrix<Cuda> {
    pub(super) fn layout(&self) -> MatrixLayout {
        MatrixLayout {
            nodes: self.nodes as u32,
            reds: self.reds as u32,
            starts: self.starts.pointer(),
            slots: self.slots.pointer().cast(),
            is_mixed: self.is_mixed.pointer(),
            sinks: self.sinks.pointer(),
            weights: self.weights.pointer(),
        }
    }
}

impl Groups<Cuda> {
    pub(super) fn layout(&self) -> GroupsLayout {
        GroupsLayout {
            finer_nodes: self.finer_nodes as u32,
            parents: self.parents.pointer(),
            member_starts: self.member_starts.pointer(),
            members: self.members.pointer(),
        }
    }
}

impl Vectors<Cuda> {
    pub(super) fn layout(&self) -> VectorsLayout {
        VectorsLayout {
            load: self.load.pointer(),
            directions: self.directions.each_ref().map(|direction| direction.pointer()),
            room: self.room.pointer(),
            dots: self.dots.pointer().cast(),
        }
    }
}

impl Forest<Cuda> {
    pub(super) fn layout(&self) -> ForestLayout {
        let [roots, marks, roots_before] =
            [&self.roots, &self.marks, &self.roots_before].map(|it| it.pointer());
        ForestLayout { roots, marks, roots_before }
    }
}

impl Finer<'_, Cuda> {
    pub(super) fn layout(&self, blocks: Blocks) -> GraphLayout {
        let no_rows = MatrixLayout {
            nodes: 0,
            reds: 0,
            starts: Pointer::NULL,
            slots: Pointer::NULL,
            is_mixed: Pointer::NULL,
            sinks: Pointer::NULL,
            weights: Pointer::NULL,
        };
        GraphLayout {
            stencil: StencilLayout::new(self.lattice),
            wraps: wraps(&self.lattice.block),
            matrix: self.sparse.map_or(no_rows, |(matrix, _)| matrix.layout()),
            places: self.sparse.map_or(Pointer::NULL, |(_, places)| places.pointer()),
            blocks,
            nodes: self.nodes() as u32,
        }
    }
}
