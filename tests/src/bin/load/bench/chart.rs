//! The chart of docs/performance.svg: each ratio as a bar against its target.
//!
//! It is drawn from the benchmark's saved output, so that sections which ran at different times can
//! share it.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::targets::PRESET;

/// Where the bars start, and the length of one that just meets its target.
const LEFT: f64 = 400.0;
const TARGET_WIDTH: f64 = 200.0;
/// Bars are cut off at this multiple of their target.
const LONGEST: f64 = 1.5;
const ROW_HEIGHT: usize = 26;

struct Bar<'a> {
    name: &'a str,
    caption: String,
    /// One at the target, and more is better, also where the target is an upper bound.
    share: f64,
    is_met: bool,
}

pub fn print(outputs: &[PathBuf]) -> Result<()> {
    let read = |path: &PathBuf| fs::read_to_string(path).context(path.display().to_string());
    print!("{}", draw(&outputs.iter().map(read).collect::<Result<Vec<_>>>()?.join("\n"))?);
    Ok(())
}

/// The bar of a line, if that is a target's row and has a ratio.
fn bar(line: &str) -> Option<Bar<'_>> {
    let cells: Vec<&str> = line.split('|').map(str::trim).collect();
    let ["", name, _, _, ratio, target, ""] = cells[..] else { return None };
    let (ratio, (target, verdict)) = (ratio.split_once('×')?.0, target.split_once("×, ")?);
    let (words, bound) = target.rsplit_once(' ')?;
    let share = ratio.replace(',', "").parse::<f64>().ok()? / bound.parse::<f64>().ok()?;
    Some(Bar {
        name,
        caption: format!("{ratio}×, for {target}×"),
        share: if words == "at least" { share } else { share.recip() },
        is_met: verdict == "met",
    })
}

fn draw(output: &str) -> Result<String> {
    // The presets' twelve rows would crowd out the rest.
    let bars: Vec<Bar> =
        output.lines().filter_map(bar).filter(|bar| !bar.name.starts_with(PRESET)).collect();
    ensure!(!bars.is_empty(), "found no ratio; give files that hold the output of scripts/bench");
    let (bottom, target) = (36 + ROW_HEIGHT * bars.len(), LEFT + TARGET_WIDTH);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 880 {}' font-family='sans-serif' \
         font-size='13'>\n<title>Each ratio against its target; a longer bar is better</title>\n\
         <rect width='100%' height='100%' fill='#fff'/>\n",
        bottom + 10
    );
    for (row, Bar { name, caption, share, is_met }) in bars.iter().enumerate() {
        let name = name.replace('&', "&amp;").replace('<', "&lt;");
        let (top, width) = (36 + ROW_HEIGHT * row, TARGET_WIDTH * share.min(LONGEST));
        let (name_x, caption_x, y) = (LEFT - 8.0, LEFT + LONGEST * TARGET_WIDTH + 10.0, top + 14);
        let fill = if *is_met { "#2f7d4f" } else { "#c9822b" };
        writeln!(svg, "<text x='{name_x}' y='{y}' text-anchor='end'>{name}</text>")?;
        writeln!(svg, "<rect x='{LEFT}' y='{top}' width='{width:.0}' height='18' fill='{fill}'/>")?;
        writeln!(svg, "<text x='{caption_x}' y='{y}'>{caption}</text>")?;
    }
    writeln!(svg, "<path d='M{target} 28V{bottom}' stroke='#222' stroke-dasharray='4 3'/>")?;
    writeln!(svg, "<text x='{target}' y='20' text-anchor='middle'>target</text>\n</svg>")?;
    Ok(svg)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::report::tests::example;

    #[test]
    fn each_ratio_of_a_report_is_a_bar_that_passes_the_line_if_it_is_met() {
        let more = "| Preset print / hash | 1/s | 1/s | 1.00× | at least 0.7×, met |\n\
                    | a < b | 9/s | 1/s | 9.00× | at least 1×, met |";
        let svg = draw(&(example("all") + more)).unwrap();
        assert_eq!(
            svg.lines().filter(|line| line.starts_with("<rect x")).collect::<Vec<_>>(),
            [
                "<rect x='400' y='36' width='220' height='18' fill='#2f7d4f'/>",
                "<rect x='400' y='62' width='167' height='18' fill='#c9822b'/>",
                "<rect x='400' y='88' width='143' height='18' fill='#c9822b'/>",
                "<rect x='400' y='114' width='300' height='18' fill='#2f7d4f'/>",
            ]
        );
        assert!(svg.contains(">0.700×, for at most 0.5×<") && svg.contains(">a &lt; b<"), "{svg}");
    }

    #[test]
    fn text_without_ratios_is_refused() {
        assert!(draw("| a | table | of | something | else |").is_err());
    }
}
