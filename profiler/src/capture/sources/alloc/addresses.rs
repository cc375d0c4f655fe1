//! A map by address that never stalls. One table of ten million blocks takes over a second to grow, and
//! the ring overflows meanwhile. So each 2 MiB of addresses has a table of its own.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

const STRETCH: u64 = 2 << 20;

pub struct ByAddress<T>(HashMap<u64, HashMap<u32, T>>);

fn split(address: u64) -> (u64, u32) {
    (address / STRETCH, (address % STRETCH) as u32)
}

impl<T> ByAddress<T> {
    pub fn new() -> Self {
        Self(HashMap::default())
    }

    pub fn insert(&mut self, address: u64, value: T) -> Option<T> {
        let (stretch, offset) = split(address);
        self.0.entry(stretch).or_default().insert(offset, value)
    }

    pub fn remove(&mut self, address: u64) -> Option<T> {
        let (stretch, offset) = split(address);
        let Entry::Occupied(mut table) = self.0.entry(stretch) else { return None };
        let value = table.get_mut().remove(&offset);
        if table.get().is_empty() {
            table.remove();
        }
        value
    }

    pub fn iter(&self) -> impl Iterator<Item = (u64, &T)> {
        self.0.iter().flat_map(|(stretch, table)| {
            table.iter().map(move |(&offset, value)| (stretch * STRETCH + u64::from(offset), value))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map() {
        let mut ours = ByAddress::new();
        let mut plain = BTreeMap::new();
        let mut random = fastrand::Rng::with_seed(1);
        for value in 0..2000 {
            let address = (random.u64(0..4) * STRETCH).wrapping_add_signed(random.i64(-3..3));
            if random.bool() {
                assert_eq!(ours.insert(address, value), plain.insert(address, value));
            } else {
                assert_eq!(ours.remove(address), plain.remove(&address));
            }
            assert_eq!(ours.iter().map(|(address, &value)| (address, value)).collect::<BTreeMap<_, _>>(), plain);
        }
    }
}
