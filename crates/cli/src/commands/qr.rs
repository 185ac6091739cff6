//! `linkraft qr`: drawn here for the terminal, and by the server for image files.

use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use linkraft_client::QrFormat;
use qrcode::QrCode;
use qrcode::render::unicode::Dense1x2;
use serde_json::json;

use super::link::Target;
use crate::Usage;
use crate::output::{self, Output};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Save it to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// [default: the file's extension, or text]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// About how wide an image is
    #[arg(long, value_name = "PIXELS")]
    size: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    #[value(alias = "txt")]
    Text,
    Svg,
    Png,
}

pub fn run(args: &Args, out: &Output) -> Result<()> {
    let on_terminal = args.output.is_none() && io::stdout().is_terminal();
    let format = match (args.format, &args.output) {
        (Some(format), _) => format,
        (None, None) => Format::Text,
        (None, Some(file)) => {
            let extension = file.extension().unwrap_or_default().to_string_lossy();
            let unknown = |_| Usage("end the file's name in .svg or .png, or give --format".into());
            Format::from_str(&extension, true).map_err(unknown)?
        }
    };
    if format == Format::Png && args.output.is_none() && (on_terminal || out.json) {
        bail!(Usage("a PNG is not text; save it with --output FILE".into()));
    }
    let (client, code) = args.target.find()?;
    let short_url = client.get(&code)?.short_url;
    let image = match format {
        Format::Text => text(&short_url, on_terminal && !out.json)?.into_bytes(),
        Format::Svg => client.qr(&code, QrFormat::Svg, args.size)?,
        Format::Png => client.qr(&code, QrFormat::Png, args.size)?,
    };
    if let Some(file) = &args.output {
        fs::write(file, image).with_context(|| format!("cannot write {}", file.display()))?;
        let said = format!("Saved the QR code of {short_url} to {}", file.display());
        let result = json!({"short_url": short_url, "file": file.to_string_lossy()});
        return out.show(&result, || output::safe(&said).into());
    }
    if out.json {
        let result = json!({"short_url": short_url, "image": String::from_utf8_lossy(&image)});
        return out.show(&result, String::new);
    }
    out.bytes(&image)
}

/// Light modules are drawn as blocks. With `coloured`, that holds on a light background too.
fn text(short_url: &str, coloured: bool) -> Result<String> {
    let code = QrCode::new(short_url).context("the short URL does not fit in a QR code")?;
    let drawing = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    let (on, off) = if coloured { ("\x1b[97;40m", "\x1b[0m") } else { ("", "") };
    Ok(drawing.lines().map(|line| format!("{on}{line}{off}\n")).collect())
}
