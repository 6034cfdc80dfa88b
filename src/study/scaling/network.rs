//! A model of a cluster's links, and the time that a rank's traffic would spend on them.

use serde::{Deserialize, Serialize};

use halite_base::text::{bytes, rounded};
use halite_comm::{Message, Reduction};

/// A flag's way from one core to another. The copies are part of the steps that are timed.
const SHARED_MEMORY: Link = Link { latency_seconds: 5e-7, bytes_per_second: f64::INFINITY };

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    pub latency_seconds: f64,
    /// Of one rank, in each direction, over all its neighbors.
    pub bytes_per_second: f64,
}

/// What joins the ranks of one node.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WithinNode {
    /// The same links as join the nodes.
    #[default]
    Network,
    SharedMemory,
    Link(Link),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Network {
    /// Between nodes.
    pub link: Link,
    #[serde(default)]
    pub within_node: WithinNode,
}

/// Of one exchange, in the direction that has more.
#[derive(Clone, Copy)]
pub struct Load {
    pub within_node: usize,
    pub between_nodes: usize,
}

impl Load {
    pub fn of(messages: &[Message], is_on_node: impl Fn(usize) -> bool) -> Self {
        let [between_nodes, within_node] = [false, true].map(|place| {
            let these = messages.iter().filter(|message| is_on_node(message.rank) == place);
            let sent: usize = these.clone().map(|message| message.send.len()).sum();
            sent.max(these.map(|message| message.receive.len()).sum())
        });
        Self { within_node, between_nodes }
    }

    pub fn bytes(self) -> usize {
        self.within_node + self.between_nodes
    }
}

impl Link {
    fn seconds(self, bytes: usize) -> f64 {
        if bytes == 0 { 0.0 } else { self.latency_seconds + bytes as f64 / self.bytes_per_second }
    }

    /// Each round of a reduction doubles the ranks that have met. Long lists are halved in each, and then gathered.
    fn reduction_seconds(self, ranks: usize, bytes: usize) -> f64 {
        let rounds = f64::from(ranks.next_power_of_two().ilog2());
        let halving = 2.0 * (rounds * self.latency_seconds + bytes as f64 / self.bytes_per_second);
        halving.min(rounds * self.seconds(bytes))
    }

    fn describe(self) -> String {
        format!("{} µs and {}/s", rounded(self.latency_seconds * 1e6, 3), bytes(self.bytes_per_second as u64))
    }
}

impl Network {
    fn node_link(self) -> Option<Link> {
        match self.within_node {
            WithinNode::Network => None,
            WithinNode::SharedMemory => Some(SHARED_MEMORY),
            WithinNode::Link(link) => Some(link),
        }
    }

    /// A node's own links work at the same time as the network's.
    pub fn exchange_seconds(self, load: Load) -> f64 {
        match self.node_link() {
            Some(node_link) => node_link.seconds(load.within_node).max(self.link.seconds(load.between_nodes)),
            None => self.link.seconds(load.bytes()),
        }
    }

    /// First within each node, and then between the nodes.
    pub fn reduction_seconds(self, Reduction { ranks, bytes }: Reduction, ranks_per_node: usize) -> f64 {
        self.node_link().unwrap_or(self.link).reduction_seconds(ranks.min(ranks_per_node), bytes)
            + self.link.reduction_seconds(ranks.div_ceil(ranks_per_node), bytes)
    }

    pub fn describe(self, ranks_per_node: usize) -> String {
        let between = self.link.describe();
        let within = match self.within_node {
            _ if ranks_per_node == 1 => {
                return format!("Each rank is taken to have a node and a link of {between}.");
            }
            WithinNode::Network => {
                return format!(
                    "A node is taken to have {ranks_per_node} ranks, and each rank one link of {between} for all its messages."
                );
            }
            WithinNode::SharedMemory => "which share its memory".into(),
            WithinNode::Link(link) => format!("joined by links of {}", link.describe()),
        };
        format!(
            "A node is taken to have {ranks_per_node} ranks, {within}, and each rank a link of {between} to other nodes."
        )
    }
}
