//! Draws flame graphs as SVG, with inferno.

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::folded::folded_name;
use crate::query::{Selection, View};
use crate::support::{ROOT, Stacks, grouped, printable};

const PSEUDO_FRAME: Color = Color { r: 196, g: 200, b: 206 };
/// Appended to inferno's script, so that a search matches a frame's name and not its whole tooltip.
const SEARCH_IN_NAMES: &str =
    r#"g_to_func = (frame) => g_to_text(frame).replace(/ \([^(]*\)$/, "");</script>"#;

impl View<'_> {
    /// A self-contained SVG that zooms and searches in a browser.
    pub fn flame_graph(&self) -> String {
        let mut options = Options::default();
        options.title = match (self.selection, &self.profile.options().focus) {
            (Selection::Focus, Some(focus)) => format!("focus: {}", printable(focus)),
            _ => self.name(),
        };
        let [weight, samples] = [self.weight_of_stacks(), self.sample_count()].map(grouped);
        options.count_name = self.profile.unit().into();
        let method = if self.profile.counted.is_some() {
            "counted".into()
        } else {
            format!("{samples} samples")
        };
        options.subtitle = Some(format!("{weight} {}, {method}", self.profile.unit()));
        options.min_width = self.profile.options().min_percent;
        render(&self.stacks(folded_name), options, PaletteMap::default())
    }
}

/// Draws the SVG. A frame that `palette` lacks is coloured by name, or grey if it is like `[idle]`.
pub(crate) fn render(stacks: &Stacks, options: Options, mut palette: PaletteMap) -> String {
    // Inferno is slow on many stacks, so it is not given the frames that it would leave out.
    let totals = stacks.totals();
    let floor = (totals[ROOT] as f64 * options.min_width / 200.0) as u64;
    let folded = stacks.folded_text(|row| totals[row] >= floor || stacks.table.parent(row) == ROOT);
    for frame in stacks.names.iter().filter(|name| name.starts_with('[')) {
        palette.insert(frame, palette.get(frame).unwrap_or(PSEUDO_FRAME));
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
