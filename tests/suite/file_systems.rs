//! What each rank asks of the file system, which must not grow with the number of ranks.

use crate::failing_disk::Disk;
use crate::support::{Job, has_mpi};

const BLOCK: usize = 16;
const FRAMES: usize = 7;

/// Of one rank, on one file.
#[derive(Clone, Copy, Debug, Default)]
struct Calls {
    writes: usize,
    bytes: usize,
    syncs: usize,
}

/// Those on the checkpoint and on `fields.h5`, by rank. The lattice has `extra` cells beyond whole blocks along each axis.
fn calls(parts: [usize; 3], extra: usize) -> Vec<[Calls; 2]> {
    let job =
        Job::melt(&parts.map(|count| count * BLOCK + extra), FRAMES as u64 - 1, "").set("output.every=1");
    let job = job.set("output.fields=['psi']").args(&["--threads", "1"]);
    let (split, ranks) = (parts.map(|count| count.to_string()).join("x"), parts.iter().product());
    let mut calls = vec![[Calls::default(); 2]; ranks];
    for (rank, call, file, bytes) in Disk::under(&job.split(&split)).tally() {
        let Some(kind) = ["checkpoint", "fields.h5"].iter().position(|name| file.starts_with(name)) else {
            continue;
        };
        let of_file = &mut calls[rank][kind];
        of_file.writes += usize::from(call == "write");
        of_file.syncs += usize::from(call == "sync");
        of_file.bytes += bytes;
    }
    calls
}

fn check(splits: &[([usize; 3], usize)]) {
    let block_bytes = 8 * BLOCK.pow(3);
    for &(parts, extra) in splits.iter().filter(|_| has_mpi()) {
        let calls = calls(parts, extra);
        let busiest = calls[1..].iter().max_by_key(|it| (it[0].writes, it[0].bytes));
        println!("{parts:?} + {extra}\n  rank 0 {:?}\n  busiest other {busiest:?}", calls[0]);
        // Uneven blocks may lie across two tiles, and shares are whole planes.
        let (pieces, share) = if extra == 0 { (1, block_bytes) } else { (2, 2 * block_bytes) };
        // Once frames are aligned to mebibytes, the journal in a checkpoint has two of those.
        let journal = if calls.len() * block_bytes >= 1 << 20 { 2 << 20 } else { 0 };
        for (rank, [checkpoint, fields]) in calls.iter().enumerate() {
            // Rank 0 adds the structure. The syncs are for the checkpoint and for the end, and none is for a frame.
            let (more_writes, more_bytes) = if rank == 0 { (8, 1 << 16) } else { (0, 0) };
            let is_flat = checkpoint.writes <= pieces + more_writes
                && (1..=share + more_bytes + if rank == 0 { journal } else { 0 }).contains(&checkpoint.bytes)
                && fields.writes <= FRAMES * (pieces + more_writes)
                && (1..=FRAMES * (share + more_bytes)).contains(&fields.bytes);
            assert!(
                is_flat && checkpoint.syncs == 1 && fields.syncs == 2,
                "{parts:?}, rank {rank}: {checkpoint:?} {fields:?}"
            );
        }
    }
}

#[test]
fn a_rank_writes_its_share_in_one_piece_and_syncs_only_for_checkpoints() {
    check(&[([1, 1, 1], 0), ([2, 2, 1], 0), ([1, 3, 2], 1)]);
}

#[test]
#[ignore = "starts 64 ranks"]
fn its_share_stays_flat_up_to_64_ranks() {
    check(&[([1, 1, 2], 0), ([2, 2, 2], 0), ([1, 4, 4], 0), ([3, 3, 3], 1), ([2, 32, 1], 0), ([4, 4, 4], 0)]);
}
