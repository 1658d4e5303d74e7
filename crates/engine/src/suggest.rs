//! "Did you mean" for mistyped names.

/// The candidate with the smallest case-insensitive edit distance from `input`, if that is within a third of its
/// length.
pub fn find_closest_match<'a>(input: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance takes time quadratic in the length.
    const MAX_INPUT_LENGTH: usize = 300;
    let input = Some(input).filter(|input| input.len() <= MAX_INPUT_LENGTH)?.to_lowercase();
    let max_distance = (input.chars().count() / 3).max(1);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(input.len()) <= 4 * max_distance)
        .map(|candidate| (strsim::osa_distance(&input, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= max_distance)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::find_closest_match;

    #[test]
    fn suggests_only_close_names() {
        let names = ["historian", "hmi", "web"];
        assert_eq!(find_closest_match("Histroian", names), Some("historian"));
        assert_eq!(find_closest_match("wbe", names), Some("web"));
        assert_eq!(find_closest_match(&"a".repeat(400), [&*"a".repeat(401)]), None);
        assert_eq!(find_closest_match("printer", names), None);
    }
}
