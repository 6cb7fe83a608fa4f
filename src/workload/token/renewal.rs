//! When an expiring token is renewed. Pure.
//!
//! The time is fixed once, by our clock, when the token arrives. A server's own clock and claims
//! can make a token look due from the start, and we would then renew it without end.

use std::time::Duration;

use jiff::Timestamp;

use super::Token;
use crate::cluster::grant::Renewal;
use crate::cluster::token;
use crate::cluster::validity::Validity;

/// Kubernetes issues no token for less.
pub const SHORTEST_TTL: Duration = Duration::from_mins(10);
/// However short a life a server grants, it is not asked more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);

/// Two thirds into the life that was asked for or the one that was granted, whichever is shorter.
pub(super) fn schedule(validity: Validity, ttl: Duration, now: Timestamp) -> Renewal {
    let granted = validity.lifetime().unwrap_or(validity.end.duration_since(now));
    let life = Duration::try_from(granted).unwrap_or(SHORTEST_TTL).min(ttl);
    let at = now.checked_add((life / 3 * 2).max(SHORTEST_PAUSE)).unwrap_or(Timestamp::MAX);
    Renewal { at: Timestamp::from_second(at.as_second()).unwrap_or(at), ttl_seconds: ttl.as_secs() }
}

/// A token that was issued under a longer `ttl` is due at once.
pub fn due(token: &Token, ttl: Duration) -> Timestamp {
    let scheduled = match token.grant.renewal {
        Some(renewal) => (renewal.ttl() <= ttl).then_some(renewal.at),
        // Format version 1 recorded no time.
        None => token::validity(token.value.expose()).and_then(|validity| {
            let longest = ttl.saturating_add(Duration::from_mins(1));
            let life = validity.lifetime().filter(|life| life.unsigned_abs() <= longest)?;
            validity.end.checked_sub(life / 3).ok()
        }),
    };
    scheduled.unwrap_or(Timestamp::UNIX_EPOCH)
}

/// How long a token's successor should live, or `None` if it never expires. A mistake in the
/// setting must not end renewal, so without a setting the successor lives as long again.
pub fn next_ttl(token: &Token, setting: Option<Duration>) -> Option<Duration> {
    let granted = token::validity(token.value.expose())?.lifetime().map(|life| life.unsigned_abs());
    let asked = token.grant.renewal.map(Renewal::ttl);
    Some(setting.or(asked).or(granted).unwrap_or_default().max(SHORTEST_TTL))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::grant::Grant;
    use crate::cluster::token::tests::jwt;

    const NOW: i64 = 100_000;
    const HOUR: Duration = Duration::from_hours(1);

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn token(renewal: Option<Renewal>) -> Token {
        let value = jwt(&json!({"iat": NOW, "exp": NOW + 3600})).into();
        Token { value, grant: Grant { renewal, ..Grant::default() } }
    }

    #[test]
    fn a_new_token_is_never_due_at_once() {
        for (case, start, end, pause) in [
            ("as asked", Some(0), 3600, 2400),
            ("shorter", Some(0), 900, 600),
            ("longer", Some(0), 86_400, 2400),
            ("no iat", None, 900, 600),
            ("a clock behind", Some(-3000), 600, 2400),
            ("a clock ahead", Some(9000), 12_600, 2400),
            ("no iat and a clock far behind", None, -9000, 400),
            ("no life at all", Some(0), 0, 10),
        ] {
            let validity =
                Validity { start: start.map(|start| at(NOW + start)), end: at(NOW + end) };
            let scheduled = token(Some(schedule(validity, HOUR, at(NOW))));
            assert_eq!(due(&scheduled, HOUR), at(NOW + pause), "{case}");
        }
    }

    #[test]
    fn lowering_the_setting_makes_a_token_due_with_or_without_a_recorded_time() {
        for token in [token(None), token(Some(Renewal { at: at(NOW + 2400), ttl_seconds: 3600 }))] {
            assert_eq!(due(&token, HOUR * 720), at(NOW + 2400));
            assert_eq!(due(&token, SHORTEST_TTL), Timestamp::UNIX_EPOCH);
            assert_eq!(next_ttl(&token, None), Some(HOUR));
        }
        let lasting = Token { value: "lasting".to_owned().into(), grant: Grant::default() };
        assert_eq!(next_ttl(&lasting, Some(HOUR)), None);
    }
}
