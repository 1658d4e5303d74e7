//! `bagwatch._native`, which the Python package in `python/bagwatch` wraps. It only converts values.
#![cfg(feature = "extension")]

mod convert;
mod filter;
mod job_result;
mod jobs;
mod keywords;
mod model;
mod tables;
mod thread_pool;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::jobs::{
        advise, detect, evaluate, evaluate_shard, explain, import_model, learn, risk, risk_cases, risk_compiled,
        samples, sensitivity, sensitivity_shard, simulate,
    };
    #[pymodule_export]
    use crate::{filter::Filter, job_result::JobResult, model::Model};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
