//! The systems that are measured. Each peer is set up to do Linkraft's job as well as it can.

mod etcd;
mod linkraft;
mod nginx;
mod postgres;
pub mod wrk;

use anyhow::Result;

pub use self::etcd::Etcd;
pub use self::linkraft::Linkraft;
pub use self::nginx::Nginx;
pub use self::postgres::Postgres;

pub const LINKRAFT: &str = "Linkraft";
pub const POSTGRESQL: &str = "PostgreSQL";
pub const ETCD: &str = "etcd";
pub const NGINX: &str = "nginx";

/// For redirects, the server has one core to itself and the load has another.
pub const SERVER_CORE: &str = "0";
pub const LOAD_CORE: &str = "1";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Postgresql,
    Etcd,
    Nginx,
}

impl Peer {
    pub fn program(self) -> &'static str {
        match self {
            Self::Postgresql => "postgres",
            Self::Etcd => "etcd",
            Self::Nginx => "nginx",
        }
    }
}

/// Running servers, which stop and lose their data when they are dropped.
pub trait System {
    fn name(&self) -> &'static str;

    fn pids(&self) -> Vec<u32>;

    /// How many checkpoints each node has made, where that is known.
    async fn checkpoints(&self) -> Result<Vec<f64>> {
        Ok(Vec::new())
    }
}
