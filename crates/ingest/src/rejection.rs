//! Why a row did not become an event.

pub(crate) enum Rejection {
    /// The row is incomplete or corrupt, for this reason. It is counted and skipped.
    Malformed(&'static str),
    /// The row is well formed, but one value is invalid. This is an error in a file.
    InvalidValue(Box<InvalidValue>),
}

pub(crate) struct InvalidValue {
    /// The value's index in a [`RawRecord`](crate::record::RawRecord).
    pub column_index: usize,
    pub message: String,
    pub help: String,
    /// Whether the value may be a prefix of a valid one.
    pub may_be_truncated: bool,
}

impl Rejection {
    pub fn with_may_be_truncated(mut self, may_be_truncated: bool) -> Self {
        if let Self::InvalidValue(invalid_value) = &mut self {
            invalid_value.may_be_truncated = may_be_truncated;
        }
        self
    }
}
