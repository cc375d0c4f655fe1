//! Interning: each distinct value is stored once and known by a small id.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::Index;

use derive_where::derive_where;
use indexmap::IndexSet;

/// The position of a `T` in its [`TableOf`].
#[derive(Debug)]
#[derive_where(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id<T>(u32, PhantomData<fn() -> T>);

impl<T> Id<T> {
    pub const fn at(index: usize) -> Self {
        Self(index as u32, PhantomData)
    }

    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// Distinct values, in the order in which they were first seen.
#[derive(Clone, Debug)]
#[derive_where(Default)]
pub struct TableOf<T>(IndexSet<T, foldhash::fast::RandomState>);

impl<T: Hash + Eq> TableOf<T> {
    pub fn intern(&mut self, value: T) -> Id<T> {
        Id::at(self.0.insert_full(value).0)
    }

    pub fn find(&self, value: &T) -> Option<Id<T>> {
        self.0.get_index_of(value).map(Id::at)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (Id<T>, &T)> {
        self.0.iter().enumerate().map(|(i, v)| (Id::at(i), v))
    }
}

impl<T> Index<Id<T>> for TableOf<T> {
    type Output = T;

    fn index(&self, id: Id<T>) -> &T {
        &self.0[id.index()]
    }
}
