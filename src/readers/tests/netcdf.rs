use super::{Sample, Units, assert_refused, assert_survives_damage};
use halite_grid::Region;

/// Texts, or shorts where they parse as such.
type Attributes<'a> = &'a [(&'a str, &'a str)];
/// A name, the numbers of its dimensions, attributes and values.
type Shorts<'a> = (&'a str, &'a [usize], Attributes<'a>, &'a [i16]);

struct Writer {
    version: u8,
    bytes: Vec<u8>,
}

impl Writer {
    fn word(&mut self, value: usize, is_long: bool) {
        self.bytes.extend(&value.to_be_bytes()[if is_long { 0 } else { 4 }..]);
    }

    fn count(&mut self, value: usize) {
        self.word(value, self.version == 5);
    }

    fn padded(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
    }

    fn text(&mut self, text: &str) {
        self.count(text.len());
        self.padded(text.as_bytes());
    }

    fn tagged(&mut self, tag: usize, count: usize) {
        self.word(if count == 0 { 0 } else { tag }, false);
        self.count(count);
    }

    fn attributes(&mut self, attributes: Attributes) {
        self.tagged(12, attributes.len());
        for (name, value) in attributes {
            self.text(name);
            let short = value.parse().map(i16::to_be_bytes);
            self.tagged(if short.is_ok() { 3 } else { 2 }, if short.is_ok() { 1 } else { value.len() });
            self.padded(short.as_ref().map_or(value.as_bytes(), |short| short));
        }
    }
}

fn classic(version: u8, dimensions: &[(&str, usize)], variables: &[Shorts]) -> Vec<u8> {
    let header = |mut offset: usize| {
        let mut file = Writer { version, bytes: vec![b'C', b'D', b'F', version] };
        file.count(0);
        file.tagged(10, dimensions.len());
        for &(name, length) in dimensions {
            file.text(name);
            file.count(length);
        }
        file.attributes(&[]);
        file.tagged(11, variables.len());
        for &(name, axes, attributes, values) in variables {
            file.text(name);
            [axes.len()].iter().chain(axes).for_each(|&number| file.count(number));
            file.attributes(attributes);
            let bytes = size_of_val(values).next_multiple_of(4);
            file.tagged(3, bytes);
            file.word(offset, version > 1);
            offset += bytes;
        }
        file
    };
    let mut file = header(header(0).bytes.len());
    for (.., values) in variables {
        file.padded(&values.iter().flat_map(|value| value.to_be_bytes()).collect::<Vec<_>>());
    }
    file.bytes
}

/// Stored with x slowest and y descending, beside variables that are not data.
fn map(version: u8, [x, y]: [&str; 2], marks: [Attributes; 2]) -> Vec<u8> {
    let packing =
        [("_FillValue", "6"), ("scale_factor", "2"), ("add_offset", "10.f"), ("grid_mapping", "crs")];
    classic(
        version,
        &[(x, 3), (y, 2), ("ends", 2)],
        &[
            (x, &[0], &[marks[0], &[("bounds", "edges")]].concat(), &[10, 12, 14]),
            (y, &[1], marks[1], &[61, 59]),
            ("edges", &[0, 2], &[], &[9, 11, 11, 13, 13, 15]),
            ("crs", &[], &[("false_easting", "500")], &[0]),
            ("height", &[0, 1], &packing, &[4, 1, 5, 2, 6, 3]),
        ],
    )
}

#[test]
fn axes_are_known_by_name_or_by_mark_in_every_version() {
    let axes: [([&str; 2], [Attributes; 2]); 5] = [
        (["Longitude", "lat"], [&[], &[]]),
        (["easting", "northing"], [&[], &[]]),
        (["i", "j"], [&[("axis", "X")], &[("axis", "Y")]]),
        (["i", "j"], [&[("standard_name", "projection_x_coordinate")], &[("standard_name", "latitude")]]),
        (["i", "j"], [&[("units", "degrees_east")], &[("units", "degree_N")]]),
    ];
    for (version, (names, marks)) in [1, 2, 5].into_iter().cycle().zip(axes) {
        let sample = Sample::new(map(version, names, marks));
        sample.assert_holds([3, 2], &[12.0, 14.0, 16.0, 18.0, 20.0, f64::NAN]);
        let terrain = sample.terrain().unwrap();
        assert_eq!(terrain.coordinates.unwrap()[1].centers, [59.0, 61.0]);
        assert_eq!(
            format!("{:?}", terrain.map.as_ref().unwrap().grid_mapping),
            r#"[("false_easting", Numbers([500.0]))]"#
        );
    }
    assert_refused(Sample::new(map(1, ["i", "j"], [&[], &[]])).terrain(), "not marked as x or y");
}

#[test]
fn stated_units_are_converted_and_not_contradicted() {
    let sample = |x, y| Sample::new(map(1, ["x", "y"], [&[("units", x)], &[("units", y)]]));
    assert_eq!(sample("km", "Feet").spacing(Some(Units::Meters)), Ok(Some([2000.0, 0.6096])));
    assert_refused(sample("metres", "m").spacing(Some(Units::Degrees)), "contradicts");
    assert_refused(sample("degrees", "degrees").spacing(Some(Units::Meters)), "contradicts");
    assert_refused(sample("degrees", "m").spacing(None), "give both");
    assert_refused(sample("leagues", "m").spacing(None), "`leagues`");
}

#[test]
fn default_fills_and_unsigned_values_are_honored_in_the_last_frame() {
    let values = [0, 0, 0, 0, 1, -32767, -2, 3];
    let sample = |marks| {
        Sample::new(classic(1, &[("time", 2), ("y", 2), ("x", 2)], &[("z", &[0, 1, 2], marks, &values)]))
    };
    sample(&[]).assert_holds([2, 2], &[1.0, f64::NAN, -2.0, 3.0]);
    sample(&[("_Unsigned", "true"), ("_FillValue", "-2")])
        .assert_holds([2, 2], &[1.0, 32769.0, f64::NAN, 3.0]);
}

#[test]
fn plain_hdf5_has_no_default_integer_fill() {
    let sample = Sample::new([]);
    let values = ndarray::arr2(&[[0, 1], [2, u16::MAX]]);
    hdf5::File::create(&sample.0).unwrap().new_dataset_builder().with_data(&values).create("z").unwrap();
    sample.assert_holds([2, 2], &[0.0, 1.0, 2.0, 65535.0]);
}

#[test]
fn doubtful_and_short_files_are_refused() {
    let plane = |name| -> Shorts { (name, &[0, 1], &[], &[0; 6]) };
    let terrain = |columns, variables: &[Shorts]| {
        Sample::new(classic(2, &[("y", 2), ("x", columns)], variables)).terrain()
    };
    assert_refused(terrain(3, &[plane("sand"), plane("mud")]), "choose one with `name`");
    assert_refused(terrain(1 << 30, &[plane("z")]), "ends before");
    assert_refused(
        terrain(3, &[plane("z"), ("x", &[1], &[], &[0, 10, 21]), ("y", &[0], &[], &[0, 1])]),
        "uneven",
    );
}

#[test]
fn the_coordinates_of_any_field_are_checked() {
    let field = |centers: &[i16]| {
        let bytes =
            classic(1, &[("j", 3), ("i", 2)], &[("j", &[0], &[], centers), ("z", &[0, 1], &[], &[0; 6])]);
        Sample::new(bytes).part([2, 3], &Region::of_size([2, 3, 1]))
    };
    assert!(field(&[0, 10, 20]).is_ok());
    assert_refused(field(&[20, 10, 0]), "descend");
    assert_refused(field(&[0, 1, 20]), "uneven");
}

#[test]
fn elevations_are_scaled_to_meters_upward() {
    let scale = |marks: Attributes| {
        let bytes = classic(1, &[("y", 2), ("x", 2)], &[("z", &[0, 1], marks, &[0; 4])]);
        Sample::new(bytes).terrain().map(|terrain| terrain.values_per_meter)
    };
    assert_eq!(scale(&[("units", "feet")]), Ok(1.0 / 0.3048));
    assert_eq!(scale(&[("units", "meters above sea level")]), Ok(1.0));
    assert_eq!(scale(&[("units", "m"), ("positive", "down")]), Ok(-1.0));
    assert_refused(scale(&[("units", "fathoms")]), "`fathoms`");
}

#[test]
fn many_variables_are_searched() {
    let names: Vec<String> = (0..40_000).map(|index| format!("v{index}")).collect();
    let scalars = names.iter().map(|name| -> Shorts { (name, &[], &[], &[0]) });
    let variables: Vec<Shorts> = scalars.chain([("z", &[0, 1][..], &[][..], &[0; 6][..])]).collect();
    assert_eq!(Sample::new(classic(1, &[("y", 2), ("x", 3)], &variables)).terrain().unwrap().shape, [3, 2]);
}

#[test]
fn damaged_netcdf_never_panics() {
    for version in [1, 5] {
        assert_survives_damage(&map(version, ["x", "y"], [&[("units", "m")], &[]]));
    }
}
