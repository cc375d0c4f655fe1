//! Whose code a frame is: for colours and for totals by package.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Frame, FrameKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CodeOrigin<'a> {
    Application,
    /// A Composer package, as `vendor/name`.
    Package(&'a str),
    /// A function or opcode of PHP or an extension.
    BuiltIn,
    Native,
    Waiting,
    Label,
}

impl Frame {
    pub fn origin(&self) -> CodeOrigin<'_> {
        match self.kind {
            FrameKind::Function | FrameKind::Script => {
                package(&self.file).map_or(CodeOrigin::Application, CodeOrigin::Package)
            }
            FrameKind::Internal | FrameKind::Opcode => CodeOrigin::BuiltIn,
            FrameKind::Native => CodeOrigin::Native,
            FrameKind::Wait | FrameKind::Statement(_) => CodeOrigin::Waiting,
            FrameKind::Label => CodeOrigin::Label,
        }
    }
}

/// Whether it is a library's code that runs the application, and doesn't serve it. Its callers didn't ask for what it does.
pub fn is_dispatcher(frame: &Frame) -> bool {
    static DISPATCHER: LazyLock<Regex> = LazyLock::new(|| {
        let http = r"Kernel::(?:handle|terminate)$|^WP::main$|\\Pipeline::|^\{closure:.*/Pipeline\.php:|^Slim\\App::(?:run|handle|__invoke)$";
        Regex::new(&format!(r"{http}|Application::run$|\\Worker::|^PHPUnit\\Framework\\TestCase::run"))
            .expect("the pattern is fixed")
    });
    DISPATCHER.is_match(&frame.name)
}

/// Whether it only passes a WordPress hook on. The frame before it has the hook's name.
pub fn is_hook_runner(frame: &Frame) -> bool {
    frame.name.starts_with("WP_Hook::")
}

/// Composer installs a package in `vendor/VENDOR/NAME/`, and its own autoloader in `vendor/composer/`.
fn package(path: &str) -> Option<&str> {
    // The innermost directory wins, since plugins bundle a `vendor` of their own.
    path.rmatch_indices("vendor/").filter(|&(at, _)| at == 0 || path[..at].ends_with('/')).find_map(|(at, marker)| {
        let inside = &path[at + marker.len()..];
        match inside.splitn(3, '/').collect::<Vec<_>>()[..] {
            [vendor, name, _] => Some(&inside[..vendor.len() + 1 + name.len()]),
            ["composer", _] | ["autoload.php"] => Some("composer/autoload"),
            _ => None,
        }
    })
}

impl fmt::Display for CodeOrigin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Application => "[application]",
            Self::Package(name) => name,
            Self::BuiltIn => "[PHP built-in]",
            Self::Native => "[native]",
            Self::Waiting => "[waiting]",
            Self::Label => "[other]",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::package;

    #[test]
    fn the_innermost_vendor_directory_names_the_package() {
        assert_eq!(package("/app/vendor/twig/twig/src/Lexer.php"), Some("twig/twig"));
        assert_eq!(package("vendor/acme/plugin/vendor/psr/log/Logger.php"), Some("psr/log"));
        assert_eq!(package("/app/vendor/acme/ui/views/vendor/page.php"), Some("acme/ui"));
        assert_eq!(package("/app/vendor/composer/ClassLoader.php"), Some("composer/autoload"));
        assert_eq!(package("/app/multivendor/shop/cart/Cart.php"), None);
    }
}
