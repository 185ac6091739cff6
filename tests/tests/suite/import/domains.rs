//! What an import changes in the domains: the old hosts that they serve, and their root URLs.

use linkraft_client::{NewDomain, Preset, Role};

use super::{add_domain, all_links, fixture, key_for};
use crate::single;

#[tokio::test]
async fn an_old_host_is_recorded_so_that_no_new_domain_takes_its_links() {
    let server = single().await;
    let client = server.client();
    add_domain(&client, "new.example").await;
    add_domain(&client, "own.example").await;
    let hosts = ["mag.example", "bit.ly", "192.0.2.1", "moved.example", "own.example"];
    let rows = hosts
        .iter()
        .zip(0..)
        .map(|(host, page)| format!("{host}/c{page},https://example.com/{page},\n"));
    let file = format!(
        "short url,url,domain\n{},https://example.com/,example.com\n",
        rows.collect::<String>()
    );
    let maps = ["--map", "moved.example=new.example", "--map", "own.example=new.example"];
    let import = || server.cli([&["import", "-"], &maps[..]].concat()).stdin(&*file);
    let recorded = async |domain| client.domain(domain).await.unwrap().imported_hosts;

    import().arg("--dry-run").run().await.exits(0);
    assert!(recorded("default").await.is_empty());

    let summary = import().run().await.exits(0).stdout;
    for said in [
        "Recorded mag.example for the domain default",
        "192.0.2.1, bit.ly go to",
        "own.example go to",
    ] {
        assert!(summary.contains(said), "{summary}");
    }
    assert_eq!(recorded("default").await, ["mag.example"]);
    assert_eq!(recorded("new.example").await, ["moved.example"]);
    client.add_domain(&NewDomain::new("mag.example", Preset::Hash)).await.unwrap_err();
    server.http.visit("c0").host("mag.example").await.leads_to("https://example.com/0");
    server.http.visit("c3").host("moved.example").await.leads_to("https://example.com/3");

    // A later file finds the host's domain without being told.
    let more = "short url,url\nmoved.example/more,https://example.com/more\n";
    server.cli(["import", "-"]).stdin(more).run().await.exits(0);
    server.http.visit("more").host("moved.example").await.leads_to("https://example.com/more");
}

#[tokio::test]
async fn dubs_codes_are_found_in_any_case_and_its_root_row_is_the_root_url() {
    let server = single().await;
    let client = server.client();
    let import = || server.cli(["import"]).arg(fixture("dub-case-and-root.csv"));
    let root_url = async || client.domain("default").await.unwrap().root_url;

    let writer = import().env("LINKRAFT_KEY", key_for(&client, Role::Write).await);
    writer.run().await.exits(1).says("line 2: this row is the root_url of the domain default");
    for code in ["launch", "Launch", "LAUNCH"] {
        server.http.visit(code).host("d.example").await.leads_to("https://example.org/launch");
    }
    import().arg("--dry-run").run().await.exits(0);
    assert_eq!(root_url().await, None);

    import().run().await.exits(0);
    server.http.visit("").host("d.example").await.leads_to("https://example.org/");

    let other = "Short link,Destination URL,Clicks\nhttps://e.example,https://example.net/,0\n";
    server
        .cli(["import", "-"])
        .stdin(other)
        .run()
        .await
        .exits(1)
        .says("https://example.org/ already");
    assert_eq!(root_url().await.unwrap(), "https://example.org/");
}

#[tokio::test]
async fn a_link_with_the_exact_spelling_of_dubs_code_is_not_passed_over() {
    let server = single().await;
    let import = |file: &str| server.cli(["import", "-", "--json"]).stdin(file).run();
    let earlier = "code,url,forward query\nSale,https://example.com/other,\nSame,https://example.com/same,true\n";
    import(earlier).await.exits(0);
    let rows = ["Sale", "Same", "New"]
        .map(|code| format!("d.example/{code},https://example.com/{},0\n", code.to_lowercase()));
    let dub = import(&format!("Short link,Destination URL,Clicks\n{}", rows.concat())).await;
    assert_eq!(dub.exits(1).says("line 2 (").json()["existing"], 1);
    let links = all_links(&server.client()).await;
    assert_eq!(links.iter().map(|link| &link.code).collect::<Vec<_>>(), ["Sale", "Same", "new"]);
}
