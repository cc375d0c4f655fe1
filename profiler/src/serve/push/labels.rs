//! The labels of a series, under Pyroscope's names and within its limits.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::period::Series;
use crate::model::Text;
use crate::usage::UsageError;

pub const SERVICE: &str = "service_name";
pub const HOST: &str = "host";
pub const POOL: &str = "pool";
pub const CONTAINER: &str = "container";
pub const CONTAINER_NAME: &str = "container_name";
pub const POD: &str = "pod";

/// Pyroscope takes 30. Six are above, two more go with each profile, and it adds some of its own.
const MAX_GIVEN: usize = 20;
const MAX_LENGTH: usize = 1024;

/// One `--label`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserLabel(String, String);

impl UserLabel {
    pub fn service(name: &str) -> Result<Self, String> {
        format!("{SERVICE}={name}").parse()
    }
}

impl FromStr for UserLabel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("give NAME=VALUE, such as env=production")?;
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if name.is_empty() || !is_word || name.starts_with(|c: char| c.is_ascii_digit()) {
            return Err("a label's name has only letters, digits and _, and doesn't start with a digit".into());
        }
        if name.starts_with("__") {
            return Err("names that start with __ are the receiver's own".into());
        }
        if value.is_empty() || name.len().max(value.len()) > MAX_LENGTH {
            return Err(format!("a label's name and value take 1 to {MAX_LENGTH} bytes each"));
        }
        Ok(Self(name.into(), value.into()))
    }
}

/// Those that the user gave. They win over what is detected.
pub struct UserLabels(BTreeMap<String, String>);

/// All of one series, sorted by name.
pub type LabelSet = BTreeMap<String, String>;

impl UserLabels {
    /// Of two with one name, the later counts.
    pub fn new(given: impl IntoIterator<Item = UserLabel>) -> Result<Self, UsageError> {
        let given: BTreeMap<_, _> = given.into_iter().map(|UserLabel(name, value)| (name, value)).collect();
        if given
            .keys()
            .filter(|name| ![SERVICE, HOST, POOL, CONTAINER, CONTAINER_NAME, POD].contains(&name.as_str()))
            .count()
            > MAX_GIVEN
        {
            return Err(UsageError(format!(
                "receivers limit a profile's labels; give --label at most {MAX_GIVEN} times"
            )));
        }
        Ok(Self(given))
    }

    pub(super) fn of(&self, host: &Text, series: &Series) -> LabelSet {
        let detected = [
            (HOST, host),
            (POOL, &series.pool),
            (CONTAINER, &series.container),
            (CONTAINER_NAME, &series.container_name),
            (POD, &series.pod),
        ];
        let detected = detected.into_iter().filter(|(_, value)| !value.is_empty());
        // A target chooses its pool's name.
        let cut = |value: &str| value[..value.floor_char_boundary(MAX_LENGTH)].to_owned();
        let mut labels: LabelSet = detected.map(|(name, value)| (name.into(), cut(value))).collect();
        labels.extend(self.0.clone());
        labels
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn given_labels_win_and_detected_ones_are_cut_or_left_out() {
        let given = UserLabels::new(["host=node-1", "query=a=b"].map(|text| text.parse().unwrap())).unwrap();
        let pool = Text::new("€".repeat(1000));
        let container = Text::default();
        let pod = Text::new("shop-0");
        let labels = given.of(&Text::new("web1"), &Series { pool, container_name: container.clone(), container, pod });
        let expected = [("host", "node-1"), ("pod", "shop-0"), ("pool", &"€".repeat(341)), ("query", "a=b")];
        assert_eq!(labels, expected.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
    }
}
