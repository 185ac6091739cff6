//! The addresses that a server is told to listen on.

use linkraft_tests::{Server, wait};

use crate::lab;

#[tokio::test]
async fn a_name_that_cannot_be_looked_up_yet_is_tried_again() {
    let mut server = Server::new(&lab().await);
    // With no attempts allowed, the resolver fails without asking any name server.
    server.set_env("RES_OPTIONS", "attempts:0").flag("peer-listen", "not-yet.invalid:1").spawn();
    wait::until("the look-up is repeated", async || {
        assert!(server.is_running());
        server.log().matches("cannot look up --peer-listen not-yet.invalid:1").count() >= 2
    })
    .await;
    server.stop().await;
}

#[tokio::test]
async fn a_malformed_address_is_a_usage_error() {
    let lab = lab().await;
    for address in ["8080", "localhost", "127.0.0.1:http", "127.0.0.256:80", "http://localhost:80"]
    {
        let serve = lab.cli(["serve", "--listen", address]).env("RES_OPTIONS", "attempts:0");
        serve.run().await.exits(2).says("--listen takes an address and port");
    }
}
