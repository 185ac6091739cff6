//! Every limit that a user can meet. docs/limits.md gives them in words.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const URL_BYTES: usize = 32 * KIB;
pub const CODE_CHARS: usize = 128;
pub const GENERATED_CODE_CHARS: u8 = 20;
pub const TITLE_CHARS: usize = 2048;
pub const TAGS: usize = 64;
pub const TAG_CHARS: usize = 128;
/// How many of the cluster's own links may follow a new one. Browsers give up after 20 redirects.
pub const CHAINED_LINKS: usize = 16;
pub const NAME_CHARS: usize = 128;
pub const IDEMPOTENCY_KEY_BYTES: usize = 256;
/// The largest count that a JSON number holds exactly in every language.
pub const COUNT: u64 = (1 << 53) - 1;

pub const BATCH_LINKS: usize = 10_000;
pub const BATCH_BODY_BYTES: usize = 32 * MIB;
pub const BODY_BYTES: usize = 512 * KIB;
/// All request bodies that one router holds at a time.
pub const BODIES_IN_FLIGHT_BYTES: usize = 64 * MIB;
/// How much of a refused request is read and thrown away, so that its client can read the refusal.
pub const DISCARDED_BYTES: usize = 2 * BATCH_BODY_BYTES;
pub const HEADER_BYTES: usize = 64 * KIB;
pub const CONNECTIONS: usize = 16_384;

pub const PAGE_LINKS: usize = 1000;
pub const DEFAULT_PAGE_LINKS: usize = 50;
/// Links that one page of a list or search looks at before it returns a cursor.
pub const PAGE_EXAMINED_LINKS: usize = 20_000;

pub const STATS_DAYS: usize = 400;
pub const STATS_REFERRERS: usize = 32;

pub const SHARDS: u16 = 4096;
/// No shard is split so far that it would hold less than one in this many codes.
pub const NARROWEST_SHARD: u64 = 16_384;
pub const REPLICAS: u8 = 7;
pub const NODES: usize = 256;
/// A node's zone, or its peer address.
pub const MEMBER_TEXT_BYTES: usize = 512;
pub const DOMAINS: usize = 10_000;
/// The settings of all domains together. With the keys, they must fit in one frame of a backup.
pub const DOMAINS_BYTES: usize = 9 * MIB;
pub const DOMAIN_ALIASES: usize = 32;
pub const DOMAIN_SCHEMES: usize = 32;
pub const DOMAIN_IMPORTED_HOSTS: usize = 256;
/// The paths that a domain's `base_url` can have had, besides the present one.
pub const DOMAIN_FORMER_PATHS: usize = 16;
/// The links that are searched for a code which a new base path would hide.
pub const BASE_PATH_CHECKED_LINKS: usize = 1_000_000;
/// The fewest codes that a private domain may have.
pub const PRIVATE_CODES: u128 = 100_000_000_000_000;
pub const API_KEYS: usize = 10_000;
pub const CLUSTER_SECRET_MIN_CHARS: usize = 32;
pub const ADMIN_KEY_MIN_CHARS: usize = 16;

pub const BACKUP_FRAME_BYTES: usize = 16 * MIB;

/// How long a request waits for a shard that has no leader.
pub const LEADER_WAIT: Duration = Duration::from_secs(2);
/// How long a request waits for a leader that is slow.
pub const ANSWER_WAIT: Duration = Duration::from_secs(5);
/// How long a refused request is read and thrown away.
pub const DISCARD_WAIT: Duration = Duration::from_secs(30);
/// How far the redirects of a connected router may trail an edit.
pub const FRESH_FOR: Duration = Duration::from_secs(1);
/// How long a router trusts its copy of the domains and keys without confirmation.
pub const DIRECTORY_LAPSE: Duration = Duration::from_secs(10);
/// How long the log is kept for a replica that has gone silent. After that it may need a snapshot.
pub const FOLLOWER_GRACE: Duration = Duration::from_secs(5);
/// How long a client may take over a request's body, or leave a connection without progress.
pub const CLIENT_WAIT: Duration = Duration::from_secs(60);
