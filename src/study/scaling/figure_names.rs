//! The names of a report's SVG files, which a study claims before it draws them.

pub const ALL: [&str; 9] = [
    SPEEDUP,
    EFFICIENCY,
    RATE,
    HALO_WAITS,
    COMPARISON,
    PROJECTED[0],
    PROJECTED[1],
    PRODUCTION[0],
    PRODUCTION[1],
];
pub const SPEEDUP: &str = "speedup";
pub const EFFICIENCY: &str = "efficiency";
pub const RATE: &str = "rate";
pub const HALO_WAITS: &str = "halo-waits";
pub const COMPARISON: &str = "comparison";
pub const PROJECTED: [&str; 2] = ["projected-efficiency", "projected-time"];
pub const PRODUCTION: [&str; 2] = ["production-time", "production-cost"];
