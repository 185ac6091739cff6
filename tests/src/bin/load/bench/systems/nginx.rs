//! nginx as one process on the servers' core, with a static map of links and no log.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use linkraft_tests::{Http, Port};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{NGINX, SERVER_CORE, System};
use crate::Endpoint;
use crate::bench::Bench;
use crate::bench::programs::{Daemon, command, find};

pub struct Nginx {
    server: Daemon,
    pub endpoint: Endpoint,
    /// The file of the links that it serves.
    pub links: PathBuf,
    _port: Port,
    _folder: TempDir,
}

impl Nginx {
    /// Serves these links, each of which is a line "CODE URL".
    pub async fn start(bench: &Bench, lines: Vec<String>) -> Result<Self> {
        let (folder, port) = (bench.fresh_folder().await?, Port::reserve());
        let (links, address) = (folder.path().join("links"), port.addr());
        fs::write(&links, lines.join("\n") + "\n")?;
        fs::write(folder.path().join("map"), format!("/{};\n", lines.join(";\n/")))?;
        let hash_size = 4 * lines.len() + 20_000;
        let settings = format!(
            "daemon off;
            master_process off;
            pid nginx.pid;
            events {{ worker_connections 4096; }}
            http {{
                access_log off;
                keepalive_requests 1000000000;
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                map_hash_max_size {hash_size};
                map_hash_bucket_size 128;
                map $uri $destination {{ include map; }}
                server {{
                    listen {address};
                    if ($destination) {{ return 302 $destination; }}
                    return 404;
                }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), settings)?;

        let mut nginx = command("taskset")?;
        nginx.args(["-c", SERVER_CORE]).arg(find("nginx")?);
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut server = Daemon::start(&bench.lab, NGINX, nginx, Signal::SIGKILL)?;
        let answers = async || Http::new(address).get("/").try_send().await.is_ok();
        server.until("nginx is ready", answers).await?;
        let endpoint = Endpoint { url: vec![format!("http://{address}")], key: String::new() };
        Ok(Self { server, endpoint, links, _port: port, _folder: folder })
    }
}

impl System for Nginx {
    fn name(&self) -> &'static str {
        NGINX
    }

    fn pids(&self) -> Vec<u32> {
        vec![self.server.process.pid()]
    }
}
