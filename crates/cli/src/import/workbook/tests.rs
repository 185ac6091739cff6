//! What workbooks turn into, without a server. Each is the least XML that shows its case.

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::import::tests::{links, notes, outline, read_with, refusal};

fn archive(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        zip.start_file(*name, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// A workbook of sheets, each a name and rows. One whose name starts with a dot is hidden.
fn ods(sheets: &[(&str, &[String])]) -> Vec<u8> {
    let tables = sheets.iter().map(|(name, rows)| {
        let style = if name.starts_with('.') { "hidden" } else { "shown" };
        let rows = rows.concat();
        format!(
            r#"<table:table table:name="{name}" table:style-name="{style}">{rows}</table:table>"#
        )
    });
    let content = format!(
        r#"<office:document-content><style:style style:name="hidden"><style:table-properties table:display="false"/></style:style>
        <office:spreadsheet>{}</office:spreadsheet></office:document-content>"#,
        tables.collect::<String>()
    );
    archive(&[("content.xml", &content)])
}

/// A row of texts, and of whole cells where they start as one.
fn row(cells: &[&str]) -> String {
    let cell = |text: &&str| match text.starts_with("<table:") {
        true => text.to_string(),
        false => format!("<table:table-cell><text:p>{text}</text:p></table:table-cell>"),
    };
    format!("<table:table-row>{}</table:table-row>", cells.iter().map(cell).collect::<String>())
}

fn linked(text: &str, target: &str) -> String {
    format!(r#"<text:a xlink:href="{target}">{text}</text:a>"#)
}

/// A workbook of one sheet, whose header is `url`, `created`. Style 1 is a date.
fn xlsx(properties: &str, rows: &str) -> Vec<u8> {
    let relation = |kind: &str, target: &str| {
        format!(
            r#"<Relationships><Relationship Id="r1" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}" Target="{target}"/></Relationships>"#
        )
    };
    let workbook = format!(
        r#"<workbook>{properties}<sheets><sheet name="Links" r:id="r1"/></sheets></workbook>"#
    );
    let header = r#"<row><c t="str"><v>url</v></c><c t="str"><v>created</v></c></row>"#;
    let styles =
        r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs></styleSheet>"#;
    archive(&[
        ("[Content_Types].xml", "<Types/>"),
        ("_rels/.rels", &relation("officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", &relation("worksheet", "worksheets/sheet1.xml")),
        ("xl/workbook.xml", &workbook),
        ("xl/styles.xml", styles),
        (
            "xl/worksheets/sheet1.xml",
            &format!("<worksheet><sheetData>{header}{rows}</sheetData></worksheet>"),
        ),
    ])
}

#[test]
fn a_date_counts_from_the_workbooks_own_epoch() {
    let rows = r#"<row><c t="str"><v>https://a.example</v></c><c s="1"><v>45413.5</v></c></row>"#;
    let created = |properties| links(xlsx(properties, rows))[0].created_at.unwrap().to_string();
    assert_eq!(created(""), "2024-05-01T12:00:00Z");
    assert_eq!(created(r#"<workbookPr date1904="1"/>"#), "2028-05-02T12:00:00Z");
    let time_of_day = outline(xlsx("", &rows.replace("45413.5", "0.5")));
    assert_eq!(time_of_day, ["2 created: \"0.5\" is not a date such as 2024-05-31 12:00:00"]);
}

#[test]
fn a_formula_needs_its_result_unless_it_spells_out_a_hyperlink() {
    let rows = r#"<row><c><f>HYPERLINK("https://a.example","Home")</f></c></row>
        <row><c t="str"><f>HYPERLINK("https://b.example/"&amp;C3)</f><v>https://b.example/1</v></c></row>
        <row><c t="str"><v>https://c.example</v></c><c><f>TODAY()</f></c></row>
        <row><c t="str"><v>https://d.example</v></c><c t="str"><f>""</f><v></v></c></row>
        <row><c><f>C5</f></c></row>"#;
    let expected = [
        "2 - https://a.example",
        "3 - https://b.example/1",
        "4 \"created\" is a formula that was never calculated",
        "5 - https://d.example",
        "6 \"url\" is a formula that was never calculated",
    ];
    assert_eq!(outline(xlsx("", rows)), expected);
}

#[test]
fn a_hyperlink_gives_the_url_unless_its_text_names_another() {
    let rows = [
        row(&["short url", "url"]),
        row(&[
            &linked("Open", "https://s.example/a"),
            &linked("Sale", "https://a.example/?a&amp;b"),
        ]),
        row(&[
            &linked("b", "https://b.example"),
            &linked("https://b.example", "https://B.example/"),
        ]),
        row(&["c", &linked("https://c.example/lo…", "https://c.example/long")]),
        row(&["d", &linked("https://d.example/new", "https://d.example/old")]),
    ];
    let expected = [
        "2 a https://a.example/?a&b",
        "3 b https://b.example",
        "4 c https://c.example/long",
        r#"5 the cell shows "https://d.example/new" but its hyperlink leads to "https://d.example/old""#,
    ];
    assert_eq!(outline(ods(&[("Links", &rows)])), expected);
}

#[test]
fn repeated_cells_and_rows_count_and_comments_do_not() {
    let gap = r#"<table:table-cell table:number-columns-repeated="2"/>"#;
    let commented = "<table:table-cell><office:annotation><text:p>Check</text:p></office:annotation><text:p>a</text:p></table:table-cell>";
    let repeated = |count: u32, row: String| {
        row.replacen("-row>", &format!(r#"-row table:number-rows-repeated="{count}">"#), 1)
    };
    let rows = [
        row(&["code", "shop", "town", "url"]),
        repeated(3, row(&[gap])),
        repeated(2, row(&[commented, gap, "https://a.example"])),
        repeated(1_048_570, row(&[r#"<table:table-cell table:number-columns-repeated="16384"/>"#])),
    ];
    assert_eq!(
        outline(ods(&[("Links", &rows)])),
        ["5 a https://a.example", "6 a https://a.example"]
    );
}

#[test]
fn visible_tables_are_read_and_the_other_sheets_are_named() {
    let table = |code: &str| [row(&["code", "url"]), row(&[code, "https://a.example"])];
    let (a, b, c, list) = (table("a"), table("b"), table("c"), [row(&["", "https://n.example"])]);
    let file = ods(&[("Notes", &list), ("One", &a), ("Empty", &[]), (".Old", &b), ("Two", &c)]);
    assert_eq!(outline(&file), ["2 a https://a.example", "2 c https://a.example"]);
    let said = notes(&file);
    for part in ["read: \"One\", \"Two\"", "\"url\": \"Notes\"", "not read: \".Old\""] {
        assert!(said.contains(part), "{said}");
    }

    let named = |name: &str| read_with(&file, &[name.into()], None);
    let only = |name: &str| named(name).unwrap().0.pop().unwrap().1.unwrap();
    assert_eq!(only(".old").code.unwrap(), "b");
    assert_eq!(only("Notes").url, "https://n.example");
    assert!(named("Three").unwrap_err().to_string().contains("it has \"Notes\", \"One\""));
}

#[test]
fn a_sheet_without_a_header_is_a_list_only_if_it_holds_nothing_else() {
    for cells in [&["https://a.example/1", "leaflet"][..], &["https://a.example/1,leaflet"]] {
        assert!(refusal(ods(&[("Links", &[row(cells)])])).contains("header"), "{cells:?}");
    }
}

#[test]
fn a_workbook_that_unpacks_to_too_much_is_refused() {
    let mut claims_much = ods(&[]);
    let entry = claims_much.windows(4).position(|bytes| bytes == b"PK\x01\x02").unwrap();
    claims_much[entry + 24..entry + 28].copy_from_slice(&(513_u32 << 20).to_le_bytes());
    assert!(refusal(claims_much).contains("more than 512 MiB"));

    let repeats = |what: &str, count: u32| {
        let row = row(&[&"x".repeat(400_000)]);
        let element = if what == "rows" { "<table:table-row" } else { "<table:table-cell" };
        let row =
            row.replace(element, &format!(r#"{element} table:number-{what}-repeated="{count}""#));
        refusal(ods(&[("Links", &[row])]))
    };
    assert!(repeats("rows", 1_000_000).contains("more than 512 MiB"));
    assert!(repeats("columns", 16_000).contains("more than 512 KiB"));
}

#[test]
fn what_is_damaged_or_no_workbook_is_refused_by_name() {
    let whole = ods(&[("Links", &[row(&["https://a.example"])])]);
    assert!(refusal(&whole[..whole.len() / 2]).contains("cut off"));
    assert!(refusal(archive(&[("links.csv", "url")])).contains("unpack it"));
    assert!(refusal(archive(&[("content.xml", "<text/>")])).contains("not a whole spreadsheet"));
    assert!(refusal(b"\xd0\xcf\x11\xe0").contains("password"));
}
