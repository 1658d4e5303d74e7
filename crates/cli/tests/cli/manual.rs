//! Completions and manual pages.

use crate::TestDirectory;

#[test]
fn completions_and_manual_list_commands_and_options() {
    let directory = TestDirectory::copy_of("examples/plant");
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        assert!(directory.run_text(&format!("completions {shell}")).contains("silent-after"), "{shell}");
    }
    assert!(directory.run_text("manual").contains("bagwatch\\-detect(1)"));
    directory.run_text("manual -o man1");
    assert!(directory.read("man1/bagwatch-detect.1").contains("\\-\\-history"));
}
