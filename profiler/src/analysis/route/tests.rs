use fastrand::Rng;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{fold_ids, mask_secrets};

const BASE64URL: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const JWT: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhbGljZSJ9.dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const TOKEN: &str = "Xk3_vQ-pLm9zTr_Wb7-YhNcE2uA_sDfG";

fn route(path: &str) -> String {
    fold_ids(path)
}

fn encoded(text: &str, is_encoded: impl Fn(u8) -> bool) -> String {
    text.bytes().map(|byte| if is_encoded(byte) { format!("%{byte:02X}") } else { char::from(byte).into() }).collect()
}

#[test]
fn ids_are_folded() {
    for (path, expected) in [
        ("/user/7/orders/1234", "/user/{n}/orders/{n}"),
        ("/post-7/img_12.png", "/post-{n}/img_{n}.png"),
        ("/f/123e4567-e89b-12d3-a456-426614174000.pdf", "/f/{uuid}.pdf"),
        ("/blob/9e107d9d372bb6826bd81d3542a419d6", "/blob/{hash}"),
        ("/js/app.9e107d9d372b.min.js", "/js/app.{hash}.min.js"),
        ("/img_9e107d9d372bb682-7.png", "/img_{hash}-{n}.png"),
        ("/job/01ARZ3NDEKTSV4RRFFQ69G5FAV", "/job/{hash}"),
        ("/report/2026-03-01", "/report/{date}"),
    ] {
        assert_eq!(route(path), expected);
    }
}

#[test]
fn secrets_are_folded_wherever_they_are_and_however_they_are_encoded() {
    for (secret, placeholder) in [
        ("alice.smith@example.com", "{email}"),
        ("o'brien+news_2@mail.163.co.uk", "{email}"),
        ("12345@163.com", "{email}"),
        ("alice@2x.com", "{email}"),
        ("bob@1.1und1.de", "{email}"),
        (JWT, "{jwt}"),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbGljZSJ9.", "{jwt}"),
        (TOKEN, "{hash}"),
        ("-k3vQpLm9zTrWb7YhNcE2_", "{hash}"),
        ("q1Xv+0bT7ZkLw9Rj3mYpGA==", "{hash}"),
        ("ImFsaWNlIg.Zx4YbA.k3vQpLm9zTrWb7YhNcE2uAsDfG8", "{hash}"),
        ("c4xq1z-0a1b2c3d4e5f60718293a4b5c6d7e8f9", "{hash}"),
        ("123e4567-e89b-12d3-a456-426614174000", "{uuid}"),
    ] {
        let marks = encoded(secret, |byte| !byte.is_ascii_alphanumeric());
        let twice = marks.replace('%', "%25");
        for written in [secret, &marks, &twice, &encoded(secret, |_| true)] {
            for place in ["/reset/*", "/u/*/edit", "/a?do=it&t=*", "/a?t=*&do=it", "/*/*"] {
                assert_eq!(route(&place.replace('*', written)), place.replace('*', placeholder), "{written}");
            }
        }
    }
    for (path, expected) in [
        ("/u/jürgen@müller.de", "/u/{email}"),
        ("/u/j%c3%bcrgen%40m%c3%bcller.de", "/u/{email}"),
        ("/t/q1Xv%2F0bT7ZkL%2Fw9Rj3mYpG%3D", "/t/{hash}"),
        (&format!("/reset-password-{TOKEN}.html"), "/reset-password-{hash}.html"),
        (&format!("/verify/alice@example.com/{TOKEN}"), "/verify/{email}/{hash}"),
        (&format!("https://shop.example/reset/{TOKEN}"), "https://shop.example/reset/{hash}"),
        // A long URL is cut.
        (&format!("/login/{}", &JWT[..30]), "/login/{hash}"),
    ] {
        assert_eq!(route(path), expected);
    }
}

#[test]
fn names_and_slugs_are_kept() {
    let names = r"
        /api/getOauth2AccessTokenV2 /wp-json/wp/v2/feed /oauth2/decade /internationalisations job_2
        App\Jobs\SendMail::handle /.well-known/openid-configuration /wp-admin/admin-ajax.php?action=woocommerce_checkout
        /index.php?title=Special:RecentChangesLinked /rest/V1/carts/mine/estimate-shipping-methods /@alice /logo@2x.png
        /img/icon@dark.svg /npm/vue@latest.js
        /api/ListObjectsV2Command /api/getEC2InstanceByID /api/verify2FACodeBySMS /api/listB2BOrdersBySKU
        /api/exportToCSVOrXLSX /api/getXMLHttpRequestV2 /api/Base64UrlEncodeSHA256 /api/getPDFByIdAndVAT
        /api/X509v3CertificateInfo /api/utf8ToUtf16LEString /sso/SAML2SSOPostLogin /api/GET_USER_PROFILE_v2
        /api/oauth2accesstokenv2 /api/getS3PresignedUrlV4 /twirp/shop.v1.CartService/AddItemToCart
        /p/iPhone-Pro-Max-256GB /p/Samsung-Galaxy-S21-5G-128GB-SM-G991B /p/Sony-WH-1000XM5-vs-AirPods
        /p/samsung-galaxy-s21-5g-128gb-sm-g991b /p/MacBookPro16M2Max2023 /p/playstation5probundle2024
        /blog/Top10PHPFrameworks2025 /blog/How-to-Get-the-Best-of-It /blog/why-we-moved-from-k8s-to-ec2-in-q3
        /wiki/List_of_HTTP_status_codes /wiki/Geschwindigkeitsbegrenzung /wiki/Llanfairpwllgwyngyll_railway_station
        /de/rindfleischetikettierungsgesetz /pl/przeciwdzialanie-wykluczeniu /fi/lentokonesuihkuturbiinimoottori
        /zh/zhonghuarenmingongheguo /dl/php-x86_64x-unknown-linux-gnu.tar.gz /uploads/photo-1920x1080-scaled.jpg
        /search?q=Red+Running+Shoes+XL /100a%/%zz";
    let changed: Vec<_> = names.split_whitespace().filter(|name| route(name) != *name).collect();
    assert_eq!(changed, [""; 0]);
    assert_eq!(route("/a%20/caf%C3%A9"), "/a /café");
    assert_eq!(route("/wiki/%D0%9C%D0%BE%D1%81%D0%BA%D0%B2%D0%B0_%D0%A1%D0%B8%D1%82%D0%B8"), "/wiki/Москва_Сити");
    assert_eq!(route("/npm/vue@3.4.1.min.js"), "/npm/vue@{n}.{n}.{n}.min.js");
}

/// Some random text does read like a name, and the shorter it is the more.
#[test]
fn random_tokens_share_one_route() {
    const EACH: usize = 2000;
    let mut random = Rng::with_seed(1);
    let base36 = &BASE64URL[26..62];
    for (alphabet, length, most_missed) in [
        (BASE64URL, 16, 20),
        (BASE64URL, 22, 6),
        (BASE64URL, 32, 2),
        (BASE64URL, 43, 1),
        (BASE64URL, 86, 0),
        (&BASE64URL[..62], 15, 20),
        (&BASE64URL[..62], 20, 4),
        (&BASE64URL[26..52], 32, 80),
        (&BASE64URL[..62], 40, 0),
        (base36, 26, 2),
        ("0123456789ABCDEFGHJKMNPQRSTVWXYZ", 26, 1),
        ("0123456789abcdef", 32, 0),
    ] {
        let mut token = || (0..length).filter_map(|_| random.choice(alphabet.as_bytes())).map(|&c| c as char).collect();
        let routes = (0..EACH).map(|_| token()).map(|token: String| route(&format!("/reset/{token}")));
        let missed: Vec<_> = routes.filter(|route| route != "/reset/{hash}").collect();
        assert!(missed.len() <= most_missed, "{length} of {alphabet}: {missed:?}");
    }
}

#[test]
fn masking_keeps_numbers_and_dates() {
    assert_eq!(mask_secrets("/srv/7/logs/laravel-2026-03-01.log"), "/srv/7/logs/laravel-2026-03-01.log");
    assert_eq!(mask_secrets("/srv/sessions/Zq8XkT3vNw5RbYc1LmJd7HsPf2GaUe9Oi4KtVx6B"), "/srv/sessions/{hash}");
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_neighbour_saves_an_address(before in "(%25|%2|eyJ|Xk3vQpLm9z|[-./=%+_aZ4é]){0,12}", after in "[-./=%+_aZ4é]{0,12}") {
        let route = route(&format!("/{before}/alice@example.com/{after}{before}"));
        prop_assert!(route.contains("/{email}/") && !route.contains('\u{fffd}'), "{route}");
    }
}
