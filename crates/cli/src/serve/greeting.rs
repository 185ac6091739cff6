//! What `serve` prints once it serves: where it is, and a first command that can be pasted as it is.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use linkraft_node::ADMIN_KEY_FILE;

use super::DEFAULT_DATA;
use super::listen::DEFAULT_ADDRESS;
use super::settings::Role;

fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn first_steps(scheme: &str, mut address: SocketAddr, data: &Path) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let (url, key_file) = (format!("{scheme}://{address}"), data.join(ADMIN_KEY_FILE));
    let mut settings = if url == format!("http://{DEFAULT_ADDRESS}") {
        String::new()
    } else {
        format!("LINKRAFT_URL={} ", quoted(&url))
    };
    let key = if key_file.exists() {
        if data != Path::new(DEFAULT_DATA) || !address.ip().is_loopback() {
            settings += &format!("LINKRAFT_KEY_FILE={} ", quoted(&key_file.to_string_lossy()));
        }
        format!("in {}", key_file.display())
    } else {
        "the cluster's; put it in LINKRAFT_KEY".into()
    };
    // As it was started, since `cargo run` does not put the program on the PATH.
    let program = std::env::args_os()
        .next()
        .map_or("linkraft".into(), |program| quoted(&program.to_string_lossy()));
    format!(
        "console:   {url}/-/console\nadmin key: {key}\ntry:       {settings}{program} shorten https://example.com/a/long/page\n"
    )
}

pub fn print(scheme: &str, address: SocketAddr, data: &Path, role: Role) {
    let steps = if role == Role::Node { String::new() } else { first_steps(scheme, address, data) };
    if let Err(error) = write!(std::io::stdout(), "listening on {scheme}://{address}\n{steps}") {
        tracing::debug!("cannot print the greeting: {error}");
    }
}
