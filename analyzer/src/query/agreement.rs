//! How often the counted stack and the unwinder agreed at a view's samples, and where they did not.
//! `docs/counted.md` says how to read the result.

use serde::Serialize;

use super::selection::Selection;
use super::view::View;
use crate::raw::PlaceId;
use crate::support::{heaviest_first, percent};

const MOST_DIFFERENCES: usize = 20;

/// `docs/numbers.md` explains the fields.
#[derive(Serialize)]
pub struct Agreement {
    pub compared: u64,
    pub percent: f64,
    same: u64,
    same_so_far: u64,
    pub differences: Vec<Difference>,
}

#[derive(Serialize)]
pub struct Difference {
    pub function: Option<String>,
    counted_caller: Option<String>,
    walked_caller: Option<String>,
    samples: u64,
}

impl View<'_> {
    /// `None` if no stacks were compared, and for the focus.
    pub(crate) fn agreement(&self) -> Option<Agreement> {
        let (profile, names) = (self.profile, &self.profile.model.names);
        let counts = profile.tally().counts.as_ref()?.by_path.as_ref()?;
        let phases =
            Vec::from_iter(self.selection.phase_indexes().map(|phase| &counts.agreements[phase]));
        let name = |place: Option<PlaceId>| {
            let function = names.sites[names.site_of(place?) as usize].frames[0].function;
            Some(names.functions[function as usize].text(!profile.options().no_demangle))
        };
        let differences = phases.iter().flat_map(|it| &it.differences);
        let differences =
            heaviest_first(differences.map(|(places, &samples)| (places.map(name), samples)));
        let same = phases.iter().map(|it| it.same).fold(0, u64::saturating_add);
        let same_so_far = phases.iter().map(|it| it.same_so_far).fold(0, u64::saturating_add);
        let agreeing = same.saturating_add(same_so_far);
        let compared = differences.iter().map(|it| it.1).fold(agreeing, u64::saturating_add);
        let differences = differences.into_iter().take(MOST_DIFFERENCES).map(
            |([function, counted_caller, walked_caller], samples)| Difference {
                function,
                counted_caller,
                walked_caller,
                samples,
            },
        );
        (compared > 0 && self.selection != Selection::Focus).then(|| Agreement {
            compared,
            percent: percent(agreeing, compared),
            same,
            same_so_far,
            differences: differences.collect(),
        })
    }
}
