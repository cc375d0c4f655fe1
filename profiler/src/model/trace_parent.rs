//! A request's place in a distributed trace.

use super::{Request, Thread};

/// From the `traceparent` header of W3C Trace Context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
}

/// A request has come with that header. Only a live capture has this event, and only if it was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traced {
    pub thread: Thread,
    pub request: Request,
    pub parent: TraceParent,
}

impl TraceParent {
    /// `None` for one that the standard says to ignore.
    pub fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = str::from_utf8(header).ok()?.trim().split('-');
        let mut number = |digits: usize| {
            let is_digit = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let field = fields.next().filter(|field| field.len() == digits && field.bytes().all(is_digit))?;
            u128::from_str_radix(field, 16).ok()
        };
        let version = number(2)?;
        let trace = number(32)?;
        let span = number(16)? as u64;
        let _flags = number(2)?;
        let is_valid = version != 0xff && trace != 0 && span != 0 && (version > 0 || fields.next().is_none());
        is_valid.then_some(Self { trace: trace.to_be_bytes(), span: span.to_be_bytes() })
    }
}

#[cfg(test)]
mod tests {
    use super::TraceParent;

    #[test]
    fn only_a_valid_header_is_a_parent() {
        let valid = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
        let parent = TraceParent::parse(valid.as_bytes()).unwrap();
        assert_eq!((parent.trace[0], parent.trace[15], parent.span[1]), (0x4b, 0x36, 0xf0));
        assert_eq!(TraceParent::parse(format!("01{}-more", &valid[2..]).as_bytes()), Some(parent));
        for invalid in [
            valid.to_uppercase(),
            format!("ff{}", &valid[2..]),
            format!("{valid}-more"),
            valid.replace("00f067aa0ba902b7", "0000000000000000"),
            valid.replace("-4b", "-+b"),
            valid[..52].to_owned(),
        ] {
            assert_eq!(TraceParent::parse(invalid.as_bytes()), None, "{invalid}");
        }
    }
}
