use super::{Random, Sample, Units, assert_refused, assert_survives_damage};
use halite_base::text::joined;

const GRID: &str =
    "ncols 3\nnrows 2\nxllcorner 10\nyllcorner 59\ncellsize 1\nNODATA_value -1\n1 2 3\n4 -1 6.5\n";

/// In some encoding, with some line ends.
fn saved(lines: &[String], random: &mut Random) -> Sample {
    let end = random.pick(&["\n", "\r\n", "\r"]);
    let text = lines.join(end) + &end.repeat(random.below(3));
    let marked = format!("\u{FEFF}{text}");
    Sample::new(match random.below(4) {
        0 => text.into_bytes(),
        1 => marked.into_bytes(),
        2 => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    })
}

fn some_values(count: usize, random: &mut Random) -> Vec<f64> {
    (0..count).map(|_| random.below(80_000) as f64 / 4.0 - 9000.0).collect()
}

fn some_table(values: &[f64], columns: usize, random: &mut Random) -> Sample {
    let separator = random.pick(&[",", ", ", ";", "; ", "\t", " ", "   "]);
    let quote = random.pick(&["", "", "\""]);
    let mark = if separator.contains(',') && quote.is_empty() { "." } else { random.pick(&[".", ","]) };
    let (end, exponents) = (random.pick(&["", separator]), random.below(2) == 0);
    let cell = |value: &f64| {
        let number = if exponents { format!("{value:.9E}") } else { format!("{value:.2}") };
        format!("{quote}{}{quote}", number.replace('.', mark))
    };
    let mut lines: Vec<_> =
        values.chunks(columns).map(|row| joined(row.iter().map(cell), separator) + end).collect();
    for title in [&*["time (yr)", "Höhe"].join(separator), "", "Survey of the bay, spring 2024", "sep=;"] {
        lines.splice(..0, (random.below(2) == 0).then(|| title.into()));
    }
    lines.insert(random.below(lines.len()), random.pick(&["", "# 1, 2", "% note"]).into());
    saved(&lines, random)
}

#[test]
fn tables_and_curves_read_the_same_however_they_are_saved() {
    let mut random = Random(1);
    for _ in 0..400 {
        let shape = [2 + random.below(4), 2 + random.below(4)];
        let values = some_values(shape[0] * shape[1], &mut random);
        some_table(&values, shape[0], &mut random).assert_holds(shape, &values);

        let times: Vec<f64> = (0..values.len()).map(|index| index as f64 * 750.5 - 2000.0).collect();
        let mut rows: Vec<_> = times.iter().zip(&values).map(|(&time, &value)| [time, value]).collect();
        if random.below(2) == 0 {
            rows.reverse();
        }
        let curve = some_table(rows.as_flattened(), 2, &mut random).curve().unwrap();
        assert_eq!((curve.times, curve.values), (times, values));
    }
}

#[test]
fn esri_grids_read_the_same_however_they_are_saved() {
    let mut random = Random(2);
    for _ in 0..400 {
        let shape @ [columns, rows] = [2 + random.below(4), 2 + random.below(4)];
        let mut values = some_values(columns * rows, &mut random);
        values[random.below(columns * rows)] = f64::NAN;
        let no_data = random.pick(&["-9999", "nan", "-3.4028235e+38"]);
        let mut lines =
            vec![format!("ncols {columns}"), format!("nrows {rows}"), format!("NODATA_value {no_data}")];
        lines.push(random.pick(&["xllcorner 500", "xllcenter 501.25"]).into());
        lines.push(random.pick(&["yllcorner -3", "yllcentre -1.75"]).into());
        lines.extend(
            random.pick(&[&["cellsize 2.5"][..], &["dx 2.5", "dy 2.5"]]).iter().map(|&line| line.into()),
        );
        for index in 0..lines.len() {
            lines[index] = random.pick(&[str::to_uppercase, str::to_lowercase])(&lines[index]);
            lines.swap(index, random.below(index + 1));
        }
        let cell = |value: &f64| if value.is_nan() { no_data.into() } else { value.to_string() };
        let cells: Vec<String> = values.chunks(columns).rev().flatten().map(cell).collect();
        lines.extend(cells.chunks(random.pick(&[columns, 1, 7])).map(|line| line.join(" ")));
        let (mark, space) = (random.pick(&[".", ","]), random.pick(&[" ", "\t", "   ", ";"]));
        let lines: Vec<_> = lines.iter().map(|line| line.replace('.', mark).replace(' ', space)).collect();
        let sample = saved(&lines, &mut random);
        sample.assert_holds(shape, &values);
        assert_eq!(sample.spacing(None), Ok(Some([2.5; 2])));
        assert_eq!(
            sample.terrain().unwrap().coordinates.unwrap().map(|axis| axis.centers[0]),
            [501.25, -1.75]
        );
    }
}

#[test]
fn units_are_asked_for_only_where_they_are_in_doubt() {
    let small = Sample::new(GRID);
    assert_refused(small.spacing(None), "set `[grid] units`");
    assert_eq!(small.spacing(Some(Units::Meters)), Ok(Some([1.0; 2])));
    let [dx, dy] = small.spacing(Some(Units::Degrees)).unwrap().unwrap();
    assert!((dy - 111_194.926_644_6).abs() < 1e-6 && (dx - dy / 2.0).abs() < 1e-6);
    assert_refused(Sample::new(GRID.replace("59", "590")).spacing(Some(Units::Degrees)), "not degrees");
    assert_eq!(Sample::new("1 2\n3 4").spacing(None), Ok(None));
}

#[test]
fn faulty_esri_grids_are_refused() {
    for (old, new, words) in [
        ("ncols 3", "ncols 3000000000000", "ends before"),
        (" 6.5", "", "ends before"),
        ("6.5", "6.5 7", "line 8: there are more values"),
        ("6.5", "1,006.5", "line 8: `1,006.5` is not a number"),
        ("ncols 3\nnrows 2", "ncols 2\nnrows 3", "swap"),
        ("6.5", "1,200", "`1,200` may have decimals or thousands"),
        ("cellsize 1", "cellsize 1,000", "one decimal mark"),
        ("nrows 2", "nrows 2.5", "`nrows`, a whole number"),
        ("cellsize 1", "cellsize 0", "above zero"),
        ("cellsize 1", "celsize 1", "did you mean `cellsize`"),
        ("cellsize 1", "cellsize 1\ndx 2", "exactly one"),
        ("cellsize 1", "cellsize 1\nnrows 2", "twice"),
    ] {
        assert_refused(Sample::new(GRID.replace(old, new)).values(), words);
    }
}

#[test]
fn a_comma_before_a_cell_size_is_a_separator_or_a_decimal_mark() {
    for (entry, size) in
        [("cellsize ,5", 0.5), ("cellsize;,5", 0.5), ("cellsize,5", 5.0), ("cellsize , 5", 5.0)]
    {
        let sample = Sample::new(GRID.replace("cellsize 1", entry).replace("6.5", "6,5"));
        assert_eq!(sample.spacing(Some(Units::Meters)), Ok(Some([size; 2])), "{entry}");
    }
}

#[test]
fn esri_no_data_is_known_however_its_f32_was_printed() {
    for (mark, cell) in [
        ("-9999.9", "-9999.900390625"),
        ("-3.40282e+38", "-3.4028234664e+38"),
        ("-3.4028234664e+38", "-3.40282e+38"),
    ] {
        let grid = GRID.replace("value -1", &format!("value {mark}")).replace("4 -1", &format!("4 {cell}"));
        Sample::new(grid).assert_holds([3, 2], &[4.0, f64::NAN, 6.5, 1.0, 2.0, 3.0]);
    }
}

#[test]
fn headings_in_windows_1252_leave_the_numbers_alone() {
    let curve = Sample::new(b"Zeit;\"H\xF6he; \xB0C\"\r\n0;1,5\r\n2;3\r\n").curve().unwrap();
    assert_eq!((curve.times, curve.values), (vec![0.0, 2.0], vec![1.5, 3.0]));
}

#[test]
fn a_stray_quote_in_a_title_ends_with_its_line() {
    Sample::new("A,\"title\n5,2\n3,4\n").assert_holds([2, 2], &[5.0, 2.0, 3.0, 4.0]);
}

#[test]
fn empty_cells_have_no_data() {
    Sample::new("1,,3\n#N/A,5,NaN\n,,\n")
        .assert_holds([3, 2], &[1.0, f64::NAN, 3.0, f64::NAN, 5.0, f64::NAN]);
}

#[test]
fn values_that_count_are_told_from_labels_by_a_decimal_point() {
    Sample::new("0.0,1\n1,2\n").assert_holds([2, 2], &[0.0, 1.0, 1.0, 2.0]);
}

#[test]
fn doubtful_tables_and_curves_are_refused() {
    for (text, words) in [
        ("1,2\n3\n", "line 2 has 1 value"),
        ("1,2\n,\n3,4\n", "line 2 has only empty cells"),
        (",0,1\n0,5,6\n1,7,8\n", "labels"),
        ("x y z\n0 0 5\n1 0 6\n0 1 7\n1 1 8\n", "list points"),
        (",0,1\n0,5,\n1,7,8\n", "first row and column seem to be labels"),
        ("0,1,2\n50,51,52\n53,54,55\n", "first row counts"),
        ("0,50,51\n1,52,53\n", "first column counts"),
        ("\"\",\"V1\",\"V2\"\n\"1\",50,51\n\"2\",52,53\n", "first column has no heading"),
        ("x,y,z\n3,1,5\n7,4,6\n", "list points"),
        ("0,0,1\n10,0,2\n0,10,3\n10,10,4\n20,10,5\n", "list points"),
        ("words\n", "no row of numbers"),
    ] {
        assert_refused(Sample::new(text).values(), words);
    }
    for (text, words) in [
        ("0\t1\n1,000\t2\n", "`1,000` may have decimals or thousands"),
        ("0;1\n1.000;2\n", "`1.000` may have decimals or thousands"),
        ("0;1,5\n1.000;2\n", "one decimal mark"),
        ("0,1\n1 000,2\n", "line 2 separates"),
        ("0,1O\n1,2\n2,3\n", "line 1: `1O` is not a number"),
        ("0,1\n#DIV/0!,2\n2,3\n", "line 2: `#DIV/0!`"),
        ("0,5,1,5\n1,5,2,5\n", "4 columns"),
        ("0,1\n1,inf\n2,3\n", "line 2 has an infinite number"),
        ("0,1\n2,2\n1,3\n", "line 3: time 1 follows 2"),
        ("level,Time (yr)\n0,1\n2,3\n", "`Time (yr)` is the second column"),
        ("0 1 roughly\n1 2\n2 3\n", "line 1: `roughly`"),
        ("t,h\n0,1\n", "two rows"),
        ("0,1\n1,2,3\n", "keep two columns"),
        ("0,1,2\n1,2,3\n", "keep two columns"),
        ("0,1\n\0\0\n2,3\n", "line 2 is not text"),
        ("", "is empty"),
    ] {
        assert_refused(Sample::new(text).curve(), words);
    }
}

#[test]
fn damaged_text_never_panics() {
    assert_survives_damage(GRID.as_bytes());
    assert_survives_damage(
        "\u{FEFF}Höhe;\"t\"\r\n0;\"1,5\";\r\n# note\r\n1;\u{2212}2;\r\n2;;\r\n".as_bytes(),
    );
    assert_survives_damage(
        &"\u{FEFF}0 0 1\n1 0 2\n0 1 3".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
}
