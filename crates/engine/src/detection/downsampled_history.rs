//! A run's history, downsampled for plotting. Its memory does not grow with the number of steps.

use std::ops::RangeInclusive;

use super::Sensors;
use crate::events::{Event, EventKind};
use crate::model::NodeIndex;

const MAX_FRAMES: u64 = 180;
const MIN_FRAMES: u64 = 24;
/// Large networks get fewer frames, to stay near this many cells.
const TARGET_CELL_COUNT: u64 = 1 << 22;

/// One node during one frame.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HistoryCell {
    /// The highest P(compromised at a step | the evidence up to it) among the frame's steps.
    pub peak_probability: f64,
    /// Whether the node had an alert or a confirmation.
    pub has_alert: bool,
    /// Whether the node was reimaged.
    pub is_reimaged: bool,
}

/// The steps of a run, grouped into frames. The last step is a frame of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct DownsampledHistory {
    /// The number of steps in the run.
    pub step_count: u64,
    /// The number of steps per frame.
    pub stride: u64,
    /// For each frame, the highest expected number of compromised nodes among its steps.
    pub peak_compromised_counts: Vec<f64>,
    node_count: usize,
    /// By frame, then by node.
    cells: Vec<HistoryCell>,
}

impl DownsampledHistory {
    pub(super) fn new(node_count: usize, step_count: u64) -> Self {
        let max_frame_count = (TARGET_CELL_COUNT / node_count.max(1) as u64).clamp(MIN_FRAMES, MAX_FRAMES);
        let stride = step_count.saturating_sub(1).div_ceil(max_frame_count - 1).max(1);
        let frame_count = step_count.saturating_sub(1).div_ceil(stride) as usize + 1;
        let cells = vec![HistoryCell::default(); frame_count * node_count];
        Self { step_count, stride, peak_compromised_counts: vec![0.0; frame_count], node_count, cells }
    }

    /// The number of frames, at least 1.
    pub fn frame_count(&self) -> usize {
        self.peak_compromised_counts.len()
    }

    /// The steps that `frame` covers.
    pub fn frame_step_range(&self, frame: usize) -> RangeInclusive<u64> {
        if frame + 1 == self.frame_count() {
            return self.step_count..=self.step_count;
        }
        let preceding_step_count = frame as u64 * self.stride;
        preceding_step_count + 1..=(preceding_step_count + self.stride).min(self.step_count - 1)
    }

    /// The node's cell in each frame.
    pub fn iter_node_cells(&self, node: NodeIndex) -> impl Iterator<Item = HistoryCell> {
        self.cells[node as usize..].iter().step_by(self.node_count).copied()
    }

    /// Each node's highest probability at any step.
    pub fn compute_peak_probabilities(&self) -> Vec<f64> {
        let mut peaks = vec![0.0; self.node_count];
        for frame in self.cells.chunks(self.node_count.max(1)) {
            peaks.iter_mut().zip(frame).for_each(|(peak, cell)| *peak = cell.peak_probability.max(*peak));
        }
        peaks
    }

    /// Records the probabilities and the events of `step`.
    pub(super) fn record_step(&mut self, step: u64, probabilities: &[f64], events: &[Event], sensors: &Sensors) {
        let frame = if step == self.step_count { self.frame_count() - 1 } else { ((step - 1) / self.stride) as usize };
        self.peak_compromised_counts[frame] = self.peak_compromised_counts[frame].max(probabilities.iter().sum());
        let cells = &mut self.cells[frame * self.node_count..][..self.node_count];
        cells.iter_mut().zip(probabilities).for_each(|(cell, p)| cell.peak_probability = p.max(cell.peak_probability));
        let alerts = events.iter().filter(|event| !matches!(event.kind, EventKind::Clear { .. }));
        alerts.filter_map(|event| event.kind.observed_node()).for_each(|node| cells[node as usize].has_alert = true);
        sensors.iter_reimaged_nodes(events).for_each(|node| cells[node as usize].is_reimaged = true);
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::detection::{
        DetectOptions, InferenceLimits, TimelineEnd, TimelineOptions, detect, detect_with_downsampled_history,
    };
    use crate::events::{EventLog, SourceLocation};
    use crate::testing::{build_graph, create_rng};

    #[test]
    fn frames_match_peaks_and_events_of_full_history() {
        let model = build_graph(&[0.01, 0.0, 0.002], &[(0, 1, 0.05), (1, 2, 0.02)]);
        for step_count in [1, 2, 180, 181, 359, 360, 1000] {
            let mut rng = create_rng(step_count);
            let generate_event = |index: u64| {
                let (timestamp, node) = (rng.random_range(1..=step_count) as i64, rng.random_range(0..3));
                let kinds = [EventKind::Reimage { node }, EventKind::Confirmed { node: 0 }];
                Event { timestamp, run: 0, kind: kinds[index as usize % 2], location: SourceLocation::default() }
            };
            let log = EventLog { events: (0..step_count / 8).map(generate_event).collect(), ..EventLog::default() };
            let timeline_options = TimelineOptions { end: TimelineEnd::Step(step_count), ..TimelineOptions::default() };
            let options = DetectOptions {
                timeline_options,
                keeps_history: true,
                forecast: None,
                limit: InferenceLimits::default(),
            };
            let full_detection = detect(&model, log.clone(), options, &mut |_, _| {}).unwrap();
            let (downsampled_detection, history) =
                detect_with_downsampled_history(&model, log.clone(), options, &mut |_, _| {}).unwrap();
            assert_eq!(downsampled_detection.runs, full_detection.runs);
            let frames = || (0..history.frame_count()).map(|frame| history.frame_step_range(frame));
            assert!(frames().flatten().eq(1..=step_count) && frames().count() <= 180);
            let sums: Vec<f64> =
                full_detection.runs[0].iter_steps().map(|(_, probabilities)| probabilities.iter().sum()).collect();
            let totals = frames().map(|step_range| step_range.map(|step| sums[step as usize - 1]).fold(0.0, f64::max));
            assert_eq!(history.peak_compromised_counts, totals.collect::<Vec<_>>());
            for node in 0..3 {
                let compute_expected_cell = |step_range: RangeInclusive<u64>| {
                    let steps = full_detection.runs[0].iter_steps().filter(|(step, _)| step_range.contains(step));
                    let has_event =
                        |kind| log.events.iter().any(|e| e.kind == kind && step_range.contains(&(e.timestamp as u64)));
                    HistoryCell {
                        peak_probability: steps
                            .map(|(_, probabilities)| probabilities[node as usize])
                            .fold(0.0, f64::max),
                        has_alert: has_event(EventKind::Confirmed { node }),
                        is_reimaged: has_event(EventKind::Reimage { node }),
                    }
                };
                assert!(
                    history.iter_node_cells(node).eq(frames().map(compute_expected_cell)),
                    "{step_count} steps, node {node}"
                );
            }
        }
    }
}
