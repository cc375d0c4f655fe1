//! The data in an HTML report, which is gzipped JSON in base64.

use base64::prelude::{BASE64_STANDARD, Engine};

#[track_caller]
pub fn unpack(page: &str) -> String {
    // It is how gzip's magic number starts in base64.
    let packed = &page[page.find(">H4sI").expect("the report's data") + 1..];
    let gzipped = BASE64_STANDARD.decode(packed.split('<').next().unwrap()).unwrap();
    std::io::read_to_string(flate2::read::GzDecoder::new(&gzipped[..])).unwrap()
}
