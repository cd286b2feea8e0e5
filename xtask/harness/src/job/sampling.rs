//! What is sampled: the flags that say so, and the events that follow from them.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use qperf_format::cache::{CacheModel, Level};
use qperf_format::event::{Event, EventKind, MAX_EVENTS, MAX_PERIOD};
use qperf_format::phase::Phase;
use qperf_format::settings::{Callchain, MAX_DEPTH};
use qperf_format::timing::MAX_TIMED;

use super::cache::{self, CacheFlags};
use super::event::{EventFlag, EventName, EventSettings, MAX_FREQUENCY, argument_index};
use super::timed::{LockFlag, TraceFlag};
use crate::error::UsageError;

const DEFAULT_PERIOD: u64 = 100_000;
/// For misses in a first level, and for those in the last or the TLB, which are rarer.
const DEFAULT_MISS_PERIODS: [u64; 2] = [1000, 100];
const DEFAULT_MAX_DEPTH: u32 = 256;
const MAX_SCHEDULES: i64 = 100;
const DEFAULT_FREQUENCY: u64 = 1000;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

const EVENT_HELP: &str = "What is sampled: instructions, wall, mmio, call:FN, off-cpu, trap, or from a model \
    l1i-miss, l1d-miss, ll-miss, tlb-miss or cycles. Repeat it to record several in one run. Add ,period=N or ,weight=argN to set those for one event [default: instructions]";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SamplingFlags {
    /// instructions (default), cycles, wall, or see `events`; repeatable
    #[arg(long, value_name = "NAME", long_help = EVENT_HELP)]
    pub event: Vec<EventFlag>,

    /// Time every call of it, by an argument if one is named; repeatable
    #[arg(long, value_name = "FN[:argN]")]
    pub trace: Vec<TraceFlag>,

    /// Time the waits and holds of these functions' locks; repeatable
    #[arg(long, value_name = "ACQUIRE,RELEASE", hide_short_help = true)]
    pub lock: Vec<LockFlag>,

    /// Sample host time, this many times a second
    #[arg(long, value_name = "HZ", hide_short_help = true, conflicts_with = "period", value_parser = clap::value_parser!(u64).range(1..=MAX_FREQUENCY))]
    pub freq: Option<u64>,

    /// Weigh each call by an argument, such as arg0
    #[arg(long, value_name = "ARG", hide_short_help = true, value_parser = argument_index)]
    pub weight: Option<u8>,

    /// Events per sample [default: 100000 instructions, or every access or call]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=MAX_PERIOD))]
    pub period: Option<u64>,

    /// How stacks are walked [default: auto]
    #[arg(long, value_name = "HOW", hide_short_help = true, value_parser = PossibleValuesParser::new(Callchain::ALL.map(Callchain::name))
        .map(|name| Callchain::ALL.into_iter().find(|how| how.name() == name).expect("a listed name")))]
    pub callchain: Option<Callchain>,

    /// The most frames in a stack [default: 256]
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_DEPTH)))]
    pub max_depth: Option<u32>,

    /// Make the run repeatable, instruction for instruction
    #[arg(long)]
    pub deterministic: bool,

    /// Make N deterministic runs, each shifted in its own way; their spread is the error in diff and check
    #[arg(long, value_name = "N", hide_short_help = true, value_parser = schedule_count())]
    pub schedules: Option<u32>,

    /// Count every instruction and function entry, as well as sampling
    #[arg(long)]
    pub exact: bool,

    /// Record this phase alone, and let the others run at full speed
    #[arg(long, value_name = "PHASE", hide_short_help = true, value_parser = PossibleValuesParser::new(Phase::ALL.map(Phase::name))
        .map(|name| Phase::ALL.into_iter().find(|phase| phase.name() == name).expect("a listed name")))]
    pub only: Option<Phase>,

    #[command(flatten)]
    pub model: CacheFlags,
}

#[derive(Clone, Debug)]
pub struct Sampling {
    /// Never empty.
    pub events: Vec<SampledEvent>,
    pub traces: Vec<TraceFlag>,
    pub locks: Vec<LockFlag>,
    pub callchain: Callchain,
    pub max_depth: u32,
    pub deterministic: bool,
    /// At least 1.
    pub schedules: u32,
    pub exact: bool,
    /// The one phase to record.
    pub only: Option<Phase>,
    /// Set if an event comes from it.
    pub cache: Option<CacheModel>,
}

#[derive(Clone, Debug)]
pub struct SampledEvent {
    pub event: Event,
    /// For a call, the function as the user named it, and the argument that it weighs.
    pub call: Option<(String, Option<u8>)>,
}

impl Sampling {
    /// Typed events replace the stored ones. An event that both have keeps its stored settings,
    /// except for those that were typed.
    pub(super) fn merge(typed: &SamplingFlags, stored: &SamplingFlags) -> Result<Self, UsageError> {
        let stored_events = stored.events();
        let mut events = match typed.event.is_empty() && typed.freq.is_none() {
            true => stored_events.iter().map(|it| bare(it.name.clone())).collect(),
            false => typed.events(),
        };
        check_list(&events)?;
        let names = |events: &[EventFlag]| Vec::from_iter(events.iter().map(|it| it.name.clone()));
        let is_same_list = names(&events) == names(&stored_events);
        let stored_events = stored.with_common_settings(stored_events);
        events = typed.with_common_settings(events);
        typed.check_common_settings(&events)?;
        if is_same_list {
            stored.check_common_settings(&stored_events)?;
        }

        let exact = typed.exact || stored.exact;
        let mut sampled = Vec::<SampledEvent>::new();
        for (index, EventFlag { name, settings }) in events.into_iter().enumerate() {
            let namesake = match is_same_list {
                true => stored_events.get(index),
                false => stored_events.iter().find(|it| it.name == name),
            };
            let settings = settings.or(namesake.map(|it| it.settings).unwrap_or_default());
            let next = SampledEvent::new(name, settings, exact)?;
            if sampled.iter().any(|earlier| earlier.event.name == next.event.name) {
                return Err(UsageError::RepeatedEvent(next.event.name));
            }
            sampled.push(next);
        }
        let schedules = typed.schedules.or(stored.schedules).unwrap_or(1);
        if schedules > 1 && sampled[0].event.kind == EventKind::Wall {
            return Err(UsageError::SchedulesOfWall);
        }
        let kinds = Vec::from_iter(sampled.iter().map(|it| it.event.kind));
        Self {
            cache: cache::model(&typed.model, &stored.model, &kinds)?,
            events: sampled,
            traces: if typed.trace.is_empty() { &stored.trace } else { &typed.trace }.clone(),
            locks: if typed.lock.is_empty() { &stored.lock } else { &typed.lock }.clone(),
            callchain: typed.callchain.or(stored.callchain).unwrap_or(Callchain::Auto),
            max_depth: typed.max_depth.or(stored.max_depth).unwrap_or(DEFAULT_MAX_DEPTH),
            deterministic: typed.is_deterministic() || stored.is_deterministic(),
            schedules,
            exact,
            only: typed.only.or(stored.only),
        }
        .with_timing_checked()
    }

    /// Whether the run has spans.
    pub fn is_timed(&self) -> bool {
        self.traces.len() + self.locks.len() > 0
            || self.has(EventKind::OffCpu)
            || self.has(EventKind::Trap)
    }

    pub fn has(&self, kind: EventKind) -> bool {
        self.events.iter().any(|sampled| sampled.event.kind == kind)
    }

    fn with_timing_checked(self) -> Result<Self, UsageError> {
        let (traces, locks) = (&self.traces, &self.locks);
        if traces.len().max(locks.len()) > MAX_TIMED {
            return Err(UsageError::TooManyTimed);
        }
        let traced = Vec::from_iter(traces.iter().map(|it| &it.function));
        let pairs = Vec::from_iter(locks.iter().map(|it| &it.functions));
        let twice = (repeated(&traced).map(|it| ("--trace", (*it).clone())))
            .or(repeated(&pairs).map(|it| ("--lock", it.join(","))));
        match twice {
            Some((flag, name)) => Err(UsageError::RepeatedTimed { flag, name }),
            None if self.is_timed() && self.has(EventKind::Wall) => Err(UsageError::WallWithTimed),
            None => Ok(self),
        }
    }

    pub fn event_names(&self) -> Vec<&str> {
        self.events.iter().map(|sampled| sampled.event.name.as_str()).collect()
    }
}

impl SamplingFlags {
    pub fn is_deterministic(&self) -> bool {
        self.deterministic || self.schedules.is_some()
    }

    /// With no `--event`, it is `--freq` that asks for host time.
    fn events(&self) -> Vec<EventFlag> {
        match (&self.event[..], self.freq) {
            ([], None) => vec![bare(EventName::Instructions)],
            ([], Some(_)) => vec![bare(EventName::Wall)],
            (events, _) => events.into(),
        }
    }

    /// Gives `--period`, `--freq` and `--weight` to the events that they are for. A period that suits
    /// instructions or cycles would miss nearly all of any other event, so beside those it gets none.
    fn with_common_settings(&self, mut events: Vec<EventFlag>) -> Vec<EventFlag> {
        let has_clock = events.iter().any(|it| it.name.is_clock());
        let is_alone = events.len() == 1;
        for EventFlag { name, settings } in &mut events {
            *settings = settings.or(EventSettings {
                period: self.period.filter(|_| {
                    name.is_clock() || !has_clock && (*name != EventName::OffCpu || is_alone)
                }),
                frequency: self.freq,
                weight: self.weight.filter(|_| matches!(name, EventName::Call(_))),
            });
        }
        events
    }

    fn check_common_settings(&self, events: &[EventFlag]) -> Result<(), UsageError> {
        match self.weight.is_some()
            && !events.iter().any(|it| matches!(it.name, EventName::Call(_)))
        {
            true => Err(UsageError::WeightWithoutCall),
            false => Ok(()),
        }
    }
}

impl SampledEvent {
    fn new(name: EventName, settings: EventSettings, exact: bool) -> Result<Self, UsageError> {
        let EventSettings { period, frequency, weight } = settings;
        let event = match &name {
            EventName::Wall if period.is_some() => return Err(UsageError::PeriodForWall),
            EventName::Wall if exact => return Err(UsageError::ExactWall),
            EventName::Wall => {
                Event::wall(NANOS_PER_SECOND / frequency.unwrap_or(DEFAULT_FREQUENCY))
            }
            _ if frequency.is_some() => return Err(UsageError::FrequencyWithoutWall),
            EventName::Instructions => Event::instructions(period.unwrap_or(DEFAULT_PERIOD), exact),
            EventName::Mmio => Event::mmio(period.unwrap_or(1)),
            EventName::OffCpu if period.is_some() => return Err(UsageError::PeriodForOffCpu),
            EventName::OffCpu => Event::off_cpu(),
            EventName::Trap => Event::trap(period.unwrap_or(1)),
            EventName::Miss(level) => {
                let is_rare = matches!(level, Level::Last | Level::Tlb);
                Event::miss(
                    *level,
                    period.unwrap_or(DEFAULT_MISS_PERIODS[usize::from(is_rare)]),
                    true,
                )
            }
            EventName::Cycles => Event::cycles(period.unwrap_or(DEFAULT_PERIOD), true),
            EventName::Call(function) => Event::call(function, weight, period.unwrap_or(1)),
        };
        if exact && event.kind.is_discrete() && event.period > 1 {
            return Err(UsageError::ExactWithPeriod(event.name));
        }
        match name {
            EventName::Call(function) => Ok(Self { event, call: Some((function, weight)) }),
            _ if weight.is_some() => Err(UsageError::WeightWithoutCall),
            _ => Ok(Self { event, call: None }),
        }
    }
}

pub fn schedule_count() -> impl TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=MAX_SCHEDULES)
}

fn repeated<T: PartialEq>(items: &[T]) -> Option<&T> {
    items.iter().enumerate().find(|(index, item)| items[..*index].contains(item)).map(|it| it.1)
}

fn bare(name: EventName) -> EventFlag {
    EventFlag { name, settings: EventSettings::default() }
}

fn check_list(events: &[EventFlag]) -> Result<(), UsageError> {
    let is_wall = |event: &EventFlag| event.name == EventName::Wall;
    match events.len() {
        count if count > MAX_EVENTS => Err(UsageError::TooManyEvents(count)),
        _ if events.iter().any(is_wall) && !events.iter().all(is_wall) => {
            Err(UsageError::WallWithOthers)
        }
        _ => Ok(()),
    }
}
