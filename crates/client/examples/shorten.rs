//! Shortens a few URLs on a running server:
//!
//! ```sh
//! LINKRAFT_KEY=$(cat linkraft-data/admin.key) cargo run -p linkraft-client --example shorten
//! ```

use std::env;

use linkraft_client::{Cause, Client, NewLink};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let urls = env::var("LINKRAFT_URL").unwrap_or_else(|_| "http://127.0.0.1:8080".into());
    let key = env::var("LINKRAFT_KEY").map_err(|_| "set LINKRAFT_KEY to an API key")?;
    let client = Client::new(urls.split(','), key)?;

    let link = client.shorten("https://example.com/a/long/page").await?;
    println!("{} leads to {}", link.short_url, client.get(&link.code).await?.url);

    let menu = NewLink { code: Some("menu".into()), ..NewLink::new("https://example.com/menu") };
    match client.create(menu).await {
        Ok(made) if made.is_new => println!("{} is new", made.link.short_url),
        Ok(made) => println!("{} was there already", made.link.short_url),
        Err(error) if error.is(Cause::CodeTaken) => println!("menu leads somewhere else"),
        Err(error) => return Err(error.into()),
    }

    let pages = (1..=3).map(|number| format!("https://example.com/page/{number}"));
    for result in client.shorten_many(pages).await {
        println!("{}", result?.short_url);
    }
    Ok(())
}
