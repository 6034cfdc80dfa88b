//! The tables whose keys are the user's own names, and the order in which those are read.

use super::names::fault_of;
use halite_base::Result;
use halite_base::text::joined;
use halite_case::Section;
use halite_case::formula::names_in;

const MAX_NAMES: usize = 1000;

/// The names of a group, in ASCII order, so that the order of a case's lines changes no bit.
pub fn names_of(table: &mut Section<'_>, group: &str) -> Result<Vec<String>> {
    if !table.has(group) {
        return Ok(Vec::new());
    }
    let mut names = open(table, group)?.keys();
    if names.len() > MAX_NAMES {
        return Err(table.refuse(group, format_args!("may have at most {MAX_NAMES} names; remove some")));
    }
    names.sort();
    match names.iter().find_map(|name| Some((name, fault_of(name)?))) {
        Some((name, fault)) => Err(open(table, group)?.refuse(name, fault)),
        None => Ok(names),
    }
}

pub fn open<'a>(table: &'a mut Section<'_>, group: &str) -> Result<Section<'a>> {
    table.inline_table(group, "a table of names")
}

/// The names of a group, each after those that it uses.
pub fn in_order(table: &mut Section<'_>, group: &str) -> Result<Vec<String>> {
    let names = names_of(table, group)?;
    let mut waiting = Vec::new();
    for name in &names {
        let group = &mut open(table, group)?;
        let text = if group.has_table(name) { open(group, name)?.text("formula") } else { group.text(name) };
        let text = text.ok().flatten().unwrap_or_default();
        let used =
            names_in(&text).filter_map(|word| names.binary_search_by(|name| name.as_str().cmp(word)).ok());
        waiting.push(used.collect::<Vec<usize>>());
    }
    let (mut ordered, mut is_done) = (Vec::new(), vec![false; names.len()]);
    for first in 0..names.len() {
        let mut path = vec![first];
        while let Some(&last) = path.last() {
            match waiting[last].pop() {
                Some(used) if is_done[used] => {}
                Some(used) if path.contains(&used) => {
                    let circle = path.iter().skip_while(|&&name| name != used).chain([&used]);
                    let circle = joined(circle.map(|&name| &names[name]), " -> ");
                    let cause =
                        format!("is defined in a circle, {circle}; state one of these without the next");
                    return Err(open(table, group)?.refuse(&names[used], cause));
                }
                Some(used) => path.push(used),
                None => {
                    ordered.extend((!is_done[last]).then(|| names[last].clone()));
                    is_done[last] = true;
                    path.pop();
                }
            }
        }
    }
    Ok(ordered)
}
