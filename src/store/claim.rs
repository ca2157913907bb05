//! What keeps two writers apart.
//!
//! On a disk, a lock turns the second one away at its start. A bucket has no lock that ends with its holder, so there
//! both do their work, and the one whose record comes second fails.

use std::path::Path;

use bytes::Bytes;
use shardmill_base::error::{Error, ErrorKind, Result};
use shardmill_base::lock::Lock;
use shardmill_base::remote::{self, Object};

use super::chain::{latest_checksum, latest_sequence};
use super::{STATE, Store, record};

/// A writer that fails at its first commit deletes the object that another may be trying its store on.
const TRIES: usize = 3;

pub(super) enum Claim {
    Locked(Lock),
    /// With the object in the place of the lock's file, if this writer has made it.
    Unlocked(Option<Object>),
}

impl Claim {
    pub fn take(root: &Path) -> Result<Self> {
        let Some(lock) = Object::at(&root.join(STATE).join("lock"))? else {
            return Lock::take(root, STATE).map(Self::Locked);
        };
        // A store that heeds the condition refuses to create an object a second time.
        for earlier_tries in 0..TRIES {
            if !lock.create(Bytes::new())? {
                return Ok(Self::Unlocked((earlier_tries > 0).then_some(lock)));
            }
        }
        _ = remote::delete_all(std::slice::from_ref(&lock));
        Err(lock.no_conditional_create())
    }
}

pub(super) fn another_writer(record: &Path) -> Error {
    Error::new(ErrorKind::Busy, "another writer has made this commit first, so this one has given way")
        .with_remedy("run one writer at a time")
        .in_file(record.display())
}

impl Store {
    pub fn is_in_bucket(&self) -> bool {
        matches!(self.claim, Claim::Unlocked(_))
    }

    /// An error if another writer has gone on, or the state has been deleted so that one may have.
    pub fn check_held(&self) -> Result<()> {
        let is_held = match &self.claim {
            Claim::Locked(lock) => {
                let recorded = |sequence: u64| self.root.join(record::path(sequence)).exists();
                lock.is_held()
                    && (self.head.sequence == 0 || recorded(self.head.sequence) || recorded(self.next_sequence()))
            }
            Claim::Unlocked(_) => match latest_checksum(&self.root)? {
                None => self.head.sequence == 0,
                Some((_, checksum)) if checksum == self.head.chain.checksum || self.undecided.contains(&checksum) => {
                    true
                }
                Some((sequence, _)) if sequence > self.head.sequence => {
                    return Err(another_writer(&self.root.join(record::path(self.next_sequence()))));
                }
                Some(_) => false,
            },
        };
        if is_held {
            return Ok(());
        }
        Err(Error::output("it was deleted or replaced while shardmill was writing to it")
            .with_remedy("start again")
            .in_file(self.root.join(STATE).display()))
    }
}

impl Drop for Store {
    /// A first run that committed nothing leaves nothing.
    fn drop(&mut self) {
        if let Claim::Unlocked(Some(lock)) = &self.claim
            && self.head.sequence == 0
            && matches!(latest_sequence(&self.root), Ok(None))
        {
            _ = remote::delete_all(std::slice::from_ref(lock));
        }
    }
}
