//! Options whose value is one of a few keywords.

use std::str::FromStr;

/// An enum that is parsed from a keyword. The parse error lists the keywords.
pub trait Keyword: FromStr<Err = String> + Copy + Send + Sync + 'static {
    /// For each variant, its keyword followed by any aliases, and its description.
    const KEYWORDS: &[(&[&str], &str)];
}

/// Defines an enum with `FromStr`, `Display` and [`Keyword`]. A variant's doc comment is its description.
#[macro_export]
macro_rules! keyword_enum {
    ($(#[$meta:meta])* pub enum $name:ident {
        $(#[doc = $description:literal] $variant:ident = $keyword:literal $(| $alias:literal)?,)+
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[doc = $description] $variant,)+
        }

        impl $crate::options::Keyword for $name {
            const KEYWORDS: &[(&[&str], &str)] = &[$((&[$keyword $(, $alias)?], $description.trim_ascii()),)+];
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<Self, String> {
                match text {
                    $($keyword $(| $alias)? => Ok(Self::$variant),)+
                    _ => Err(format!("expected one of {}", [$($keyword),+].join(", "))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                out.write_str([$($keyword),+][*self as usize])
            }
        }
    };
}
