//! Variables in classic NetCDF files: CDF-1, CDF-2 and CDF-5.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use ndarray::ArrayD;
use netcdf_reader::classic::ClassicFile;
use netcdf_reader::{NcAttrValue, NcFormat, NcSliceInfo, NcSliceInfoElem, NcType, NcVariable};

use super::attribute::{Attribute, Attributes};
use super::cf::{Element, Stored};
use super::choice::Catalog;
use super::packing::ends_early;
use halite_base::{Context, Result};

#[derive(Clone)]
pub struct Classic {
    file: Rc<ClassicFile>,
    /// Values are read by name, so a second variable of one name is out of reach.
    first_by_name: Rc<HashMap<String, usize>>,
}

pub struct ClassicVariable {
    home: Classic,
    index: usize,
}

impl Classic {
    pub fn open(path: &Path, version: NcFormat, file_bytes: u64) -> Result<Self> {
        let file = ClassicFile::open(path, version)
            .or_refuse("this is not a whole NetCDF file; copy or save it again")?;
        // The library checks the extent of records alone.
        let end = |variable: &NcVariable| {
            let bytes = variable.num_elements().ok()?.checked_mul(variable.dtype.size().ok()? as u64)?;
            if bytes == 0 { Some(0) } else { bytes.checked_add(variable.data_offset) }
        };
        if !file
            .root_group()
            .variables
            .iter()
            .all(|variable| end(variable).is_some_and(|end| end <= file_bytes))
        {
            return Err(ends_early());
        }
        let variables = file.root_group().variables.iter().enumerate().rev();
        let first_by_name =
            Rc::new(variables.map(|(index, variable)| (variable.name.clone(), index)).collect());
        Ok(Self { file: Rc::new(file), first_by_name })
    }

    fn variables(&self) -> &[NcVariable] {
        &self.file.root_group().variables
    }
}

impl Catalog for Classic {
    type Entry = ClassicVariable;

    fn named(&self, name: &str) -> Option<ClassicVariable> {
        let index = *self.first_by_name.get(name)?;
        Some(ClassicVariable { home: self.clone(), index })
    }

    fn all(&self) -> Vec<ClassicVariable> {
        let first = |(index, variable): (usize, &NcVariable)| {
            self.named(&variable.name).filter(|first| first.index == index)
        };
        self.variables().iter().enumerate().filter_map(first).collect()
    }
}

impl ClassicVariable {
    fn header(&self) -> &NcVariable {
        &self.home.variables()[self.index]
    }
}

impl Attributes for ClassicVariable {
    fn attribute_names(&self) -> Vec<String> {
        self.header().attributes.iter().map(|attribute| attribute.name.clone()).collect()
    }

    fn attribute(&self, name: &str) -> Option<Attribute> {
        let value = &self.header().attribute(name)?.value;
        let text = value.as_string().map(|text| Attribute::Text(text.trim_end_matches('\0').into()));
        text.or_else(|| value.as_f64_vec().map(Attribute::Numbers))
    }

    fn is_float_attribute(&self, name: &str) -> bool {
        self.header().attribute(name).is_some_and(|attribute| {
            matches!(attribute.value, NcAttrValue::Floats(_) | NcAttrValue::Doubles(_))
        })
    }
}

impl Stored for ClassicVariable {
    fn name(&self) -> String {
        self.header().name.clone()
    }

    fn shape(&self) -> Vec<usize> {
        self.header().dimensions.iter().map(|dimension| dimension.size as usize).collect()
    }

    fn element(&self) -> Option<Element> {
        let bits = 8 * self.header().dtype.size().ok()? as i32;
        Some(match self.header().dtype {
            NcType::Byte | NcType::Short | NcType::Int | NcType::Int64 => Element::Signed { bits },
            NcType::UByte | NcType::UShort | NcType::UInt | NcType::UInt64 => Element::Unsigned { bits },
            NcType::Float => Element::Single,
            NcType::Double => Element::OtherReal,
            _ => return None,
        })
    }

    fn axis(&self, index: usize) -> Option<(String, Option<Self>)> {
        let name = &self.header().dimensions.get(index)?.name;
        Some((name.clone(), self.sibling(name).filter(Self::is_coordinate)))
    }

    fn is_coordinate(&self) -> bool {
        self.header().is_coordinate_variable()
    }

    fn sibling(&self, name: &str) -> Option<Self> {
        self.home.named(name)
    }

    fn read(&self, ranges: &[Range<usize>]) -> Result<ArrayD<f64>> {
        let slice = |range: &Range<usize>| NcSliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        };
        let (name, part) =
            (&self.header().name, NcSliceInfo { selections: ranges.iter().map(slice).collect() });
        self.home.file.read_variable_slice_as_f64(name, &part).or_refuse(format_args!("cannot read `{name}`"))
    }
}
