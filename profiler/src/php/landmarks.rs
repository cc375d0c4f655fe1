//! What a heap snapshot needs of PHP's binary. Addresses are those in the file.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use super::allocator::{Message, find_message};
use super::image::Image;

const LIMIT: &str = "Allowed memory size of %zu bytes exhausted (tried to allocate %zu bytes)";
/// Debian's PHP lets a script pass `memory_limit` until its next instruction, and exits at a second limit.
const HARD_LIMIT: &str = "Hard memory limit of %zu bytes exhausted (tried to allocate %zu bytes)";
/// How the names of the functions in zend_alloc.c start.
const ALLOCATOR: [&str; 6] = ["_emalloc", "_efree", "_erealloc", "_zend_mm_", "zend_mm_gc", "__zend_realloc"];

#[derive(Debug)]
pub struct Landmarks {
    image: Image,
    /// The allocator's functions, with the unnamed ones beside them.
    allocator: Vec<Range<u64>>,
    limits: OnceLock<[Option<Message>; 2]>,
}

impl Landmarks {
    pub fn of(file: File) -> io::Result<Self> {
        let image = Image::new(file, |_| true)?;
        let mut functions: Vec<_> = image.exports().filter(|(_, export)| export.is_function).collect();
        functions.sort_by_key(|(_, export)| export.addresses.start);
        let of_allocator =
            functions.windows(3).filter(|three| ALLOCATOR.iter().any(|name| three[1].0.starts_with(name)));
        let allocator = of_allocator.map(|three| three[0].1.addresses.end..three[2].1.addresses.start).collect();
        Ok(Self { image, allocator, limits: OnceLock::new() })
    }

    pub fn variable(&self, name: &str) -> Option<u64> {
        self.image.symbol(name)
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, Range<u64>)> {
        let variables = self.image.exports().filter(|(_, export)| !export.is_function);
        variables.map(|(name, export)| (name, export.addresses.clone()))
    }

    pub fn is_in_allocator(&self, address: u64) -> bool {
        self.allocator.iter().any(|code| code.contains(&address))
    }

    /// Where a script's top-level code is about to run.
    pub fn script_start(&self) -> Option<u64> {
        self.image.symbol("zend_execute")
    }

    /// Where a script has ended, and nothing has been destroyed yet. It isn't `php_request_shutdown`, just
    /// before, because that has a uprobe while allocations are traced.
    pub fn teardown(&self) -> Option<u64> {
        self.image.symbol("php_call_shutdown_functions")
    }

    /// Where `memory_limit` is reported, and the hard limit if the build has one.
    pub fn limits(&self) -> [Option<Message>; 2] {
        *self.limits.get_or_init(|| {
            let segments: Vec<_> = self.image.segments().collect();
            [LIMIT, HARD_LIMIT].map(|format| find_message(&self.image, &segments, format))
        })
    }
}
