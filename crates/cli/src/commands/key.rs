//! `linkraft key`.

use anyhow::Result;
use linkraft_client::{KeyId, KeyInfo, Keys, NewKey, Role};
use serde_json::json;

use super::domain::one_of;
use crate::output::{self, Output};
use crate::{DataFolder, connect};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key and print it; it cannot be shown again
    Add {
        /// Who or what will use it
        name: String,
        /// Each role includes those before it
        #[arg(long, value_parser = one_of(Role::ALL, Role::name))]
        role: Role,
        /// Tie it to one domain
        #[arg(long)]
        domain: Option<String>,
    },
    /// List the keys, without their secrets
    List,
    /// Stop a key from working
    Revoke {
        /// As `linkraft key list` shows it, such as k2
        id: KeyId,
    },
    /// Replace a lost admin key, using a node's own data folder
    Recover(DataFolder),
}

pub fn run(command: Command, out: &Output) -> Result<()> {
    match command {
        Command::Add { name, role, domain } => {
            let made = connect::client()?.add_key(&NewKey { name, role, domain })?;
            output::note(format!(
                "Made the {role} key {}. It is shown only this once.",
                made.info.id
            ));
            out.show(&made, || output::safe(&made.key).into())
        }
        Command::List => {
            let all = Keys { keys: connect::client()?.keys()? };
            out.show(&all, || table(&all.keys))
        }
        Command::Revoke { id } => {
            connect::client()?.revoke_key(id)?;
            out.show(&json!({"id": id, "revoked": true}), || format!("Revoked {id}"))
        }
        Command::Recover(folder) => super::rescue::recover_key(&folder.data),
    }
}

pub fn table(keys: &[KeyInfo]) -> String {
    let rows = keys.iter().map(|key| {
        let domain = key.domain.clone().unwrap_or_else(|| "(all)".into());
        let created = output::to_the_second(key.created_at);
        [key.id.to_string(), key.name.clone(), key.role.to_string(), domain, created]
    });
    output::table(&["ID", "NAME", "ROLE", "DOMAIN", "CREATED"], rows)
}
