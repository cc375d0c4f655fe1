// The reports that ../html.rs writes. `shop` is `recordings::shop`, whose costs are known by heart.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { amounts, choose, clickAt, dragRange, pixelAt, pointAt, press, rows, tooltip, withReport } from './browser.mjs';

const SHOP = 'shop.html#tab=flamegraph';
const MS = 1e6;
const same = assert.deepEqual;
const names = async (page) => (await rows(page, '#function-rows tr')).map(([name]) => name);
const crumbs = (page) => page.locator('#crumbs :is(a, b)').allTextContents();
const selected = (page) => page.locator('#details h2').textContent();

test('the header says what was recorded', () =>
  withReport(SHOP, async (page) => {
    same(await page.title(), 'the shop · phpbpf');
    const facts = ['web1', '2026-01-01 00:00:00 UTC', '1.0 s', '100', '100 Hz', '3'];
    same(await page.locator('#facts dd').allTextContents(), facts);
    same(await page.textContent('#total'), '1.00 s CPU time');
    assert.match(await page.textContent('#legend'), /Application 70.0%Vendor package 10.0%PHP built-in 20.0%/);
  }));

test('a click zooms, a crumb goes back, and the graph reverses', () =>
  withReport(SHOP, async (page) => {
    same(await pointAt(page, 2, 0.3), ['Cart::total', 600 * MS, 400 * MS]);
    same(await page.textContent('#tooltip .source'), '/app/Cart.php');
    await clickAt(page, 2, 0.7);
    same([await crumbs(page), await selected(page)], [['all', 'index.php', 'render'], 'Twig\\render']);
    same(await pointAt(page, 3, 0.1), ['preg_match', 200 * MS, 200 * MS]);

    await choose(page, '#route', '/cart');
    same(await pointAt(page, 2, 0.1), ['Twig\\render', 100 * MS, 100 * MS], 'the zoom outlasts a filter');
    await choose(page, '#route', 'All routes');
    await page.click('#crumbs a:first-child');
    same(await pointAt(page, 1, 0.95), ['/app/cron.php', 100 * MS, 100 * MS]);

    await page.click('#reverse');
    same(await pointAt(page, 1, 0.7), ['preg_match', 200 * MS, 200 * MS]);
    same(await pointAt(page, 2, 0.7), ['Twig\\render', 200 * MS, 0]);
  }));

test('a search fades the rest, narrows the table and counts recursion once', () =>
  withReport(SHOP, async (page) => {
    await page.fill('#search', 'cart::');
    same([await page.textContent('#matched'), await names(page)], ['600.0 ms · 60.0% matched', ['Cart::total']]);
    same([(await pixelAt(page, 2, 0.3))[3], (await pixelAt(page, 2, 0.7))[3] < 128], [255, true]);
    for (const [query, cost] of [['Twig\\r', 300], ['/^(preg|cart)/', 800], ['file:vendor/', 300]]) {
      await page.fill('#search', query);
      same(await amounts(page, '#matched'), [cost * MS], query);
    }
    for (const [query, message] of [['/(/', 'Not a regular expression'], ['(', 'No match']]) {
      await page.fill('#search', query);
      same(await page.textContent('#matched'), message);
    }
  }));

test('the table sorts, and leads to callers and callees', () =>
  withReport(SHOP, async (page) => {
    same(await rows(page, '#lines li'), [['line 12', 500 * MS], ['line 14', 100 * MS]]);
    await page.click('th[data-column=total]');
    same(await names(page), ['/app/index.php', 'Cart::total', 'Twig\\render', 'preg_match', '/app/cron.php']);
    await page.click('th[data-column=name]');
    same(await names(page), ['/app/cron.php', '/app/index.php', 'Cart::total', 'preg_match', 'Twig\\render']);
    await page.click('#callers button');
    same(await rows(page, '#callees li'), [['Cart::total', 600 * MS], ['Twig\\render', 300 * MS]]);
  }));

test('the keyboard reaches everything', () =>
  withReport(SHOP, async (page) => {
    await press(page, 'g', 'ArrowDown', 'ArrowDown', 'ArrowRight');
    same(await tooltip(page), ['Twig\\render', 300 * MS, 100 * MS]);
    await press(page, 'Enter', 'Backspace');
    same(await crumbs(page), ['all', 'index.php']);
    await press(page, '/', 'p', 'r', 'Enter');
    same([await selected(page), await page.getAttribute('#reverse', 'aria-pressed')], ['preg_match', 'false']);
    await press(page, 'Escape', 'Escape', 'f', 'End', 'ArrowUp');
    same([await crumbs(page), await selected(page)], [['all'], '/app/cron.php']);

    await press(page, 't', 'ArrowRight', 'Shift+ArrowRight', 'PageDown');
    same([await page.textContent('#range'), await amounts(page, '#total')], ['0.5 s to 0.6 s', [100 * MS]]);
    await press(page, 'Escape', 'u', 'ArrowDown');
    same(await amounts(page, '#total'), [700 * MS]);
    await press(page, 'Escape', 'r');
    same(await page.getAttribute('#reverse', 'aria-pressed'), 'true');
    await press(page, '?');
    await page.locator('#help').waitFor();
    await page.click('#help button');
    await page.locator('#help').waitFor({ state: 'hidden' });
  }));

test('the theme follows the system until it is switched, and a phone needs no sideways scrolling', () =>
  withReport(
    SHOP,
    async (page) => {
      const brightness = async () => {
        const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
        return [Number(background.match(/\d+/)[0]) > 128, (await pixelAt(page, 0, 0.5))[0] > 128];
      };
      // Firefox has no way to be told that the system is dark.
      const isLight = await page.evaluate(() => matchMedia('(prefers-color-scheme: light)').matches);
      same(await brightness(), [isLight, isLight]);
      await page.click('#theme');
      same(await brightness(), [!isLight, !isLight]);
      assert((await page.evaluate(() => document.documentElement.scrollWidth)) <= 360);
    },
    { colorScheme: 'dark', viewport: { width: 360, height: 700 } },
  ));

test('hostile names stay text', () =>
  withReport('hostile.html#tab=flamegraph', async (page) => {
    const markup = '</script><img src=x onerror=alert(1)>"\'<!--{{data}}';
    same(await names(page), [markup, 'a\\x00\\xff; b\\x0a\\x1b[2J', '__proto__']);
    await clickAt(page, 2, 0.2);
    same([await selected(page), await page.textContent('#place')], [markup, `/${markup} Copy`]);
    await choose(page, '#route', markup.replace('1', '{n}'));
    same([await page.locator('img').count(), await page.locator('script').count()], [0, 2]);
    assert.match(await page.textContent('#warnings'), /cut short/);
  }));

test('controls with nothing to choose are hidden, and an empty selection says so', async () => {
  await withReport('other.html', async (page) => {
    for (const id of ['#metric', '#process', '#route', '#timeline']) same(await page.isVisible(id), false, id);
    same(await page.textContent('#total'), '1,234 Samples');
  });
  await withReport('empty.html', async (page) => {
    await press(page, 'g', 'ArrowDown', 'Enter', 'r', 'f', '/', 'x', 'Enter');
    assert(await page.isVisible('#flame-empty'));
  });
  await withReport(SHOP, async (page) => {
    await choose(page, '#route', '/feed');
    await dragRange(page, 0.01, 0.2);
    assert(await page.isVisible('#flame-empty'));
    await page.click('#clear-range');
    same(await amounts(page, '#total'), [200 * MS]);
  });
});

test('after a bad expression, another metric or route shows no earlier search', () =>
  withReport(SHOP, async (page) => {
    await page.fill('#search', 'cart::');
    await page.fill('#search', '/cart(/');
    await choose(page, '#route', '/cart');
    same([await page.textContent('#matched'), (await names(page)).length], ['Not a regular expression', 3]);
  }));

test('Reverse keeps the samples that are zoomed to, and so does turning back', () =>
  withReport(SHOP, async (page) => {
    await clickAt(page, 2, 0.7);
    await page.click('#reverse');
    same(await crumbs(page), ['all', 'within render']);
    same(await pointAt(page, 0, 0.5), ['within render', 300 * MS, 0]);
    same(await pointAt(page, 1, 0.9), ['Twig\\render', 100 * MS, 100 * MS]);
    await clickAt(page, 1, 0.1);
    await page.click('#reverse');
    same(await crumbs(page), ['all', 'ending in preg_match', 'index.php', 'render']);
    same(await pointAt(page, 2, 0.9), ['Twig\\render', 200 * MS, 0]);
    await page.click('#crumbs a:first-child');
    same(await pointAt(page, 0, 0.5), ['all', 1000 * MS, 0]);
  }));

test('an address that means nothing here shows the page as it opens', async () => {
  const fields = 'route=x&request=__proto__&metric=x&process=x&range=9-x&zoom=999.x&rzoom=-&select=x&line=x&sort=:';
  await withReport(`${SHOP}&${fields}`, async (page) => same(await amounts(page, '#total'), [1000 * MS]));
  await withReport(`shop.html#tab=constructor&${fields}`, async (page) => assert(await page.isVisible('#overview')));
});

for (const part of ['style', 'script', 'data']) {
  test(`a file that is cut in its ${part} says so`, () =>
    withReport(
      `cut-in-${part}.html`,
      async (page) => {
        if (part === 'data') await page.locator('#notice', { hasText: 'This file is cut short' }).waitFor();
        assert.match(await page.locator('#notice').innerText(), /is cut short.*download it again/);
      },
      { isCut: true },
    ));
}
