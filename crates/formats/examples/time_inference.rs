//! Prints the minimum of three times, in seconds, to compile a network and compute its marginals, excluding loading.
//!
//! usage: time_inference NETWORK [NODE=STATE]...

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use bagwatch_engine::risk::{Observation, RiskOptions, compute_posterior};
use bagwatch_formats::networks;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let model = networks::read(Path::new(&arguments.next().ok_or("name a network")?))?;
    let observations: Vec<_> = arguments.map(|text| Observation::parse(&model, &text)).collect::<Result<_, _>>()?;
    let mut min_duration = Duration::MAX;
    for _ in 0..3 {
        let start = Instant::now();
        std::hint::black_box(compute_posterior(&model, &observations, RiskOptions::default(), &mut |_, _| {})?);
        min_duration = min_duration.min(start.elapsed());
    }
    println!("{}", min_duration.as_secs_f64());
    Ok(())
}
