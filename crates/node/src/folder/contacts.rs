//! The file that keeps the last contacts with the shards' leaders.
//!
//! It changes twice a second, so it is overwritten in place, which usually needs no new space and no
//! sync. One that a crash has torn counts as empty, and the next run then serves nothing stale.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use linkraft_schema::codec;
use linkraft_schema::contacts::Contacts;
use linkraft_storage::files::unless_missing;
use linkraft_supervisor::Result;

use super::{Folder, replace_file};

const CONTACTS_FILE: &str = "contacts";

/// The length of the body, its checksum, and the body. What follows is left from a longer one.
fn record(contacts: &Contacts) -> Vec<u8> {
    let body = codec::encode(contacts);
    [&(body.len() as u32).to_be_bytes()[..], blake3::hash(&body).as_bytes(), &body].concat()
}

fn parse(record: &[u8]) -> Option<Contacts> {
    let (length, rest) = record.split_first_chunk()?;
    let (checksum, rest) = rest.split_first_chunk::<32>()?;
    let body = rest.get(..u32::from_be_bytes(*length) as usize)?;
    codec::decode(Some(body).filter(|body| blake3::hash(body) == *checksum)?).ok()
}

impl Folder {
    pub fn contacts(&self) -> Result<Contacts> {
        let Some(stored) = unless_missing(fs::read(self.path.join(CONTACTS_FILE)))? else {
            return Ok(Contacts::default());
        };
        Ok(parse(&stored).unwrap_or_else(|| {
            tracing::warn!("the file `{CONTACTS_FILE}` is torn, so redirects wait for a quorum");
            Contacts::default()
        }))
    }

    pub fn save_contacts(&self, contacts: &Contacts, sync: bool) -> Result<()> {
        let record = record(contacts);
        match unless_missing(File::options().write(true).open(self.path.join(CONTACTS_FILE)))? {
            None => replace_file(&self.path, CONTACTS_FILE, &record)?,
            Some(file) => {
                file.write_all_at(&record, 0)?;
                if sync {
                    file.sync_data()?;
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use linkraft_schema::contacts::Contact;

    use super::*;

    #[test]
    fn a_record_counts_only_if_it_is_whole() {
        let shards = [(3, Contact { changes: 9, ..Contact::default() })].into();
        let contacts = Contacts { directory_revision: 7, shards, shard_count: 4 };
        let whole = record(&contacts);
        assert_eq!(parse(&[&whole[..], b"left over"].concat()), Some(contacts));
        for place in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[place] ^= 1;
            assert_eq!((parse(&flipped), parse(&whole[..place])), (None, None));
        }
    }
}
