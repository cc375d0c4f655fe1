//! Fills a directory with the past, from copies of one recording. docs/recording.md has the format: only a recording's
//! first record and its last hold a time that isn't relative.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use prost::encoding::{decode_varint, encode_varint};

const HEADER: usize = 10;
const START: u64 = 1;
const END: u64 = 2;

/// Writes copies of the largest recording in `from`, end to end, over the last `length`.
pub fn fill(from: &Path, directory: &Path, length: Duration) -> Result<()> {
    let files = fs::read_dir(from)?.flatten().filter(|file| file.file_name().as_encoded_bytes().ends_with(b".pbpf"));
    let largest =
        files.max_by_key(|file| file.metadata().map_or(0, |metadata| metadata.len())).context("no recording")?;
    let bytes = fs::read(largest.path())?;
    let mut chunks = Vec::new();
    let mut rest = &bytes[HEADER..];
    while let Some((length, after)) = rest.split_first_chunk() {
        let (chunk, after) = after.split_at(u32::from_le_bytes(*length) as usize);
        chunks.push(chunk);
        rest = after;
    }
    let [first, middle @ .., last] = &chunks[..] else { anyhow::bail!("the recording is empty") };
    let span = with_time(last, END, 0)?.1 - with_time(first, START, 0)?.1;

    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64;
    for start in (1..=(length.as_micros() as u64).div_ceil(span)).map(|copy| now - copy * span) {
        let name = Timestamp::from_microsecond(start as i64)?.strftime("serve-%Y%m%dT%H%M%S%.3fZ.pbpf").to_string();
        let mut file = File::create(directory.join(name))?;
        file.write_all(&bytes[..HEADER])?;
        let first = with_time(first, START, start)?.0;
        let last = with_time(last, END, start + span)?.0;
        for chunk in [&*first].iter().chain(middle).chain([&&*last]) {
            file.write_all(&[&(chunk.len() as u32).to_le_bytes()[..], chunk].concat())?;
        }
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_micros(start + span))?;
    }
    Ok(())
}

/// The chunk with another time in its record that has this tag, and the time that was there.
fn with_time(chunk: &[u8], tag: u64, time: u64) -> Result<(Vec<u8>, u64)> {
    let mut records = zstd::decode_all(chunk)?;
    let mut rest = &records[..];
    loop {
        let own = decode_varint(&mut rest).context("the recording has no end")?;
        let length = decode_varint(&mut rest)? as usize;
        if own == tag {
            break;
        }
        rest = &rest[length..];
    }
    let from = records.len() - rest.len();
    let before = decode_varint(&mut rest)?;
    let to = records.len() - rest.len();
    let mut encoded = Vec::new();
    encode_varint(time, &mut encoded);
    ensure!(time == 0 || encoded.len() == to - from, "the time doesn't fit its record");
    records.splice(from..to, encoded);
    Ok((zstd::encode_all(&*records, 1)?, before))
}
