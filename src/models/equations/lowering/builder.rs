//! From formulas to the stages of a pass.

use std::collections::HashMap;

use crate::pass::{Array, Bank, Draw, Ghosts, HERE, Leaf, Pass, Profile, Source, Stage, StageId};
use crate::symbols::{NO_GHOSTS, Role, Symbol, Symbols};
use crate::system::System;
use halite_case::formula::{Formula, Graph, Node, NodeId};

/// When formulas are taken, counted from the start of a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct When {
    pub steps: u32,
    /// Of a step.
    pub fraction: f64,
}

/// A formula in t and the curves, which the host works out for each launch.
#[derive(Clone)]
pub struct Scalar {
    pub formula: Formula,
    pub when: When,
}

/// A pass, and what its launches need.
pub struct Lowered {
    pub pass: Pass,
    pub scalars: Vec<Scalar>,
}

/// A graph, and what its variables stand for.
#[derive(Default)]
struct Leaves {
    pass: Pass,
    places: HashMap<Leaf, usize>,
}

impl Leaves {
    fn node(&mut self, leaf: Leaf) -> NodeId {
        let place = *self.places.entry(leaf).or_insert_with(|| {
            self.pass.leaves.push(leaf);
            self.pass.leaves.len() - 1
        });
        self.pass.graph.leaf(place, 1)
    }
}

pub struct Builder {
    pub symbols: Symbols,
    walls: [bool; 3],
    draft: Leaves,
    /// The inputs that are not, or no longer, their usual arrays.
    bound: HashMap<(Role, usize), Source>,
    scalars: Vec<(NodeId, When)>,
    profiles: Vec<NodeId>,
}

fn place_in<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

impl Builder {
    pub fn new(system: &System) -> Self {
        Self {
            symbols: system.symbols.clone(),
            walls: system.walls,
            draft: Leaves::default(),
            bound: HashMap::new(),
            scalars: Vec::new(),
            profiles: Vec::new(),
        }
    }

    pub fn source(&self, role: Role, index: usize) -> Source {
        let bank = match role {
            Role::Field | Role::Base => Bank::Current,
            Role::Coefficient => Bank::Coefficients,
            Role::Sum | Role::Whole => Bank::Next,
            Role::Previous => Bank::Other,
            Role::Halved => Bank::Halved,
        };
        self.bound.get(&(role, index)).copied().unwrap_or(Source::Array(Array { bank, index }))
    }

    /// Later formulas find this input there.
    pub fn bind(&mut self, role: Role, index: usize, source: Source) {
        self.bound.insert((role, index), source);
    }

    fn stage(&mut self, source: Source, ghosts: Ghosts) -> StageId {
        let stages = &mut self.draft.pass.stages;
        stages.iter().position(|stage| (stage.source, stage.ghosts) == (source, ghosts)).unwrap_or_else(
            || {
                stages.push(Stage { source, ghosts, rim: [0; 3], depth: [0; 3] });
                stages.len() - 1
            },
        )
    }

    /// An input in the cell itself. No ghost is read, so any stage of it will do.
    pub fn input(&mut self, role: Role, index: usize) -> NodeId {
        let source = self.source(role, index);
        let known = self.draft.pass.stages.iter().position(|stage| stage.source == source);
        let stage = known.unwrap_or_else(|| self.stage(source, NO_GHOSTS));
        self.draft.node(Leaf::Read { stage, offset: HERE })
    }

    fn mirrored_input(&self, inner: NodeId) -> Option<Source> {
        if let Symbol::Input(role, index) = self.symbols.symbol(inner)? {
            Some(self.source(role, index))
        } else {
            None
        }
    }

    /// Adds formulas to the pass, on the inputs as they are now bound. Gives their nodes there.
    pub fn lower(&mut self, roots: &[NodeId], when: When) -> Vec<NodeId> {
        let needed = Graph::walk(roots, |id, found| match self.symbols.symbol(id) {
            _ if self.symbols.is_on_host(id) => {}
            Some(Symbol::Mirrored(inner, ghosts)) => {
                found.extend(ghosts.into_iter().flatten().flatten());
                found.extend(self.mirrored_input(inner).is_none().then_some(inner));
            }
            _ => found.extend(self.symbols.operands(id)),
        });
        let mut lowered = HashMap::new();
        for id in needed {
            let node = match self.leaf(id, when, &lowered) {
                Some(leaf) => self.draft.node(leaf),
                None => self
                    .draft
                    .pass
                    .graph
                    .add(self.symbols.graph.node(id).with_operands(|operand| lowered[&operand])),
            };
            lowered.insert(id, node);
        }
        roots.iter().map(|root| lowered[root]).collect()
    }

    /// What a node becomes, unless it stays a constant or an operation.
    fn leaf(&mut self, id: NodeId, when: When, lowered: &HashMap<NodeId, NodeId>) -> Option<Leaf> {
        if self.symbols.only_axis(id).is_some() {
            return Some(Leaf::Profile(place_in(&mut self.profiles, id)));
        }
        if self.symbols.is_on_host(id) {
            let is_constant = self.symbols.kinds(id) == 0;
            return (!is_constant).then(|| Leaf::Scalar(place_in(&mut self.scalars, (id, when))));
        }
        Some(match self.symbols.symbol(id)? {
            Symbol::Input(role, index) => {
                let node = self.input(role, index);
                self.draft.pass.leaf(node)?
            }
            Symbol::Mirrored(inner, ghosts) => {
                let source = self.mirrored_input(inner).unwrap_or_else(|| Source::Node(lowered[&inner]));
                let ghosts = ghosts.map(|rules| rules.map(|rules| rules.map(|rule| lowered[&rule])));
                Leaf::Read { stage: self.stage(source, ghosts), offset: HERE }
            }
            Symbol::Shifted(inner, offset) => match self.draft.pass.leaf(lowered[&inner]) {
                Some(Leaf::Read { stage, offset: HERE }) => Leaf::Read { stage, offset },
                _ => Leaf::Read { stage: self.stage(Source::Node(lowered[&inner]), NO_GHOSTS), offset },
            },
            Symbol::Image => Leaf::Image,
            Symbol::Draw(stream, kind) => Leaf::Draw(Draw { stream, later: when.steps, kind }),
            symbol @ (Symbol::Time | Symbol::Curve(_) | Symbol::Index(_) | Symbol::Velocity(_)) => {
                unreachable!("{symbol:?} is replaced before it is lowered")
            }
        })
    }

    /// The pass with these outputs, and with nothing that they do not need.
    pub fn finish(mut self, stores: Vec<(Array, NodeId)>, peaks: Vec<NodeId>) -> Lowered {
        (self.draft.pass.stores, self.draft.pass.peaks) = (stores, peaks);
        let draft = &mut self.draft.pass;
        let stages = measure_stages(draft, self.walls);
        let mut roots = draft.outputs();
        for Stage { source, ghosts, .. } in stages.iter().map(|&stage| &draft.stages[stage]) {
            roots.extend(if let Source::Node(node) = source { Some(*node) } else { None });
            roots.extend(ghosts.iter().flatten().flatten());
        }

        let (mut clean, mut ids) = (Leaves::default(), HashMap::new());
        let (mut scalars, mut profiles) = (Vec::new(), Vec::new());
        for id in draft.graph.needed_for(&roots) {
            let node = match draft.graph.node(id) {
                Node::Variable(place) => clean.node(match draft.leaves[place] {
                    Leaf::Read { stage, offset } => {
                        Leaf::Read { stage: stages.partition_point(|&live| live < stage), offset }
                    }
                    Leaf::Scalar(scalar) => Leaf::Scalar(place_in(&mut scalars, self.scalars[scalar])),
                    Leaf::Profile(profile) => Leaf::Profile(place_in(&mut profiles, self.profiles[profile])),
                    leaf => leaf,
                }),
                node => clean.pass.graph.add(node.with_operands(|operand| ids[&operand])),
            };
            ids.insert(id, node);
        }
        let renamed = |stage: &Stage| Stage {
            source: if let Source::Node(node) = stage.source {
                Source::Node(ids[&node])
            } else {
                stage.source
            },
            ghosts: stage.ghosts.map(|rules| rules.map(|rules| rules.map(|rule| ids[&rule]))),
            ..*stage
        };
        let pass = Pass {
            stages: stages.iter().map(|&stage| renamed(&draft.stages[stage])).collect(),
            stores: draft.stores.iter().map(|&(array, node)| (array, ids[&node])).collect(),
            peaks: draft.peaks.iter().map(|node| ids[node]).collect(),
            scalars: scalars.len(),
            profiles: profiles.into_iter().map(|node| profile(&self.symbols, node)).collect(),
            ..clean.pass
        };
        Lowered {
            pass,
            scalars: scalars.into_iter().map(|(node, when)| scalar(&self.symbols, node, when)).collect(),
        }
    }
}

/// Gives each stage its rim and its depth, and takes from it the rules that nothing reads. Lists those that are needed.
fn measure_stages(pass: &mut Pass, has_walls: [bool; 3]) -> Vec<StageId> {
    let mut is_needed = vec![false; pass.stages.len()];
    let serve =
        |pass: &mut Pass, is_needed: &mut [bool], roots: &[NodeId], rim: [usize; 3], depth: [usize; 3]| {
            for (stage, offset) in pass.reads(roots) {
                is_needed[stage] = true;
                let stage = &mut pass.stages[stage];
                for (axis, cells) in offset.map(|cells| cells.unsigned_abs() as usize).into_iter().enumerate()
                {
                    stage.rim[axis] = stage.rim[axis].max(rim[axis] + cells);
                    stage.depth[axis] = stage.depth[axis].max(depth[axis] + cells);
                }
            }
        };
    let outputs = pass.outputs();
    serve(pass, &mut is_needed, &outputs, [0; 3], [0; 3]);
    for id in (0..pass.stages.len()).rev() {
        let Stage { source, ghosts, rim, depth } = &mut pass.stages[id];
        for axis in 0..3 {
            depth[axis] *= usize::from(has_walls[axis]);
            ghosts[axis].take_if(|_| depth[axis] == 0);
        }
        if let (true, Source::Node(node)) = (is_needed[id], *source) {
            let computed_depth =
                std::array::from_fn(|axis| if ghosts[axis].is_some() { 0 } else { depth[axis] });
            let rim = *rim;
            serve(pass, &mut is_needed, &[node], rim, computed_depth);
        }
    }
    (0..pass.stages.len()).filter(|&stage| is_needed[stage]).collect()
}

fn profile(symbols: &Symbols, node: NodeId) -> Profile {
    let axis = symbols.only_axis(node).expect("a profile has an axis");
    Profile { axis, formula: Formula::of_node(&symbols.graph, node, &["index"], |_| 0) }
}

fn scalar(symbols: &Symbols, node: NodeId, when: When) -> Scalar {
    let place = |old| if let Symbol::Curve(curve) = symbols.at_place(old) { 1 + curve } else { 0 };
    Scalar { formula: Formula::of_node(&symbols.graph, node, &["t"], place), when }
}
