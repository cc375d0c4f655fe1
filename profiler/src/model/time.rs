//! The time of day.

use std::time::Duration;

use jiff::{Timestamp, ZonedDateTime, civil};

/// Microseconds since the Unix epoch; zero where the source keeps no times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }

    pub fn plus(self, length: Duration) -> Self {
        Self(self.0.saturating_add(length.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    pub fn minus(self, length: Duration) -> Self {
        Self(self.0.saturating_sub(length.as_micros().try_into().unwrap_or(u64::MAX)))
    }

    /// `None` past the year 9999.
    pub fn timestamp(self) -> Option<Timestamp> {
        Timestamp::from_microsecond(self.0.try_into().ok()?).ok()
    }

    /// From an age or a clock time, as a user types it.
    pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Self, &'static str> {
        instant_before(text, now)
            .map(|instant| Self(instant.as_microsecond().try_into().unwrap_or(0)))
            .ok_or("give an age such as 10m, or a time such as 14:30, '2026-03-01 14:30' or 2026-03-01T14:30Z")
    }
}

/// Times without an offset are local, and a time of day is the latest that has passed.
fn instant_before(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Ok(age) = humantime::parse_duration(text.trim_end_matches(" ago")) {
        return now.timestamp().checked_sub(age).ok();
    }
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    if let Ok(local) = text.parse::<civil::DateTime>() {
        return Some(local.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp());
    }
    // Without a colon, "10" would pass for ten o'clock when an age lacks its unit.
    let time = text.parse::<civil::Time>().ok().filter(|_| text.contains(':'))?;
    let today = now.with().time(time).build().ok()?;
    Some(if today > *now { today.yesterday().ok()? } else { today }.timestamp())
}

#[cfg(test)]
mod tests {
    use super::instant_before;

    #[test]
    fn a_moment_is_an_age_or_a_clock_time() {
        let now = "2026-03-01T12:00+02:00[+02:00]".parse().unwrap();
        let instant = |text| instant_before(text, &now).map(|instant| instant.to_string());
        assert_eq!(instant("90m").unwrap(), "2026-03-01T08:30:00Z");
        assert_eq!(instant("11:15").unwrap(), "2026-03-01T09:15:00Z");
        assert_eq!(instant("23:00").unwrap(), "2026-02-28T21:00:00Z");
        assert_eq!(instant("2026-01-05 06:00").unwrap(), "2026-01-05T04:00:00Z");
        assert_eq!(instant("2026-01-05T06:00Z").unwrap(), "2026-01-05T06:00:00Z");
        assert_eq!(instant("10"), None);
    }
}
