//! What files turn into, without a server.

use linkraft_client::{NewDomain, NewLink, Preset, Time};
use linkraft_core::domain::Domain;

use super::window::ROW_BYTES;
use super::*;

/// Each link or bad row with its line, in a cluster that also has the domain `s.example`.
fn read(file: impl AsRef<[u8]>) -> Result<Vec<(u64, Result<NewLink, String>)>> {
    let own = Domain::new(1, &NewDomain::new("s.example", Preset::Hash), Time::now())?;
    let hosts = Hosts::of([Domain::default_one(Preset::Hash, "https://go.example"), own]);
    let routes = Routes::new(&hosts, &[], DEFAULT_NAME)?;
    let source = Source::copy_of(file.as_ref(), None)?;
    let order = survey::survey(&source, &routes, None)?.order;
    let converter = Converter { routes: &routes, order, forward_query: false };
    let mut found = Vec::new();
    source.read(&indicatif::ProgressBar::hidden(), |line, row: Result<Row, String>| {
        match row.and_then(|row| converter.links(&row)) {
            Ok(links) => found.extend(links.into_iter().map(|wanted| (line, Ok(wanted.link)))),
            Err(cause) => found.push((line, Err(cause))),
        }
        Ok(())
    })?;
    Ok(found)
}

/// `LINE CODE URL` for a link, and `LINE CAUSE` for a bad row.
fn outline(file: impl AsRef<[u8]>) -> Vec<String> {
    let shown = read(file).unwrap().into_iter().map(|(line, link)| match link {
        Ok(link) => format!("{line} {} {}", link.code.as_deref().unwrap_or("-"), link.url),
        Err(cause) => format!("{line} {}", cause.split(';').next().unwrap()),
    });
    shown.collect()
}

fn links(file: &str) -> Vec<NewLink> {
    read(file).unwrap().into_iter().map(|(_, link)| link.unwrap()).collect()
}

fn refusal(file: &str) -> String {
    read(file).unwrap_err().to_string()
}

#[test]
fn lines_are_counted_as_an_editor_does() {
    for end in ["\n", "\r\n", "\r"] {
        let file = "My links\n\ncode,url,title\n\na,https://a.example,\"two\nlines\"\n,,\nb,https://b.example,\nTotal,,2\n";
        assert_eq!(
            outline(file.replace('\n', end)),
            ["5 a https://a.example", "8 b https://b.example"]
        );
    }
}

#[test]
fn a_row_that_could_cut_its_url_short_is_refused_and_the_rest_are_read() {
    let long = "x".repeat(ROW_BYTES);
    let mut file = format!("code,url,title\na,https://a.example/1,2,\nb,\"https://b.example,\nc,{long},\nd,https://d.example,\n").into_bytes();
    file.extend(b"e,https://e.example/caf\xe9,\nf,https://f.exam");
    let expected = [
        "2 the row has 4 cells and the header 3",
        "3 a quote is never closed",
        "4 the row is too long",
        "5 d https://d.example",
        "6 the text is not UTF-8",
        "7 the file ends after 2 of this row's 3 cells",
    ];
    assert_eq!(outline(file), expected);
}

#[test]
fn a_list_keeps_the_commas_of_its_urls() {
    let list = "# mine\nhttps://a.example/?x=1,2;3\n\n\"https://b.example/1,2\"\n";
    let urls = |file: &str| {
        links(file).into_iter().map(|link| (link.url, link.dedupe)).collect::<Vec<_>>()
    };
    let expected =
        ["https://a.example/?x=1,2;3", "https://b.example/1,2"].map(|url| (url.into(), Some(true)));
    assert_eq!(urls(list), expected);
    assert_eq!(urls(&format!("URL\n{list}")), expected);
}

#[test]
fn a_table_without_a_header_is_not_taken_for_a_list() {
    for file in [
        "a,https://a.example\n",
        "https://s.example/a,https://a.example\n",
        "a,https://a.example,URL\n",
    ] {
        assert!(refusal(file).contains("header"), "{file}");
    }
}

#[test]
fn json_is_read_as_lines_an_array_or_pages() {
    let (a, b) =
        (r#"{"code":"a","url":"https://a.example"}"#, r#"{"url":"https://b.example","code":7}"#);
    for file in [
        format!("{a}\n{b}\n"),
        format!("[{a},\n{b}]"),
        format!("[{a}, // first\n{b},]\n```"),
        format!("{{\"total\":2,\"data\":[{a},\n{b}],\"next\":{{\"page\":null}}}}"),
        format!("{{\"links\":[{a}]}}\n{{\"links\":[{b}]}}"),
    ] {
        assert_eq!(outline(&file), ["1 a https://a.example", "2 7 https://b.example"], "{file}");
    }
    assert_eq!(outline(format!("{a}\n{{\"url\"\n{b}"))[2], "3 7 https://b.example");
    assert!(refusal(&format!("[{a},\n{b}")).contains("line 2: the JSON ends too soon"));
}

#[test]
fn an_array_far_larger_than_the_window_is_read_whole() {
    let item = format!(r#"{{"url":"https://a.example/{}"}}"#, "x".repeat(1000));
    let count = 6 * ROW_BYTES / item.len();
    assert_eq!(links(&format!(r#"{{"links":[{}]}}"#, vec![item; count].join(","))).len(), count);
}

#[test]
fn one_clear_date_settles_the_order_of_all() {
    let file = |second: &str| {
        format!("url,created\nhttps://a.example,01/05/2024\nhttps://b.example,{second}\n")
    };
    let first = |second: &str| links(&file(second))[0].created_at.unwrap().to_string();
    assert_eq!(first("13/05/2024"), "2024-05-01T00:00:00Z");
    assert_eq!(first("05/13/2024"), "2024-01-05T00:00:00Z");
    assert!(refusal(&file("02/05/2024")).contains("\"01/05/2024\" on line 2"));
}

#[test]
fn the_short_url_mends_a_code_that_a_spreadsheet_changed() {
    let file = "shortCode,shortUrl,longUrl\n7,https://s.example/007,https://a.example\nb,https://old.example/go/b,https://b.example\n";
    assert_eq!(outline(file), ["2 007 https://a.example", "3 b https://b.example"]);
}

#[test]
fn hosts_clash_only_where_they_share_a_domain_and_differ_in_destination() {
    let file = |host: &str, url: &str| {
        format!("short url,url\none.example/a,https://a.example\n{host}/a,{url}\n")
    };
    assert_eq!(links(&file("s.example", "https://b.example")).len(), 2);
    assert_eq!(links(&file("two.example", "https://A.example/")).len(), 2);
    let refused = refusal(&file("two.example", "https://b.example"));
    assert!(refused.contains("one.example/a (line 2) and two.example/a (line 3)"), "{refused}");
}

#[test]
fn a_link_without_a_code_that_cannot_be_deduped_gets_the_same_key_each_run() {
    let file = "url,max visits\nhttps://a.example,1\nhttps://b.example,1\n";
    let (first, second) = (links(file), links(file));
    assert_eq!(first, second);
    assert!(first[0].dedupe.is_none() && first[0].idempotency_key != first[1].idempotency_key);
}

#[test]
fn no_damage_to_a_file_causes_a_panic() {
    let table = "code;url;created;tags\n\"a\";https://a.example/é;1 May 2024 1:00 pm;[\"x\"]\n";
    let json =
        "{\"links\":[{\"link\":\"s.example/é\",\"target\":\"https://a.example\",\"hits\":1e3}]}";
    let mut readable = 0;
    for file in [table.as_bytes(), json.as_bytes()] {
        for at in 0..file.len() {
            let changed =
                b"\"\n;[:\xff".map(|byte| [&file[..at], &[byte], &file[at + 1..]].concat());
            readable += changed
                .iter()
                .map(Vec::as_slice)
                .chain([&file[..at]])
                .filter(|file| read(file).is_ok())
                .count();
        }
    }
    assert!(readable > 100, "{readable}");
}
