//! The scalar and list types of the model file, with their deserialisers and range checks.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use bagwatch_engine::model::ExploitProbability;
use bagwatch_engine::time::Micros;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::error::{ErrorPath, ValidationError};

/// A string, borrowed from the file unless it has escapes. In YAML, `007` and `true` keep their source text.
pub(super) struct Text<'a>(Cow<'a, str>);

/// A number, or NaN for any other scalar, so that validation can report it with its location.
#[derive(Clone, Copy)]
pub(super) struct Number(pub f64);

/// A list, or one item without the brackets.
pub(super) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

pub(super) type Names<'a> = OneOrMany<Text<'a>>;

/// The `groups` mapping, in the order of the file.
#[derive(Default)]
pub(super) struct Groups<'a>(pub Vec<(Text<'a>, Names<'a>)>);

/// Checks the value of `key`, if the file gives one.
pub(super) fn validate_probability(number: Option<Number>, key: &'static str) -> Result<Option<f64>, ValidationError> {
    number.map(|number| number.to_probability(key).with_path(key)).transpose()
}

/// Checks the value of `key`, if the file gives one: a finite number that is not negative.
pub(super) fn validate_non_negative(number: Option<Number>, key: &'static str) -> Result<Option<f64>, ValidationError> {
    match number {
        Some(Number(value)) if !(value.is_finite() && value >= 0.0) => {
            let help =
                |text: &str| get_decimal_comma_help(text).unwrap_or("write a plain number, such as `2.5`").into();
            Err(ValidationError::invalid_scalar(format!("`{key}` must be a number of 0 or more"), help).with_path(key))
        }
        _ => Ok(number.map(|number| number.0.abs())),
    }
}

/// Combines `p` with the daily `rate`, the value of `rate_key`.
pub(super) fn build_exploit_probability(
    p: f64,
    rate: Option<Number>,
    rate_key: &'static str,
    step: Option<Micros>,
) -> Result<ExploitProbability, ValidationError> {
    if rate.is_some() && step.is_none() {
        let help = "add a step length at the top of the model, such as `step: 5m`";
        return Err(ValidationError::new(format!("`{rate_key}` needs the length of a step"), help).with_path(rate_key));
    }
    Ok(ExploitProbability { p, per_day: validate_non_negative(rate, rate_key)? })
}

impl Number {
    pub fn to_probability(self, key: &str) -> Result<f64, ValidationError> {
        if (0.0..=1.0).contains(&self.0) {
            // `abs` turns -0 into 0.
            return Ok(self.0.abs());
        }
        let help = |text: &str| match text.trim_end_matches('%').trim().replace(',', ".").parse::<f64>() {
            Ok(percent) if percent <= 100.0 && (percent > 1.0 || percent >= 0.0 && text.ends_with('%')) => {
                format!("if you mean {percent}%, write `{}`", (percent * 1e10).round() / 1e12)
            }
            _ => get_decimal_comma_help(text).unwrap_or("write a plain number, such as `0.2` or `1e-4`").into(),
        };
        Err(ValidationError::invalid_scalar(format!("`{key}` must be a probability from 0 to 1"), help))
    }
}

fn get_decimal_comma_help(text: &str) -> Option<&'static str> {
    let is_number = text.contains(',') && text.replace(',', ".").parse::<f64>().is_ok();
    is_number.then_some("write decimals with a point, and thousands with no separator")
}

impl Text<'_> {
    /// Fails if the text is blank.
    pub fn into_name(self) -> Result<String, ValidationError> {
        if self.trim().is_empty() {
            return Err(ValidationError::new("a name cannot be empty", "write a name, or remove this entry"));
        }
        Ok(self.into())
    }

    /// For names that are compared with a log's fields, which are trimmed.
    pub fn into_trimmed_name(self) -> Result<String, ValidationError> {
        self.into_name().map(|name| name.trim().to_owned())
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl From<Text<'_>> for String {
    fn from(text: Text) -> Self {
        text.0.into_owned()
    }
}

impl<T> OneOrMany<T> {
    pub fn into_vec(self) -> Vec<T> {
        match self {
            Self::One(item) => vec![item],
            Self::Many(items) => items,
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextVisitor;
        impl<'de> Visitor<'de> for TextVisitor {
            type Value = Text<'de>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("text")
            }

            fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
                Ok(Text(text.into()))
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(Text(text.to_owned().into()))
            }
        }
        deserializer.deserialize_string(TextVisitor)
    }
}

/// A type that can be converted from a YAML scalar.
pub(super) trait Scalar: Sized {
    const EXPECTED: &'static str;
    fn from_text(text: &str) -> Self;
    fn from_number(number: f64) -> Result<Self, &'static str>;
}

impl Scalar for Number {
    const EXPECTED: &'static str = "a number";

    fn from_text(text: &str) -> Self {
        Self(text.trim().parse().unwrap_or(f64::NAN))
    }

    fn from_number(number: f64) -> Result<Self, &'static str> {
        Ok(Self(number))
    }
}

impl Scalar for Text<'_> {
    const EXPECTED: &'static str = "a name or a list of names";

    fn from_text(text: &str) -> Self {
        Self(text.to_owned().into())
    }

    /// Always fails: the source text is no longer available, and `007` differs from `7`.
    fn from_number(_: f64) -> Result<Self, &'static str> {
        Err("a name that is a number needs brackets here, as in `[007]`")
    }
}

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match OneOrMany::deserialize(deserializer)? {
            OneOrMany::One(number) => number,
            OneOrMany::Many(_) => Self(f64::NAN),
        })
    }
}

impl<'de, T: Scalar + Deserialize<'de>> Deserialize<'de> for OneOrMany<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrManyVisitor<T>(std::marker::PhantomData<T>);
        impl<'de, T: Scalar + Deserialize<'de>> Visitor<'de> for OneOrManyVisitor<T> {
            type Value = OneOrMany<T>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str(T::EXPECTED)
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(OneOrMany::One(T::from_text(text)))
            }

            fn visit_bool<E: Error>(self, value: bool) -> Result<Self::Value, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_f64<E: Error>(self, number: f64) -> Result<Self::Value, E> {
                T::from_number(number).map(OneOrMany::One).map_err(E::custom)
            }

            fn visit_u64<E: Error>(self, number: u64) -> Result<Self::Value, E> {
                self.visit_f64(number as f64)
            }

            fn visit_i64<E: Error>(self, number: i64) -> Result<Self::Value, E> {
                self.visit_f64(number as f64)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
                let items = std::iter::from_fn(|| list.next_element().transpose());
                items.collect::<Result<_, _>>().map(OneOrMany::Many)
            }
        }
        deserializer.deserialize_any(OneOrManyVisitor(std::marker::PhantomData))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Groups<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct GroupsVisitor;
        impl<'de> Visitor<'de> for GroupsVisitor {
            type Value = Groups<'de>;

            fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
                out.write_str("groups, such as `office: [pc1, pc2]`")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut groups: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| groups.next_entry().transpose()).collect::<Result<_, _>>().map(Groups)
            }
        }
        deserializer.deserialize_map(GroupsVisitor)
    }
}

macro_rules! inline_schema {
    ($type:ty, $schema:tt) => {
        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

inline_schema!(Text<'_>, {"type": ["string", "number"]});
inline_schema!(Number, {"type": "number"});
inline_schema!(OneOrMany<Number>, {"type": ["array", "number"], "items": {"type": "number", "minimum": 0, "maximum": 1}});
inline_schema!(Names<'_>, {"type": ["array", "string", "number"], "items": {"type": ["string", "number"]}});
inline_schema!(Groups<'_>, {
    "type": "object",
    "additionalProperties": {"type": ["array", "string", "number"], "items": {"type": ["string", "number"]}}
});
