//! Generating a code by a domain's strategy: a hash, a random draw, a counter or a Snowflake id.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use linkraft_cluster::{Cluster, unexpected};
use linkraft_core::code::{self, Code};
use linkraft_core::destination::Destination;
use linkraft_core::domain::{Domain, DomainId};
use linkraft_core::preset::Strategy;
use linkraft_core::problem::{Cause, Problem};
use linkraft_core::shard::{self, ShardMap, ShardRange};
use linkraft_core::snowflake::Generator;
use linkraft_core::time::Time;
use linkraft_schema::command::MetaOp;
use linkraft_schema::outcome::Outcome;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::counter::{self, Counter};
use super::spares::{Scope, Spares};
use super::{is_obscene, lease_failed, obscenity};

/// A search for a code in a given shard makes enough draws for this many to fall into it. The chance
/// that none does is about 1 in 10^27.
const DRAWS_PER_SHARD: f64 = 64.0;
/// Up to this many shards, drawing again is as quick as keeping spares, and keeps Snowflake ids in order.
const SHARDS_WITHOUT_SPARES: u16 = 16;
/// A Snowflake id tells when its link was made, so a spare one is not kept for long.
const SNOWFLAKE_SPARE_LIFETIME: Duration = Duration::from_secs(1);
/// Bounds the memory that spares take.
const DOMAINS_WITH_SPARES: usize = 32;
/// Up to this many unusable counter values are looked at one by one, which wastes no usable one.
const LONGEST_WALK: u128 = 4096;
const LONGEST_SKIP: u128 = 1 << 60;
const MACHINE_RENEWAL: Duration = Duration::from_secs(600);

/// A domain, its generation, and the length of its drawn codes.
type CodeForm = (DomainId, u32, u8);

pub struct Issuer {
    cluster: Arc<Cluster>,
    /// The random id under which this router leases its Snowflake machine id.
    holder: u64,
    /// Both are kept by domain and generation, since a new generation may spell its codes otherwise.
    counters: Mutex<HashMap<(DomainId, u32), Arc<Counter>>>,
    generators: Mutex<HashMap<(DomainId, u32), Generator>>,
    /// Random codes and Snowflake ids, with the time of the oldest.
    spares: Mutex<HashMap<CodeForm, (Instant, Spares)>>,
    /// The leased machine id, and when it was asked for.
    machine: tokio::sync::Mutex<Option<(u16, Instant)>>,
}

pub fn space_is_full(domain: &Domain) -> Problem {
    let remedy = match domain.strategy {
        Strategy::Hash => format!(
            "make its random codes longer with: linkraft domain edit {} --drawn-length {}",
            domain.name,
            domain.drawn_length + 1
        ),
        Strategy::Counter | Strategy::Random => format!(
            "make its codes longer with: linkraft domain edit {} --length {}",
            domain.name,
            domain.drawn_length + 1
        ),
        Strategy::Snowflake => {
            "check this router's clock, or add a domain with a later epoch".into()
        }
    };
    Cause::CodeSpaceFull
        .because(format!("the code space of the domain {} is full; {remedy}", domain.name))
}

fn is_usable(code: &str, destination: &Destination) -> bool {
    !code::is_reserved(code) && !destination.loops_at(code)
}

/// The code for a URL's hash. A code that is reserved or would loop is replaced by the next one, so
/// a URL always gets the same code.
pub fn hash_code(domain: &Domain, hash: u128, destination: &Destination) -> Result<Code, Problem> {
    let space = domain.alphabet.space(domain.fixed_length);
    let mut codes = (0..16)
        .map(|step| domain.alphabet.encode((hash % space + step) % space, domain.fixed_length));
    codes.find(|code| is_usable(code, destination)).ok_or_else(|| space_is_full(domain))
}

/// Whether a counted code is passed over for a word in it. A counter that is not scattered can come
/// to millions of codes that all start with one word, and then skips them at once.
fn skips_obscenity(counter: &Counter, domain: &Domain, code: &str) -> bool {
    let Some(end) = obscenity::end_of_word(code) else { return false };
    let passed = domain.alphabet.decode(&code[end..]).unwrap_or_default();
    let alike = domain.alphabet.space((code.len() - end) as u8) - passed - 1;
    if domain.scatter || alike <= LONGEST_WALK {
        return true;
    }
    // The word is in the padding of codes that are longer than a counter can ever count.
    if alike > LONGEST_SKIP {
        return false;
    }
    counter.skip(alike as u64);
    true
}

/// What a domain's codes look like.
pub fn sample_code(domain: &Domain) -> Code {
    match domain.strategy {
        Strategy::Counter => counter::code_of(domain, (123_456 % domain.space()) as u64),
        Strategy::Snowflake => domain.alphabet.encode(123_456_789_012_345_678, domain.fixed_length),
        Strategy::Hash | Strategy::Random => {
            domain.alphabet.encode(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c834, domain.length())
        }
    }
}

impl Issuer {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            holder: rand::random(),
            counters: Mutex::default(),
            generators: Mutex::default(),
            spares: Mutex::default(),
            machine: Default::default(),
        }
    }

    /// A restore replaces the domains and their counters, so what was leased before is void.
    pub fn forget_leases(&self) {
        self.counters.lock().clear();
        self.generators.lock().clear();
        self.spares.lock().clear();
    }

    fn counter(&self, domain: &Domain) -> Arc<Counter> {
        self.counters.lock().entry((domain.id, domain.generation)).or_default().clone()
    }

    /// A new code, in the `wanted` shard if there is one. In a hash domain it is a random code.
    pub async fn draw(
        &self,
        map: &ShardMap,
        domain: &Domain,
        wanted: Option<ShardRange>,
        destination: &Destination,
    ) -> Result<Code, Problem> {
        let fits = |code: &Code| {
            is_usable(code, destination)
                // Snowflake codes are in order of time, so a word in one can last for hours.
                && (domain.strategy == Strategy::Snowflake || !is_obscene(code))
        };
        let code = match domain.strategy {
            Strategy::Hash | Strategy::Random => {
                let mut rng = rand::rng();
                let draw = || Some(domain.alphabet.draw(domain.drawn_length, &mut rng));
                self.search(map, domain, wanted, fits, draw)
            }
            Strategy::Snowflake => {
                let (machine, now) = (self.machine().await?, Time::now());
                let fresh =
                    Generator::new(domain.epoch, machine).map_err(|_| space_is_full(domain))?;
                let mut generators = self.generators.lock();
                let ids = generators
                    .entry((domain.id, domain.generation))
                    .or_insert_with(|| fresh.clone());
                if ids.machine() != machine {
                    *ids = fresh;
                }
                let draw = || {
                    Some(domain.alphabet.encode(ids.next(now).ok()?.into(), domain.fixed_length))
                };
                self.search(map, domain, wanted, fits, draw)
            }
            Strategy::Counter => {
                let counter = self.counter(domain);
                loop {
                    match counter.next(&self.cluster, domain, map, wanted).await? {
                        Some(code) if !is_usable(&code, destination) => {}
                        Some(code) if skips_obscenity(&counter, domain, &code) => {}
                        code => break code,
                    }
                }
            }
        };
        code.ok_or_else(|| space_is_full(domain))
    }

    /// The first code in the `wanted` range that `fits`, of the spares and of what `draw` gives.
    fn search(
        &self,
        map: &ShardMap,
        domain: &Domain,
        wanted: Option<ShardRange>,
        fits: impl Fn(&Code) -> bool,
        draw: impl FnMut() -> Option<Code>,
    ) -> Option<Code> {
        let most_draws = DRAWS_PER_SHARD / wanted.map_or(1.0, ShardRange::share);
        let mut draws = std::iter::from_fn(draw).take(most_draws as usize);
        if wanted.is_none() || map.count() <= SHARDS_WITHOUT_SPARES {
            let is_wanted =
                |code: &Code| wanted.is_none_or(|it| it.contains(shard::point(domain.id, code)));
            return draws.find(|code| is_wanted(code) && fits(code));
        }
        let (mut all, key) =
            (self.spares.lock(), (domain.id, domain.generation, domain.drawn_length));
        if all.len() >= DOMAINS_WITH_SPARES && !all.contains_key(&key) {
            let oldest = all.iter().min_by_key(|(_, (since, _))| *since).map(|(&key, _)| key);
            oldest.and_then(|key| all.remove(&key));
        }
        let (since, spares) = all.entry(key).or_insert_with(|| (Instant::now(), Spares::default()));
        if domain.strategy == Strategy::Snowflake && since.elapsed() > SNOWFLAKE_SPARE_LIFETIME {
            (*since, *spares) = (Instant::now(), Spares::default());
        }
        let scope = Scope { map, domain: domain.id, most: 0 };
        std::iter::from_fn(|| spares.take(scope, wanted, || draws.next())).find(fits)
    }

    /// Takes back a drawn code that its shard did not need.
    pub fn give_back(&self, domain: &Domain, code: Code) {
        if domain.strategy == Strategy::Counter {
            self.counter(domain).give_back(&self.cluster.directory().shards, domain.id, code);
        }
    }

    /// Skips counter values, to get past a run of codes that imported links have taken.
    pub fn skip(&self, domain: &Domain, count: u64) {
        if domain.strategy == Strategy::Counter {
            self.counter(domain).skip(count);
        }
    }

    async fn machine(&self) -> Result<u16, Problem> {
        let mut lease = self.machine.lock().await;
        if let Some((machine, _)) =
            lease.filter(|(_, asked_at)| asked_at.elapsed() < MACHINE_RENEWAL)
        {
            return Ok(machine);
        }
        let asked_at = Instant::now();
        match Box::pin(self.cluster.write_meta(MetaOp::LeaseMachine { holder: self.holder }, None))
            .await
            .map_err(lease_failed)?
        {
            Outcome::Machine(machine) => Ok(lease.insert((machine, asked_at)).0),
            _ => Err(unexpected()),
        }
    }
}
