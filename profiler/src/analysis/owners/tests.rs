use super::{OwnerMeter, Owners};
use crate::model::{Dictionary, Frame, FrameKind, Id, Metric, Request, Sample, Text, Thread, Time};

/// Each frame is `function file`, or a script's file. The root comes first.
fn owner(frames: &[&[&str]]) -> String {
    let mut names = Dictionary::default();
    let sites: Vec<_> = frames.concat().iter().map(|text| names.frames.intern(Frame::written(text)).into()).collect();
    let stack = names.stacks.intern(sites);
    let mut owners = Owners::default();
    let id = owners.of(&names, stack);
    owners.table[id].to_string()
}

impl Frame {
    pub(in crate::analysis) fn written(text: &str) -> Self {
        let (kind, (name, file)) =
            text.split_once(' ').map_or((FrameKind::Script, (text, text)), |pair| (FrameKind::Function, pair));
        Self { kind, name: Text::new(name), file: Text::new(file), line: 1 }
    }
}

#[test]
fn a_plugin_pays_for_the_core_and_not_for_another_plugin() {
    let boot = &["/www/index.php", "/www/wp-blog-header.php", "/www/wp-config.php", "/www/wp-settings.php"][..];
    let core = &["get_option /www/wp-includes/option.php", "apply_filters /www/wp-includes/plugin.php"][..];
    let shop = &["shop_init /www/wp-content/plugins/shop/includes/themes/x/init.php"][..];
    let library = &["Pdf::make /www/wp-content/plugins/shop/vendor/acme/pdf/Pdf.php"][..];
    assert_eq!(owner(&[boot, core]), "framework WordPress");
    assert_eq!(owner(&[boot, shop, core]), "plugin shop");
    assert_eq!(owner(&[boot, shop, &["/www/wp-admin/includes/plugin.php"]]), "plugin shop");
    assert_eq!(owner(&[boot, core, library]), "plugin shop");
    assert_eq!(owner(&[boot, shop, core, &["seo /www/wp-content/mu-plugins/seo.php"], core]), "plugin seo");
    assert_eq!(owner(&[boot, &["/srv/app/themes/plain/index.php"], core]), "theme plain");
    assert_eq!(owner(&[boot, &["wp_cache_get /www/wp-content/object-cache.php"]]), "plugin object-cache");
    assert_eq!(owner(&[boot, &["x /www/wp-includes/js/tinymce/plugins/wp/x.php"]]), "framework WordPress");
    assert_eq!(owner(&[&["/www/index.php", "x /www/plugins/shop/x.php"]]), "application");
}

#[test]
fn a_middleware_does_not_pay_for_what_comes_after_it() {
    let kernel = &[
        "/app/public/index.php",
        r"Illuminate\Foundation\Http\Kernel::handle /app/vendor/laravel/framework/K.php",
    ][..];
    let middleware = &[r"App\Locale::handle /app/app/Locale.php"][..];
    let next =
        &["{closure:/app/vendor/laravel/framework/Pipeline.php:9} /app/vendor/laravel/framework/Pipeline.php"][..];
    let symfony = &[r"Symfony\Response::prepare /app/vendor/symfony/http-foundation/Response.php"][..];
    assert_eq!(owner(&[kernel, middleware, symfony]), "application");
    assert_eq!(owner(&[kernel, middleware, next, symfony]), "framework Laravel");
    assert_eq!(owner(&[kernel, middleware, &["Twig::render /app/vendor/twig/twig/Twig.php"]]), "package twig/twig");
}

#[test]
fn modules_and_extensions_are_known_in_their_own_applications() {
    let drupal =
        &["/web/index.php", r"Drupal\Core\DrupalKernel::handle /web/core/lib/Drupal/Core/DrupalKernel.php"][..];
    let views = &[r"Drupal\views\View::build /web/core/modules/views/src/View.php"][..];
    let webform = &["webform_load /web/modules/contrib/webform/webform.module"][..];
    assert_eq!(owner(&[drupal, views]), "framework Drupal");
    assert_eq!(owner(&[drupal, webform, views, &["Twig::render /vendor/twig/twig/Twig.php"]]), "module webform");

    let wiki = &["/w/index.php", "wfIndexMain /w/index.php", "MediaWiki::run /w/includes/MediaWiki.php"][..];
    let parser = &["Parser::parse /w/includes/parser/Parser.php"][..];
    assert_eq!(owner(&[wiki, parser, &["Skin::out /w/includes/skins/Skin.php"]]), "framework MediaWiki");
    assert_eq!(owner(&[wiki, parser, &["Cite::ref /w/extensions/Cite/includes/Cite.php"], parser]), "extension Cite");
    assert_eq!(owner(&[]), "PHP itself");
}

#[test]
fn an_applications_costliest_code_can_be_in_its_front_controller() {
    let mut names = Dictionary::default();
    let mut meter = OwnerMeter::default();
    for (frames, value) in [(&["/www/index.php"][..], 9), (&["/www/index.php", "bill /www/bill.php"], 1)] {
        let sites: Vec<_> = frames.iter().map(|text| names.frames.intern(Frame::written(text)).into()).collect();
        let stack = names.stacks.intern(sites);
        let thread = Thread::new(Id::at(0), 1);
        meter.add(&Sample {
            time: Time(0),
            thread,
            request: Request::default(),
            stack,
            metric: Metric::Cpu,
            value,
            count: 1,
        });
    }
    assert_eq!(
        meter.finish(&names, Metric::Cpu).rows[0].hottest.as_ref().map(|function| &*function.name),
        Some("/www/index.php")
    );
}
