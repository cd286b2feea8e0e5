//! Flame graphs as SVG.

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, TextTruncateDirection};

use crate::query::{Selection, View};
use crate::support::{grouped, printable};

const BRACKETED: Color = Color { r: 196, g: 200, b: 206 };
/// Ends inferno's script. Its search goes by this function, which gives the whole tooltip.
const SEARCH_IN_NAMES: &str =
    r#"g_to_func = (frame) => g_to_text(frame).replace(/ \([^(]*\)$/, "");</script>"#;

impl View<'_> {
    /// A self-contained SVG that zooms and searches in a browser.
    pub fn flame_graph(&self) -> String {
        let samples = self.sample_count();
        let title = match (self.selection, &self.profile.options().focus) {
            (Selection::Focus, Some(focus)) => format!("focus: {}", printable(focus)),
            (selection, _) => selection.name().into(),
        };
        let mut options = flamegraph::Options::default();
        options.title = title;
        options.count_name = self.profile.unit().into();
        options.subtitle = Some(format!(
            "{} {}, {} samples",
            grouped(self.sampled_weight()),
            self.profile.unit(),
            grouped(samples)
        ));
        options.min_width = self.profile.options().min_percent;
        render(&self.folded(), options, PaletteMap::default())
    }
}

/// Frames that the palette lacks get a colour by their name.
pub(crate) fn render(
    folded: &str,
    options: flamegraph::Options,
    mut palette: PaletteMap,
) -> String {
    let frames = folded
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .flat_map(|(stack, _)| stack.split(';'));
    for frame in frames.filter(|frame| frame.starts_with('[')) {
        palette.insert(frame, palette.get(frame).unwrap_or(BRACKETED));
    }
    let mut options = options;
    options.deterministic = true;
    // With the root at the bottom, one deep stack would leave the first screen empty.
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Left;
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 252, g: 252, b: 250 }));
    options.palette_map = Some(&mut palette);
    let mut svg = Vec::new();
    match flamegraph::from_lines(&mut options, folded.lines(), &mut svg) {
        Ok(()) => String::from_utf8_lossy(&svg).replacen("</script>", SEARCH_IN_NAMES, 1),
        Err(_no_stacks) => format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"100%\" height=\"60\">\
             <text x=\"10\" y=\"35\" font-family=\"monospace\">{}: no samples</text></svg>\n",
            html_escape::encode_text(&options.title)
        ),
    }
}
