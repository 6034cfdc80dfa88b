//! Coordinate systems in well-known text: both of the OGC's versions, and ESRI's.

use proj4wkt::parser::{Attribute, Processor};

use super::projection::Ellipsoid;
use super::system::Crs;
use crate::units::{Height, Unit};
use halite_base::text::excerpt;

const PROJECTED: [&str; 3] = ["PROJCS", "PROJCRS", "PROJECTEDCRS"];
const GEOGRAPHIC: [&str; 5] = ["GEOGCS", "GEOGCRS", "GEOGRAPHICCRS", "GEODCRS", "GEODETICCRS"];
const LOCAL: [&str; 3] = ["LOCAL_CS", "ENGCRS", "ENGINEERINGCRS"];
const VERTICAL: [&str; 4] = ["VERT_CS", "VERTCS", "VERTCRS", "VERTICALCRS"];
pub const UNITS: [&str; 3] = ["UNIT", "LENGTHUNIT", "ANGLEUNIT"];
/// The parser recurses, and no real definition has this many.
const MAX_NODES: usize = 500;

/// `KEY[value, ..., CHILD[...], ...]`.
#[derive(Clone, Debug, Default)]
pub struct Node {
    key: String,
    values: Vec<String>,
    children: Vec<Node>,
    text: String,
}

struct TreeBuilder;

impl<'a> Processor<'a> for TreeBuilder {
    type Err = std::io::Error;
    type Output = Node;

    fn process<I: Iterator<Item = Attribute<'a, Node>>>(
        &self,
        key: &'a str,
        _: usize,
        items: I,
    ) -> std::io::Result<Node> {
        let (mut node, mut texts) = (Node { key: key.to_uppercase(), ..Node::default() }, Vec::new());
        for item in items {
            match item {
                Attribute::Quoted(value) => {
                    texts.push(format!("\"{value}\""));
                    node.values.push(value.into());
                }
                Attribute::Number(value) | Attribute::Label(value) => {
                    texts.push(value.into());
                    node.values.push(value.into());
                }
                Attribute::Keyword(_, child) => {
                    texts.push(child.text.clone());
                    node.children.push(child);
                }
            }
        }
        Ok(Node { text: format!("{}[{}]", node.key, texts.join(",")), ..node })
    }
}

impl Node {
    /// The root holds all that the text lists, since ESRI puts a vertical system after the horizontal one.
    pub fn parse(text: &str) -> Option<Self> {
        (text.matches('[').count() <= MAX_NODES)
            .then(|| proj4wkt::parser::parse(&format!("ROOT[{}]", text.trim()), &TreeBuilder).ok())?
    }

    /// The first at any depth, this one included.
    pub fn search(&self, matches: &dyn Fn(&Self) -> bool) -> Option<&Self> {
        if matches(self) { Some(self) } else { self.children.iter().find_map(|child| child.search(matches)) }
    }

    fn find(&self, keys: &[&str]) -> Option<&Self> {
        self.search(&|node| node.is(keys))
    }

    fn child(&self, keys: &[&str]) -> Option<&Self> {
        self.children.iter().find(|child| child.is(keys))
    }

    pub fn is(&self, keys: &[&str]) -> bool {
        keys.contains(&&*self.key)
    }

    fn value(&self, index: usize) -> &str {
        self.values.get(index).map_or("", |value| value)
    }

    fn number(&self, index: usize) -> Option<f64> {
        self.value(index).parse().ok()
    }

    pub fn epsg_code(&self) -> Option<u16> {
        self.child(&["ID", "AUTHORITY"]).filter(|id| id.value(0) == "EPSG")?.value(1).parse().ok()
    }

    /// Of a unit's node, in meters or radians.
    pub fn factor(&self) -> Option<f64> {
        self.number(1).filter(|&factor| factor > 0.0)
    }

    /// Of a system's axis, or else of all its axes.
    fn unit_factor(&self, axis: Option<&Self>) -> Option<f64> {
        axis.and_then(|axis| axis.child(&UNITS)).or(self.child(&UNITS))?.factor()
    }

    pub fn ellipsoid(&self) -> Option<Ellipsoid> {
        let node = self.find(&["SPHEROID", "ELLIPSOID"])?;
        Some(Ellipsoid::flattened(node.factor()? * node.unit_factor(None).unwrap_or(1.0), node.number(2)?))
    }

    pub fn crs(&self) -> Crs {
        let horizontal = self.search(&|node| node.is(&PROJECTED) || node.is(&GEOGRAPHIC) || node.is(&LOCAL));
        let crs = match (horizontal, self.find(&VERTICAL)) {
            (Some(system), _) => system.horizontal(),
            (None, Some(_)) => Crs::default(),
            (None, None) => Crs::unknown(&self.children.first().unwrap_or(self).text),
        };
        Crs { height: self.find(&VERTICAL).or(horizontal).map(Self::height).unwrap_or_default(), ..crs }
    }

    fn horizontal(&self) -> Crs {
        let factor = self.unit_factor(self.child(&["AXIS"]));
        let is_geocentric =
            self.is(&GEOGRAPHIC) && self.child(&["CS"]).is_some_and(|cs| cs.value(0) == "Cartesian");
        if is_geocentric {
            return Crs::unknown(self.value(0));
        }
        let unit = factor.map(|factor| match self.is(&GEOGRAPHIC) {
            true => Unit::Angle { degrees: factor.to_degrees() },
            false => Unit::Length { meters: factor },
        });
        let datum = self
            .find(&["DATUM", "ENSEMBLE"])
            .map(|datum| datum.value(0).trim_end_matches(" ensemble").into());
        let (ellipsoid, wkt) = (self.ellipsoid(), Some(self.text.clone()));
        let base = if self.is(&PROJECTED) { self.projected() } else { Crs::default() };
        Crs { unit, ellipsoid, wkt, datum, epsg_code: self.epsg_code(), ..base }
    }

    fn projected(&self) -> Crs {
        // The first version of WKT cannot spell Web Mercator, so GDAL adds the true definition.
        let extension = self.child(&["EXTENSION"]).filter(|extension| extension.value(0) == "PROJ4");
        let definition = extension
            .map(|extension| extension.value(1).into())
            .or_else(|| proj4wkt::wkt_to_projstring(&self.text).ok());
        definition
            .map(|definition| Crs::of_proj(&definition))
            .filter(|crs| crs.projection.is_some())
            .unwrap_or_else(|| Crs::unknown(self.find(&["PROJECTION", "METHOD"]).unwrap_or(self).value(0)))
    }

    /// Of a vertical system, or of the third axis of any other.
    fn height(&self) -> Height {
        let points = |axis: &Self, way: &str| axis.is(&["AXIS"]) && axis.value(1).eq_ignore_ascii_case(way);
        let axis = self.children.iter().find(|axis| points(axis, "up") || points(axis, "down"));
        if axis.is_none() && !self.is(&VERTICAL) {
            return Height::default();
        }
        let is_reversed = |node: &Self| node.value(0) == "Direction" && node.number(1) == Some(-1.0);
        Height {
            units: self.unit_factor(axis).map(|meters| Unit::Length { meters }.name()).unwrap_or_default(),
            is_depth: axis.is_some_and(|axis| points(axis, "down")) || self.children.iter().any(is_reversed),
        }
    }
}

pub fn read(text: &str) -> Crs {
    Node::parse(text).map_or_else(
        || Crs { unknown_vertical: text.contains("VERT").then(|| excerpt(text)), ..Crs::unknown(text) },
        |root| root.crs(),
    )
}
