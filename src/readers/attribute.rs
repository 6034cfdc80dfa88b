//! The named values beside an array.

use super::cells::number;

#[derive(Clone, Debug)]
pub enum Attribute {
    Text(String),
    Numbers(Vec<f64>),
}

pub trait Attributes {
    fn attribute_names(&self) -> Vec<String>;
    fn attribute(&self, name: &str) -> Option<Attribute>;
    fn is_float_attribute(&self, name: &str) -> bool;

    fn text(&self, attribute: &str) -> String {
        match self.attribute(attribute) {
            Some(Attribute::Text(text)) => text.trim().into(),
            _ => String::new(),
        }
    }

    fn numbers(&self, attribute: &str) -> Vec<f64> {
        match self.attribute(attribute) {
            Some(Attribute::Numbers(numbers)) => numbers,
            Some(Attribute::Text(text)) => {
                // CDL marks the type of a number with a last letter, which some writers leave in.
                let marked = |word: &str| {
                    number(word).or_else(|| number(word.strip_suffix(['f', 'F', 'd', 'D', 's', 'S'])?))
                };
                text.split_whitespace().filter_map(marked).collect()
            }
            None => Vec::new(),
        }
    }
}
