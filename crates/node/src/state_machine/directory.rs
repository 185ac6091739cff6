//! What each of meta's operations does to the directory: members, placement, splits, domains, keys and
//! restores.

use linkraft_core::api::{KeyId, NodeId};
use linkraft_core::limits;
use linkraft_schema::command::MetaOp;
use linkraft_schema::directory::{
    ApiKey, Catalog, Directory, Group, Member, Placement, Restore, RestorePhase, node_of,
};
use linkraft_schema::outcome::Outcome;
use linkraft_schema::rejection::Rejection;

use super::domains;

pub fn change(directory: &mut Directory, op: MetaOp) -> Result<Outcome, Rejection> {
    match op {
        MetaOp::Found(_)
        | MetaOp::LeaseRange { .. }
        | MetaOp::LeaseMachine { .. }
        | MetaOp::RaiseVersion(_) => {}
        MetaOp::SpellingsClaimed(shard) => directory.unclaimed_shards.retain(|&left| left != shard),
        MetaOp::AskForSplit(shard) => directory.ask_for_split(shard)?,
        MetaOp::PlanSplit { shard, count } => directory.plan_split(shard, count)?,
        MetaOp::EndSplit { id, is_done } => directory.end_split(id, is_done),
        MetaOp::Join(member) => join(directory, member)?,
        MetaOp::Announce(Member { incarnation, supports, address, zone, .. }) => {
            if let Some(member) =
                directory.members.values_mut().find(|member| member.incarnation == incarnation)
            {
                (member.supports, member.address, member.zone) = (supports, address, zone);
            }
        }
        MetaOp::Leave(node) => {
            if !directory.members.iter().any(|(&other, member)| other != node && !member.leaving) {
                return Err(Rejection::OnlyNode);
            }
            directory.members.entry(node).and_modify(|member| member.leaving = true);
        }
        MetaOp::Forget(node) => {
            let is_empty =
                directory.placements.iter().all(|placement| placement.replica_on(node).is_none());
            directory.members.retain(|&id, member| !(id == node && member.leaving && is_empty));
        }
        MetaOp::Move { group, epoch, add, remove } => {
            begin_move(directory, group, epoch, add, remove)?
        }
        MetaOp::Settle { group, epoch } => {
            let placement = placement_at(directory, group, epoch)?;
            placement.joining.clear();
            placement.leaving.clear();
        }
        MetaOp::AddDomain(domain) => return domains::add(&mut directory.catalog, domain),
        MetaOp::ReplaceDomain { old, new, base_url_chosen } => {
            return domains::replace(&mut directory.catalog, &old, new, base_url_chosen);
        }
        MetaOp::RemoveDomain(old) => domains::remove(&mut directory.catalog, &old)?,
        MetaOp::PassFence { domain, generation } => {
            domains::pass_fence(&mut directory.catalog, domain, generation)
        }
        MetaOp::RecordHosts { domain, hosts } => {
            return domains::record_hosts(&mut directory.catalog, domain, hosts);
        }
        MetaOp::AddKey(key) => {
            return add_key(&mut directory.catalog, key).map(|key| Outcome::Key(Box::new(key)));
        }
        MetaOp::RevokeKey(id) => revoke_key(&mut directory.catalog, id)?,
        MetaOp::Fence { backup } => match &directory.restore {
            Some(restore) if restore.backup == backup => {}
            Some(Restore { phase: RestorePhase::Loading, .. }) => {
                return Err(Rejection::OtherRestore);
            }
            _ => directory.restore = Some(Restore { backup, phase: RestorePhase::Fenced }),
        },
        MetaOp::Unfence => {
            drop(directory.restore.take_if(|restore| restore.phase == RestorePhase::Fenced))
        }
        MetaOp::Load { saved, keep } => {
            if advance_restore(
                directory,
                saved.backup,
                RestorePhase::Fenced,
                RestorePhase::Loading,
            )? {
                load_catalog(&mut directory.catalog, saved.catalog, keep)?;
            }
        }
        MetaOp::FinishRestore { backup } => {
            advance_restore(directory, backup, RestorePhase::Loading, RestorePhase::Finished)?;
        }
    }
    Ok(Outcome::Done)
}

fn join(directory: &mut Directory, member: Member) -> Result<(), Rejection> {
    if directory.member_with_incarnation(member.incarnation).is_some() {
        return Ok(());
    }
    if member.supports < directory.cluster_version.number() {
        return Err(Rejection::VersionUnsupported);
    }
    if directory.members.len() >= limits::NODES {
        return Err(Rejection::TooManyNodes);
    }
    // The member that had this address can no longer be reached there: its folder was wiped.
    for earlier in
        directory.members.values_mut().filter(|earlier| earlier.address == member.address)
    {
        earlier.leaving = true;
    }
    directory.add_member(member);
    Ok(())
}

fn placement_at(
    directory: &mut Directory,
    group: Group,
    epoch: u64,
) -> Result<&mut Placement, Rejection> {
    let placement =
        directory.placements.get_mut(group.index()).filter(|placement| placement.epoch == epoch);
    placement.ok_or(Rejection::PlacementChanged)
}

fn begin_move(
    directory: &mut Directory,
    group: Group,
    epoch: u64,
    add: Option<NodeId>,
    remove: Option<NodeId>,
) -> Result<(), Rejection> {
    if directory.is_splitting(group) {
        return Err(Rejection::PlacementChanged);
    }
    let may_add =
        add.is_none_or(|node| directory.members.get(&node).is_some_and(|member| !member.leaving));
    let added = add.map(|node| directory.new_replica_on(node));
    let placement = placement_at(directory, group, epoch)?;
    let is_there = add.is_some_and(|node| placement.replica_on(node).is_some());
    placement
        .leaving
        .extend(placement.voters.extract_if(.., |replica| Some(node_of(*replica)) == remove));
    placement.joining.retain(|&replica| Some(node_of(replica)) != remove);
    placement.voters.extend(added);
    placement.joining.extend(added);
    placement.epoch += 1;
    if !may_add || is_there || placement.voters.is_empty() {
        return Err(Rejection::MoveImpossible);
    }
    Ok(())
}

fn add_key(catalog: &mut Catalog, key: ApiKey) -> Result<ApiKey, Rejection> {
    if let Some(same) = catalog.keys.iter().find(|stored| stored.hash == key.hash) {
        return Ok(same.clone());
    }
    if key.domain.and_then(|id| catalog.domains.get(id as usize)).is_some_and(|own| own.removed) {
        return Err(Rejection::DomainRemoved);
    }
    // An operator who has lost the admin key must get a new one even from a full table.
    if catalog.keys.len() >= limits::API_KEYS + usize::from(key.is_cluster_admin()) {
        return Err(Rejection::TooManyKeys);
    }
    Ok(catalog.add_key(key))
}

fn revoke_key(catalog: &mut Catalog, id: KeyId) -> Result<(), Rejection> {
    if !(KeyId(1)..=catalog.last_key).contains(&id) {
        return Err(Rejection::NoSuchKey);
    }
    catalog.keys.retain(|key| key.id != id);
    if !catalog.keys.iter().any(ApiKey::is_cluster_admin) {
        return Err(Rejection::LastAdminKey);
    }
    Ok(())
}

/// Says whether the restore moved on now, rather than earlier.
fn advance_restore(
    directory: &mut Directory,
    backup: String,
    from: RestorePhase,
    to: RestorePhase,
) -> Result<bool, Rejection> {
    let phase = directory.restore_phase(&backup).filter(|&phase| phase >= from);
    let is_due = phase.ok_or(Rejection::NoRestore)? == from;
    if is_due {
        directory.restore = Some(Restore { backup, phase: to });
    }
    Ok(is_due)
}

fn load_catalog(catalog: &mut Catalog, mut saved: Catalog, keep: ApiKey) -> Result<(), Rejection> {
    // A base URL that only echoed the old cluster's listen address is of no use here.
    if let Some((restored, current)) = saved.domains.first_mut().zip(catalog.domains.first())
        && !saved.base_url_chosen
    {
        restored.base_url = current.base_url.clone();
        saved.base_url_chosen = catalog.base_url_chosen;
        saved.base_url_edited = catalog.base_url_edited;
    }
    catalog.public_urls.iter().for_each(|url| saved.note_public_url(url));
    saved.keys.retain(|key| key.hash != keep.hash || key.is_cluster_admin());
    add_key(&mut saved, keep)?;
    *catalog = saved;
    Ok(())
}
