//! Zstandard streams, with their checksums verified.

use std::io::Read;

use ruzstd::decoding::StreamingDecoder;

/// Fails with the cause, also if there are more than `limit` bytes.
pub fn decompress(packed: &[u8], limit: usize) -> Result<Vec<u8>, String> {
    let (mut stream, mut bytes) =
        (StreamingDecoder::new(packed).map_err(|error| error.to_string())?, Vec::new());
    (&mut stream).take(limit as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    let frame = stream.into_frame_decoder();
    match frame.get_checksum_from_data() {
        _ if bytes.len() > limit => Err("there are more data than the header states".into()),
        stated @ Some(_) if stated != frame.get_calculated_checksum() => Err("the checksum is wrong".into()),
        _ => Ok(bytes),
    }
}
