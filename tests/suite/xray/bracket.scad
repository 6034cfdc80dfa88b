// The source of bracket.stl, which OpenSCAD 2021.01 wrote: openscad -o bracket.stl bracket.scad
// A plate with a square hole that stands on its corner, and a post. Lengths are in mm.
difference() {
    cube([8, 6, 2], center = true);
    translate([-1, 0, 0]) cylinder(r = 2, h = 3, center = true, $fn = 4);
}
translate([2, -1, 0]) cube([1, 2, 3]);
