//! DNS queries.

use crate::analysis::masking::host_shape;

const HEADER: usize = 12;

/// `[DNS] api.example.com`
pub fn query(message: &[u8], is_datagram: bool) -> String {
    // Over TCP, a length comes first.
    let name = message.get(if is_datagram { HEADER } else { HEADER + 2 }..).and_then(name);
    name.map_or("[DNS]".to_owned(), |name| format!("[DNS] {name}"))
}

fn name(mut rest: &[u8]) -> Option<String> {
    let mut labels = Vec::new();
    loop {
        let (&length, after) = rest.split_first()?;
        if length == 0 {
            break;
        }
        let label;
        (label, rest) = after.split_at_checked(length.into())?;
        labels.push(label);
    }
    // A reverse lookup, or one in a block list, begins with somebody's address.
    let is_address = |label: &&&[u8]| label.len() == 1 || label.iter().all(u8::is_ascii_digit);
    let address = labels.iter().take_while(is_address).count();
    let (mark, labels) = if address >= 4 { ("{address}.", &labels[address..]) } else { ("", &labels[..]) };
    Some(format!("{mark}{}", host_shape(&labels.join(&b'.'))))
}
