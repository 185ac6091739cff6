//! Working out where the other processes reach this node.

use linkraft_cluster::Seeds;

use super::Config;

/// This node's peer address, or `None` if it has no peer port. `stored` is the one in the directory.
/// The error is a message for the operator.
///
/// Without `--advertise`, it is the one of `--peers` that leads back here. So nodes can move or swap
/// addresses, and all still be started with one list.
pub async fn find_own(
    config: &Config,
    incarnation: u64,
    stored: Option<&String>,
) -> Result<Option<String>, String> {
    let Some(listen) = config.peer_listen else { return Ok(None) };
    let listened = (!listen.ip().is_unspecified()).then(|| listen.to_string());
    if let Some(given) =
        config.advertise.as_ref().or(stored.filter(|&stored| listened.as_ref() == Some(stored)))
    {
        return Ok(Some(given.clone()));
    }
    let stored = stored.filter(|stored| listened.is_none() || config.peers.contains(stored));
    // The stored address is asked alone first, so that a usual start waits for no other host.
    let at_stored = match stored {
        Some(stored) => incarnations_at(config, std::slice::from_ref(stored)).await[0],
        None => None,
    };
    if at_stored == Some(incarnation) {
        return Ok(stored.cloned());
    }
    let at_peers = incarnations_at(config, &config.peers).await;
    let listed = at_peers
        .iter()
        .position(|&found| found == Some(incarnation))
        .map(|place| &config.peers[place]);
    // Behind some NATs a host cannot call itself, so an address that nobody answers at may be right.
    let address = listed.or(stored.filter(|_| at_stored.is_none())).cloned().or(listened);
    let unknown = "--peer-listen is a wildcard address, so give --advertise HOST:PORT, where others reach this node";
    address.map(Some).ok_or(unknown.into())
}

async fn incarnations_at(config: &Config, addresses: &[String]) -> Vec<Option<u64>> {
    let answers = Seeds::new(addresses, &config.credentials).ask().await;
    answers.into_iter().map(|answer| Some(answer.ok()?.incarnation)).collect()
}
