//! Dealing independent items to teams of ranks.

use super::{Grid, Split};
use halite_base::text::{counted, joined};
use halite_base::{Error, Result};

/// A run of items that need nothing from each other. Each round gives every team one item.
#[derive(Clone, Copy, Debug)]
pub struct Teams {
    pub items: usize,
    /// What an item is, for messages.
    pub noun: &'static str,
    /// The most ranks that can share one.
    pub largest: usize,
}

impl Teams {
    /// As many teams as there can be, since those need no messages. Ranks that are left over would
    /// not shorten a round.
    pub fn best(&self, ranks: usize) -> Split {
        let teams = ranks.min(self.items);
        self.of((ranks / teams).min(self.largest), teams)
    }

    /// The teams that the user asked for, as `1xSIZExTEAMS`, or else the best.
    pub fn choose(&self, ranks: usize, asked: Option<&[usize]>) -> Result<Split> {
        let Some(asked) = asked else { return Ok(self.best(ranks)) };
        let [first, size, teams] = std::array::from_fn(|n| asked.get(n).copied().unwrap_or(1));
        let noun = self.noun;
        let cause = match size.saturating_mul(teams) {
            _ if first != 1 => {
                format!("this model takes 1xAxB, where A ranks share a {noun} and B such teams work at once")
            }
            count if count != ranks => {
                format!("that makes {}, but the job has {ranks}; change one", counted(count, "rank"))
            }
            _ if size > self.largest => {
                format!("at most {} can share a {noun} of this case", counted(self.largest, "rank"))
            }
            _ if teams > self.items => {
                format!("the case has only {} for {teams} teams", counted(self.items, noun))
            }
            _ => return Ok(self.of(size, teams)),
        };
        Err(Error::refused(format!("--split {}: {cause}; or leave out --split", joined(asked, "x"))))
    }

    fn of(&self, size: usize, teams: usize) -> Split {
        Split { grid: Grid::of_cells([1, self.largest, self.items], [1.0; 3], 3), parts: [1, size, teams] }
    }
}

/// For a split that [`Teams`] made.
impl Split {
    pub fn team_size(&self) -> usize {
        self.parts[1]
    }

    pub fn teams(&self) -> usize {
        self.parts[2]
    }

    pub fn team_of(&self, rank: usize) -> usize {
        rank / self.team_size()
    }
}
