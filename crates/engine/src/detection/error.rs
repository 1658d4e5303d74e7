//! Detection errors, each with a suggested fix.

use super::MAX_STEPS;
use crate::model::Model;
use crate::time::{Micros, SECOND, format_duration};
use crate::units::{format_bytes, format_log2_bytes};

/// The reason that a model or a log cannot be filtered.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DetectError {
    /// The model has a general discrete node, which only static inference supports.
    #[error("node `{node}` has a table, which has no meaning over time")]
    UnsupportedTableNode {
        /// The id of the first such node.
        node: String,
    },
    /// Exact filtering was requested and exceeds the memory limit.
    #[error(
        "{node_count} nodes are connected to each other (`{example_node}` is one): filtering them exactly needs {} of \
         memory, and the limit is {}",
        format_log2_bytes(*log2_bytes),
        format_bytes(*max_bytes)
    )]
    ComponentTooLarge {
        /// The size of the largest connected component.
        node_count: usize,
        /// The id of a node in that component.
        example_node: String,
        /// The base-2 logarithm of the required memory.
        log2_bytes: f64,
        /// The memory limit.
        max_bytes: f64,
    },
    /// Exact filtering was requested and exceeds the time limit per step.
    #[error(
        "{node_count} nodes are connected by many loops (`{example_node}` is one): filtering them exactly needs \
         about {} per step and {} of memory",
        format_duration(seconds_per_step * SECOND as f64),
        format_bytes(*bytes)
    )]
    ComponentTooSlow {
        /// The size of the largest connected component.
        node_count: usize,
        /// The id of a node in that component.
        example_node: String,
        /// The estimated time on one core.
        seconds_per_step: f64,
        /// The required memory.
        bytes: f64,
    },
    /// The approximate filter exceeds the memory limit.
    #[error("the model's edges need {} of memory, and the limit is {}", format_bytes(*bytes), format_bytes(*max_bytes))]
    TooManyEdges {
        /// An upper bound on the required memory.
        bytes: f64,
        /// The memory limit.
        max_bytes: f64,
    },
    /// A timestamp or a duration was given for a model without a step length.
    #[error("times cannot be converted to steps, because the model has no `step`")]
    NoStepLength,
    /// An end time was given for a log with step numbers.
    #[error("an end time was given, but the log has step numbers and no timestamps")]
    NoTimestamps,
    /// The end time precedes step 1.
    #[error("the end time is {} before the log's first record", format_duration(*gap as f64))]
    EndsBeforeStart {
        /// The duration from the end time to the first record.
        gap: Micros,
    },
    /// A few timestamps are far from all others, which suggests a wrong clock or year.
    #[error("{location}: this time is {gap} {side} the rest of the log{}", format_other_outliers(*other_count))]
    TimestampOutlier {
        /// The file and line of the outlier nearest to the other records.
        location: String,
        /// The formatted length of the gap.
        gap: String,
        /// `before` or `after`.
        side: &'static str,
        /// The number of further outliers on that side.
        other_count: usize,
    },
    /// A run or a forecast exceeds [`MAX_STEPS`].
    #[error("{cause} makes {step_count} steps, and the limit is {MAX_STEPS}")]
    TooManySteps {
        /// The option or row that determines the length.
        cause: String,
        /// The resulting length.
        step_count: u64,
    },
    /// The history or the smoother's checkpoints exceed the memory limit.
    #[error("the history needs {} of memory, and the limit is {}", format_bytes(*bytes), format_bytes(*max_bytes))]
    HistoryTooLarge {
        /// The required memory.
        bytes: f64,
        /// The memory limit.
        max_bytes: f64,
    },
    /// An observation has zero likelihood under the model.
    #[error("{location}: {message}")]
    ImpossibleEvidence {
        /// The file and line of the observation, or its step if it has no row.
        location: String,
        /// The observation and the state that it contradicts.
        message: String,
        /// The model parameter to change.
        fix: String,
    },
}

fn format_other_outliers(count: usize) -> String {
    match count {
        0 => String::new(),
        1 => ", as is 1 more row".into(),
        _ => format!(", as are {count} more rows"),
    }
}

impl DetectError {
    /// Fails if any node of `model` has a table.
    pub(crate) fn reject_table_nodes(model: &Model) -> Result<(), Self> {
        let table_node = model.nodes.iter().find(|node| node.table.is_some());
        table_node.map_or(Ok(()), |node| Err(Self::UnsupportedTableNode { node: node.id.clone() }))
    }

    /// The next step for the user.
    pub fn help(&self) -> &str {
        match self {
            Self::UnsupportedTableNode { .. } => "give the node a `gate` and edges in place of its table",
            Self::ComponentTooLarge { .. } | Self::ComponentTooSlow { .. } => {
                "omit `--engine exact` to approximate the components that are too large"
            }
            Self::TooManyEdges { .. } => {
                "write edges between many OR nodes as one edge between groups, which costs far less"
            }
            Self::NoStepLength => "add a line such as `step: 5m` to the model",
            Self::NoTimestamps => "use --steps for this log",
            Self::EndsBeforeStart { .. } => "give a later --until, or omit it to end at the last record",
            Self::TimestampOutlier { .. } => "correct or remove the row; if the time is right, pass --allow-gaps",
            Self::TooManySteps { .. } => "correct the value, end earlier with --steps, or use a longer `step`",
            Self::HistoryTooLarge { .. } => "end earlier with --steps, use a longer `step`, or omit --history",
            Self::ImpossibleEvidence { fix, .. } => fix,
        }
    }
}
