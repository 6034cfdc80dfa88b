//! Tests through the real program. `scripts/test` prepares what they need; a test that lacks
//! something says that it is skipped, or fails under `HALITE_TEST_STRICT`.

mod background;
mod case_files;
mod commands;
mod compatibility;
mod copolymer;
mod curves;
mod equations;
mod failing_disk;
mod failures;
mod formulas;
mod gas;
mod gpu;
mod guide;
mod heat;
mod input_fields;
mod kills;
mod long_lists;
mod manual;
mod maps;
mod mending;
mod output_files;
mod own_files;
mod passes;
mod ranks;
mod readers;
mod restarts;
mod routes;
mod sediment;
mod slurm;
mod stalls;
mod studies;
mod support;
mod tracking;
mod vectors;
mod xray;
