//! The functions that compute a value from their arguments alone, with Heat's semantics.
//!
//! They also run on arguments that are partly unknown, to find mistakes early; the result is then
//! thrown away. Messages name types and never computed values, which may be secret.

mod budget;
mod lists;
mod maps;
mod operand;
mod repeat;
mod replace;
mod text;
mod url;

use serde_json::{Map, Value};
use undercroft_yaml::Span;

pub(crate) use self::budget::Budget;
pub(crate) use self::operand::Operand;
pub(crate) use self::replace::Strictness;
pub(crate) use self::url::check_part as check_url_part;
use crate::diagnostic::Problem;
use crate::python;

const AVAILABILITY_ZONE: &str = "nova";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Pure {
    Base64,
    Concat,
    ConcatUnique,
    Contains,
    Digest,
    Equals,
    Filter,
    FindInMap,
    GetAzs,
    /// Of one list of strings.
    Join,
    /// Of several lists, which may hold lists and mappings.
    JoinLists,
    MakeUrl,
    MapMerge,
    MapReplace,
    MemberListToMap,
    Repeat {
        permutations: bool,
        over_keys: bool,
    },
    Replace(Strictness),
    Select,
    Split,
    StrSplit,
}

impl Pure {
    /// `None` is a miss, for which Heat silently gives the empty string.
    pub(crate) fn apply(
        self,
        operands: &[Operand<'_>],
        mappings: &Map<String, Value>,
        budget: &mut Budget,
        at: Span,
    ) -> Result<Option<Value>, Problem> {
        let value = match (self, operands) {
            (Self::Select, [index, collection]) => {
                // JSON text is parsed, and two bytes of it can become a value.
                let text = collection.value.as_str().unwrap_or_default();
                budget.spend(1, text.len() + undercroft_memory::json_bytes(text.as_bytes()), at)?;
                return lists::select(*index, *collection)?.map(|found| budget.admit(found, at)).transpose();
            }
            // Heat takes user data as plain text, so this function encodes nothing.
            (Self::Base64, [text]) => text.text("the argument")?.into(),
            (Self::Concat | Self::ConcatUnique, [lists]) => {
                lists::concat(*lists, self == Self::ConcatUnique)?
            }
            (Self::Contains, [value, list]) => lists::contains(*value, *list)?.into(),
            (Self::Digest, [arguments]) => text::digest(*arguments)?,
            (Self::Equals, [a, b]) => (python::fingerprint(a.value) == python::fingerprint(b.value)).into(),
            (Self::Filter, [unwanted, list]) => lists::filter(*unwanted, *list)?,
            (Self::FindInMap, keys) => budget.admit(maps::find(mappings, keys)?, at)?,
            (Self::GetAzs, _) => Value::from([AVAILABILITY_ZONE]),
            (Self::Join | Self::JoinLists, [delimiter, lists @ ..]) => {
                text::join(*delimiter, lists, self == Self::JoinLists, budget)?
            }
            (Self::MakeUrl, [parts]) => budget.admit(url::make(*parts)?, at)?,
            (Self::MapMerge, [maps]) => maps::merge(*maps)?,
            (Self::MapReplace, [arguments]) => maps::replace(*arguments, budget)?,
            (Self::MemberListToMap, [key, value, members]) => maps::from_members(*key, *value, *members)?,
            (Self::Repeat { permutations, over_keys }, [for_each, template]) => {
                repeat::repeat(*for_each, *template, permutations, over_keys, budget)?
            }
            (Self::Replace(strictness), [replacements, text]) => {
                replace::replace(*replacements, *text, strictness, budget)?
            }
            (Self::Split, [delimiter, text]) => text::split(*delimiter, *text, budget)?.into(),
            (Self::StrSplit, [delimiter, text, index @ ..]) => {
                text::split_and_pick(*delimiter, *text, index.first().copied(), budget)?
            }
            _ => return Err(Problem::new(at, "this function has the wrong number of arguments")),
        };
        Ok(Some(value))
    }
}
