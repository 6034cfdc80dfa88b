//! Input that is refused before anything is written.

use super::sphere;

#[test]
fn bad_input_is_refused_with_its_key() {
    let job = sphere(20.0, &[16, 12, 10], &[3.0; 3]);
    for (change, words) in [
        ("xray.energy=8000", &["wavelength", "remove one"][..]),
        ("xray.wavelength=0", &["xray.wavelength", "above 0"]),
        ("xray.angle=nan", &["xray.angle", "finite"]),
        ("xray.scan.energy=[8000]", &["xray.wavelength", "xray.scan.energy"]),
        ("xray.scan.angle=[]", &["xray.scan.angle", "not empty"]),
        ("xray.scan={}", &["xray.scan", "a list or a range"]),
        ("xray.scan={angle=[1], shift_x=[0, 1], combine='zip'}", &["`angle` has 1", "`shift_x` has 2"]),
        ("xray.scan.angle={start=0, stop=1}", &["count", "missing"]),
        ("xray.scan={angle={start=0, stop=1, count=1e4}, shift_x={start=0, stop=1, count=1e4}}", &["points"]),
        ("xray.spectrum.energies=[8000]", &["xray.spectrum", "xray.wavelength"]),
        ("xray={spectrum={energies=[8000], weights=[-1]}}", &["weights.0", "0 or more"]),
        ("xray={spectrum={energies=[8000], weights=[0]}}", &["only weights of 0"]),
        ("xray={spectrum.energies=[8000], far_field={}}", &["far_field", "spectrum"]),
        ("xray={energy=9e5, background={formula='H2O', density=1}}", &["800000 eV"]),
        ("xray.source.distance=15", &["xray.source.distance", "inside the grid"]),
        ("xray={energy=8000, propagator='exact', source.distance=1e6}", &["distance", "exact"]),
        ("xray.source={distance=1e6, size=3}", &["xray.source.size", "xray.camera"]),
        ("xray.camera={}", &["exactly one"]),
        ("xray={energy=8000, detector.distances=[1], camera.pixel=40}", &["no whole pixel"]),
        ("xray={energy=8000, detector.distances=[1], camera.dark=4}", &["dark", "photons"]),
        ("xray={energy=8000, detector.distances=[1], camera.blur=[1, -1]}", &["blur.1", "0 or more"]),
        ("xray.object=[{sphere.radius=9, translate=[1, 0, 0], fill='z > 0'}]", &["fill", "a number"]),
        ("xray.object=[{lens={radius=9, web=-1, size=[9, 9, 9]}}]", &["web", "0 or more"]),
        ("xray.scan.shift=[[0, 0]]", &["xray.scan.shift.0", "3 numbers"]),
        ("xray.rays=0", &["xray.rays"]),
        ("xray.samples=1e9", &["xray.samples", "at most"]),
        ("xray.downsample=2", &["output.every"]),
        ("xray.object.0.beta=-1e-9", &["xray.object.0.beta", "0 or more"]),
        ("xray.object.0.fill=1.01", &["xray.object.0.fill", "from 0 to 1"]),
        ("xray.object.0.fill=0.5+z/20", &["xray.object.0.fill is", "from 0 to 1"]),
        ("xray.object.0.delta=sqrt(x)", &["xray.object.0.delta is NaN"]),
        ("xray.object.0.formula=Au", &["xray.object.0.formula", "remove one"]),
        ("xray.object.0.box={size=[1, 1, 1]}", &["second shape"]),
        ("xray.object.0.delta={file='a.npy'}", &["only on a box"]),
        ("xray.object=[{delta=1e-5}]", &["one shape"]),
        ("xray.object=[3]", &["xray.object.0", "a table"]),
        ("xray.object=[{box.size=[1, 0, 1]}]", &["above 0"]),
        ("xray.object=[{zone_plate={radius=9, length=1}}]", &["zones", "missing"]),
        ("xray.background={formula='Xx2O', density=1}", &["xray.background.formula", "Xx"]),
        ("xray.background={formula='H2O'}", &["density", "missing"]),
        ("xray.background={formula='H2O', density=0}", &["density", "above 0"]),
        ("xray.background={formula='CuSO4.5H2O', density=2}", &["decimal point", "CuSO4(H2O)5"]),
        ("xray.background={formula='Si02', density=2}", &["letter O"]),
        ("xray={energy=8000, rays=3, object=[{sphere.radius=25, fill='1 + (x > 23)'}]}", &["fill is 2"]),
        ("xray.background.delta=x", &["xray.background.delta", "number"]),
        ("xray={energy=2e6, background={formula='H2O', density=1}}", &["tabled from", "2000000 eV"]),
        ("xray.source.waist=5", &["xray.source.waist", "gaussian"]),
        ("xray.source.amplitude=x", &["custom"]),
        ("xray.source.amplitude=0", &["no power"]),
        ("xray.source={kind='custom', amplitude='0*x'}", &["no power"]),
        ("xray.source={kind='custom', phase='log(x)'}", &["not finite"]),
        ("xray.source={kind='gaussian', waist=1, center=[1e6, 0]}", &["no power"]),
        ("xray.source.tilt=[0, 1.5]", &["too steep", "along y"]),
        ("xray.source.tilt=[0]", &["2 numbers"]),
        ("xray.absorber.width=18", &["half the window"]),
        ("xray.absorber={width=5, strength=-1}", &["strength"]),
        ("xray.far_field.points=[16, 11]", &["points", "12 along y"]),
        ("xray.far_field.max_q=0", &["max_q"]),
        ("xray.detector.distances=[-1]", &["distances.0"]),
        ("xray.detector.distances=[]", &["distances"]),
        ("run.steps=3", &["run", "slices"]),
        ("output.interval=1", &["output.interval"]),
        ("output.fields=['far_field']", &["[xray.far_field]"]),
    ] {
        job.set(change).try_run().assert_refused(words);
        job.set(change).command(&["check", "case.toml"]).assert_refused(words);
    }
    job.args(&["--unset", "xray.wavelength"]).try_run().assert_refused(&["xray.energy", "missing"]);
    job.set("xray.far_field.points=4e6").try_run().assert_refused(&["the case needs"]);
}

#[test]
fn check_is_instant_on_a_huge_grid_and_says_how_to_share_a_scan() {
    let job = sphere(20.0, &[1_000_003, 1_000_003, 200], &[3.0; 3]).set("xray.scan.angle=[0, 1]");
    let report = job.command(&["check", "case.toml", "--json", "--ranks", "2000"]).succeeded().json();
    assert_eq!((&report["split"], &report["steps"]), (&[1, 1000, 2].into(), &400.into()));
    job.command(&["check", "case.toml", "--memory", "80GB"]).assert_refused(&["--split 1x"]);
}
