//! Adding, changing and removing domains in the meta group, and the shards' part in that.
//!
//! Some changes are safe only in a domain that has never had a link, and only the shards know that.
//! So a router first has each shard *fence* the domain: the shard confirms that it has no link of
//! it, and refuses from then on the creates of its present generation. The change itself then
//! raises the generation, provided that nothing else has.

use linkraft_core::domain::{DEFAULT_ID, Domain, DomainId};
use linkraft_core::limits;
use linkraft_schema::command::{Chooser, Create};
use linkraft_schema::directory::Catalog;
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::{HostTaken, Rejection};

use super::Machine;

impl Machine {
    pub(super) fn fence_domain(&mut self, domain: DomainId, generation: u32) -> Outcome {
        if self.totals.links.get(&domain).is_some_and(|&links| links > 0) {
            return Rejection::DomainHasLinks.into();
        }
        let fence = self.totals.fences.entry(domain).or_default();
        *fence = generation.max(*fence);
        Outcome::Done
    }

    pub(super) fn check_fence(&self, create: &Create) -> Result<(), Rejection> {
        match self.totals.fences.get(&create.key.domain) {
            Some(&generation) if create.generation < generation => {
                Err(Rejection::DomainFenced { generation })
            }
            _ => Ok(()),
        }
    }
}

pub fn add(catalog: &mut Catalog, domain: Domain) -> Result<Outcome, Rejection> {
    if catalog.domains.live().count() >= limits::DOMAINS {
        return Err(Rejection::TooManyDomains);
    }
    let id = catalog.domains.len() as DomainId;
    put(catalog, Domain { id, ..domain })
}

pub fn replace(
    catalog: &mut Catalog,
    old: &Domain,
    new: Domain,
    chooser: Option<Chooser>,
) -> Result<Outcome, Rejection> {
    if catalog.domains.get(new.id as usize) != Some(old) {
        return Err(Rejection::DomainChanged);
    }
    if let Some(chooser) = chooser.filter(|_| new.id == DEFAULT_ID) {
        catalog.base_url_chosen = true;
        match chooser {
            Chooser::Unknown => {}
            Chooser::Edit => catalog.base_url_edited |= new.base_url != old.base_url,
            Chooser::Flag => {
                catalog.base_url_edited &= new.base_url == old.base_url;
                catalog.note_public_url(&new.base_url);
            }
        }
    }
    put(catalog, new)
}

pub fn remove(catalog: &mut Catalog, old: &Domain) -> Result<(), Rejection> {
    let stored = catalog.domains.get_mut(old.id as usize).filter(|stored| *stored == old);
    *stored.ok_or(Rejection::DomainChanged)? = old.after_removal();
    catalog.keys.retain(|key| key.domain != Some(old.id));
    Ok(())
}

pub fn pass_fence(catalog: &mut Catalog, id: DomainId, generation: u32) {
    if let Some(domain) = catalog.domains.get_mut(id as usize) {
        domain.generation = domain.generation.max(generation);
    }
}

pub fn record_hosts(
    catalog: &mut Catalog,
    id: DomainId,
    mut hosts: Vec<String>,
) -> Result<Outcome, Rejection> {
    let domain = catalog.domains.get(id as usize).filter(|domain| !domain.removed);
    let mut domain = domain.ok_or(Rejection::DomainRemoved)?.clone();
    hosts.retain(|host| domain.hosts().all(|own| own != host));
    domain.imported_hosts.extend(hosts);
    domain.imported_hosts.sort_unstable();
    if domain.imported_hosts.len() > limits::DOMAIN_IMPORTED_HOSTS {
        return Err(Rejection::TooManyImportedHosts);
    }
    put(catalog, domain)
}

/// Stores a domain, unless another has one of its hosts.
fn put(catalog: &mut Catalog, domain: Domain) -> Result<Outcome, Rejection> {
    for other in catalog.domains.iter().filter(|other| other.id != domain.id) {
        if let Some(host) = domain.hosts().find(|&host| other.hosts().any(|taken| taken == host)) {
            let (owner, is_alias) = (other.name.clone(), host != domain.name);
            let taken = Box::new(HostTaken { host: host.into(), owner, is_alias });
            return Err(match other.imported_hosts.contains(&taken.host) {
                true => Rejection::HostImported(taken),
                false => Rejection::HostTaken(taken),
            });
        }
    }
    match catalog.domains.get_mut(domain.id as usize) {
        Some(stored) => *stored = domain.clone(),
        None => catalog.domains.push(domain.clone()),
    }
    Ok(Outcome::Domain(Box::new(domain)))
}
