//! Bounds the number of distinct statements, and remembers what is slow to work out.

use foldhash::{HashMap, HashSet};
use profiler_common::io::Peer;

use super::peer;
use crate::analysis::masking::CUT;
use crate::model::{CallKind, Frame, Loss, Losses, Text};

/// Of each kind, so that a flood of keys hides no query.
const MAX_STATEMENTS: usize = 5000;
const MAX_PEERS: usize = 1000;

#[derive(Default)]
pub struct Statements {
    known: HashMap<CallKind, HashSet<(Text, Text)>>,
    peers: HashMap<Peer, Text>,
}

impl Statements {
    /// `text` has been masked.
    pub fn frame(&mut self, kind: CallKind, text: Text, peer: Text, losses: &mut Losses) -> Frame {
        let known = self.known.entry(kind).or_default();
        let statement = (text, peer);
        if !known.contains(&statement) {
            if known.len() == MAX_STATEMENTS {
                losses.add(Loss::StatementMerged, 1);
                return Frame::statement(kind, Text::new("[other statements]"), Text::default());
            }
            known.insert(statement.clone());
        }
        losses.add(Loss::StatementCut, statement.0.ends_with(CUT).into());
        Frame::statement(kind, statement.0, statement.1)
    }

    pub fn peer(&mut self, peer: &Peer) -> Text {
        let mut peer = *peer;
        // The rest is left from earlier records.
        peer.address.get_mut(peer.address_length.into()..).unwrap_or_default().fill(0);
        if self.peers.len() == MAX_PEERS {
            self.peers.clear();
        }
        self.peers.entry(peer).or_insert_with(|| peer::describe(&peer)).clone()
    }
}
