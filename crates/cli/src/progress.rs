//! Progress bars. They are drawn on standard error, and only where that is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const BYTES: &str = "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left";
const LINKS: &str = "{msg} {wide_bar} {human_pos}/{human_len} links, {eta} left";
const COUNTER: &str = "{msg} {human_pos} links";

pub fn bytes(doing: &'static str, total: u64) -> ProgressBar {
    bar(doing, BYTES, total)
}

pub fn links(doing: &'static str, total: u64) -> ProgressBar {
    bar(doing, LINKS, total)
}

/// For links whose number is not known in advance.
pub fn counter(doing: &'static str) -> ProgressBar {
    bar(doing, COUNTER, 0)
}

fn bar(doing: &'static str, template: &str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates above are valid");
    let bar = ProgressBar::new(total).with_style(style).with_message(doing);
    bar.with_finish(ProgressFinish::AndClear)
}
