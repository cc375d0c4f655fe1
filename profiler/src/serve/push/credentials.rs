//! The `Authorization` header, from a file or the environment: never from a flag, which `ps` would show.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::HeaderValue;

const MAX_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub struct Credentials {
    header: HeaderValue,
    /// Where they may be replaced while phpbpf runs.
    file: Option<PathBuf>,
}

impl Credentials {
    /// The file wins over the variable. With neither there are none.
    pub fn find(file: Option<&Path>, variable: &str) -> Result<Option<Self>> {
        let header = match (file, std::env::var_os(variable).filter(|secret| !secret.is_empty())) {
            (Some(file), _) => {
                read(file).with_context(|| format!("can't use the credentials in {}", file.display()))?
            }
            (None, Some(secret)) => {
                header(&secret.to_string_lossy()).with_context(|| format!("can't use {variable}"))?
            }
            (None, None) => return Ok(None),
        };
        // A pipe can be read only once.
        Ok(Some(Self { header, file: file.filter(|file| file.is_file()).map(PathBuf::from) }))
    }

    /// While the file is missing or empty, as in the middle of a rotation, its last content stands.
    pub(super) fn current(&mut self) -> HeaderValue {
        if let Some(Ok(header)) = self.file.as_deref().map(read) {
            self.header = header;
        }
        self.header.clone()
    }
}

fn read(file: &Path) -> Result<HeaderValue> {
    let mut secret = String::new();
    File::open(file)?.take(MAX_BYTES + 1).read_to_string(&mut secret)?;
    ensure!(secret.len() as u64 <= MAX_BYTES, "it is too long to be a secret");
    header(&secret)
}

fn header(secret: &str) -> Result<HeaderValue> {
    const FORMS: &str = "it must hold one line: USER:PASSWORD, a bearer token, or a scheme and its value";
    let secret = secret.trim_start_matches('\u{feff}').trim();
    ensure!(!secret.is_empty() && !secret.contains(char::is_control), FORMS);
    let value = match secret.chars().find(|c| [':', ' '].contains(c)) {
        Some(':') => format!("Basic {}", BASE64_STANDARD.encode(secret)),
        Some(_) => secret.to_owned(),
        None => format!("Bearer {secret}"),
    };
    let mut header = HeaderValue::try_from(value).context(FORMS)?;
    header.set_sensitive(true);
    Ok(header)
}

#[cfg(test)]
mod tests {
    use super::header;

    #[test]
    fn a_secret_s_form_picks_the_scheme() {
        // The example in RFC 7617.
        assert_eq!(header("Aladdin:open sesame\r\n").unwrap(), "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");
        assert_eq!(header("\u{feff}abc.def\n").unwrap(), "Bearer abc.def");
        assert_eq!(header("ApiKey id:key").unwrap(), "ApiKey id:key");
        for bad in ["", "\n", "user\npassword"] {
            assert!(!format!("{:#}", header(bad).unwrap_err()).contains("password"));
        }
    }
}
