// From the findings and the routes to a line, on the `store` that ../html.rs writes.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NARROW, amounts, boxesInView, cells, choose, clickAt, dragRange, isInView, loaded } from './browser.mjs';
import { openTab, pointAt, press, rows, section, travel, withReport } from './browser.mjs';

const MS = 1e6;
const PLUGIN = '/www/wp-content/plugins/shop/includes/a-directory-with-a-long-name/class-shop-pricing.php';
const PRICE = 'SELECT price FROM prices WHERE id = ?';
const SORT = 'Shop\\Pricing::sort';
const MARKUP = '</script><img src=x onerror=alert(1)>"\'<!--{{data}}';
const GRAPH = 'store.html#tab=flamegraph';
const TABS = ['Overview', 'Flamegraph', 'Requests', 'Queries and calls', 'Owners'];
const same = assert.deepEqual;
const names = async (page, selector) => (await cells(page, selector)).map(([name]) => name);
const stack = (page) => page.locator('#stack .name').allTextContents();
const row = (page, title, text) => page.locator(`${section(title)} tbody tr`, { hasText: text }).first();

test('it opens on the findings, the routes and where their time goes', () =>
  withReport('store.html', async (page) => {
    assert.match(await page.locator('#findings').innerText(), /One HTTP call is slow on GET \/product\/\{n\} 105.0 ms/);
    assert(await isInView(page, `${section('Routes')} tbody .name`));
    const [get, post] = await cells(page, section('Routes'));
    const calls = ['5 in 50.0 ms', '1 in 105.0 ms'];
    same(get.toSpliced(3, 3), ['GET /product/{n}', '85.6%', '20', '30.0 ms', '155.0 ms', ...calls, '1.0 MiB']);
    same(post.slice(0, 3), ['POST /product/{n}', '11.6%', '10']);

    const shares = await row(page, 'Routes', 'GET /product').evaluate((tr) => {
      const widths = [...tr.querySelectorAll('.parts, .part')].map((part) => part.getBoundingClientRect().width);
      return widths.slice(1).map((width) => Math.round((37 * width) / widths[0]));
    });
    same(shares, [6, 10, 0, 21, 0], 'CPU, queries, cache, HTTP and other waiting, in tenths of a second');
  }));

test('a route leads to its flamegraph, queries, owners and slowest requests, with only its own method', () =>
  withReport('store.html', async (page) => {
    await row(page, 'Routes', 'POST /product').locator('td').nth(2).click();
    same(await cells(page, section('Queries and calls')), [['UPDATE carts SET total = ?', '10', '200.0 ms']]);
    same(await cells(page, section('Owners')), [['plugin cart: Cart::add', '100.0%']]);
    same(new Set(await names(page, section('Slowest requests'))), new Set(['POST /product/{n}']));
    await page.click('text=Flamegraph →');
    same(await pointAt(page, 2, 0.9), ['Cart::add', 500 * MS, 300 * MS]);

    await choose(page, '#route', '/product/{n} (GET)');
    await openTab(page, 'Queries and calls');
    same((await cells(page, '#calls')).slice(2).map((cell) => cell.slice(0, 4)), [
      ['GET rates.example/eur', '20', '1', '2.10 s'],
      [PRICE, '100', '5', '1.00 s'],
    ]);
    await openTab(page, 'Owners');
    same((await cells(page, '#owners'))[0].slice(0, 2), ['plugin shop: shop_rates', '94.6%']);
    await page.click('#owners tbody tr');
    same(await page.textContent('#details h2'), 'shop_rates');
  }));

for (const [width, options] of [[1280, {}], [700, NARROW]]) {
  test(`at ${width} px, a request leads to its waterfall, which is to scale, and a step to its stack`, () =>
    withReport('store.html#tab=requests', async (page) => {
      await page.click('#requests tbody tr');
      const steps = await cells(page, '#waterfall');
      same(steps.slice(-2), [[`×5 ${PRICE}`, '30.0 ms', '50.0 ms'], ['GET rates.example/eur', '80.0 ms', '200.0 ms']]);
      const spans = await page.locator('#waterfall tbody .track').evaluateAll((tracks) =>
        tracks.map((track) => {
          const [whole, bar] = [track, track.firstChild].map((part) => part.getBoundingClientRect());
          return [bar.left - whole.left, bar.width].map((pixels) => Math.round((280 * pixels) / whole.width));
        }),
      );
      same(spans.slice(-2), [[30, 50], [80, 200]]);

      await row(page, 'Waterfall', PRICE).click();
      same([await amounts(page, '#total'), (await stack(page))[0]], [[250 * MS], PRICE]);
      await choose(page, '#metric', 'Wall time');
      same(await amounts(page, '#total'), [280 * MS]);
    }, options));

  test(`at ${width} px, a selection is in the window, with its box`, () =>
    withReport(GRAPH, async (page) => {
      await page.locator('#function-rows tr', { hasText: SORT }).click();
      assert(await isInView(page, '#details h2'));
      assert(await isInView(page, '#lines li'));
      assert((await boxesInView(page, 0.88)).includes(SORT));
    }, options));

  test(`at ${width} px, no table cuts anything off`, () =>
    withReport('store.html', async (page) => {
      for (const tab of TABS.filter((name) => name !== 'Flamegraph')) {
        await openTab(page, tab);
        const cut = await page.locator('main:not([hidden]) :is(td, th, dd)').evaluateAll((all) => {
          const isCut = (cell) => cell.scrollWidth > cell.clientWidth + 1;
          const right = (part) => part.getBoundingClientRect().right;
          const isOutside = (cell) => right(cell) > right(cell.closest('.panel'));
          return all.filter((cell) => isCut(cell) || isOutside(cell)).map((cell) => cell.textContent);
        });
        same(cut, [], tab);
        assert((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, tab);
      }
    }, options));
}

test('a query leads to its stack, and its caller to the line, which can be copied', () =>
  withReport('store.html#tab=calls', async (page) => {
    await page.getByRole('link', { name: PRICE }).click();
    same(await boxesInView(page, 0.5), ['all', PRICE, 'mysqli_query', 'shop_prices', '/www/wp-settings.php']);
    same(await stack(page), [PRICE, 'mysqli_query', 'shop_prices', '/www/wp-settings.php']);
    await page.locator('#stack .function', { hasText: 'shop_prices' }).click();
    same(await rows(page, '#lines li'), [['line 12', 1000 * MS]]);
    await page.click('#place .copy');
    await page.focus('#search');
    await press(page, 'Control+v');
    same(await page.inputValue('#search'), `${PLUGIN}:12`);
  }));

test('a finding leads to its stack', () =>
  withReport('store.html', async (page) => {
    await page.locator('#findings summary', { hasText: '50.0 ms a request' }).getByRole('link').click();
    same([await page.innerText('#place'), await page.inputValue('#route')], [`${PLUGIN}:12 Copy`, 'GET /product/{n}']);
    same((await stack(page)).slice(0, 3), [PRICE, 'mysqli_query', 'shop_prices']);
  }));

test('an error leads to a request that had it, however fast that was', () =>
  withReport('store.html', async (page) => {
    await row(page, 'Routes', ': 500').click();
    assert.match(await page.innerText('#waterfall .facts'), /Length\s+10\.0 ms\s+Status\s+500/);
  }));

test('with --paths a request has its path, and under --lines a finding still leads to its line', () =>
  withReport('paths.html', async (page) => {
    same((await names(page, section('Slowest requests')))[0], 'GET /product/{n} (/product/20)');
    await page.locator('#findings summary').first().getByRole('link').click();
    same(await page.textContent('#details h2'), `shop_rates (${PLUGIN}:50)`);
  }));

test('the overview filters all the rows of a table, and not only those that it shows', () =>
  withReport('store.html#filter=POST', async (page) => {
    same(await names(page, section('Slowest requests')), Array(5).fill('POST /product/{n}'));
  }));

test('a search brings its box into view, however deep or narrow', () =>
  withReport(GRAPH, async (page) => {
    await page.fill('#search', SORT);
    assert((await boxesInView(page, 0.88)).includes(SORT));
    await page.fill('#search', 'onerror');
    assert((await boxesInView(page, 0.5)).includes(MARKUP));

    await page.fill('#search', '');
    await clickAt(page, 2, 0.1);
    await page.fill('#search', 'Cart::add');
    assert((await boxesInView(page, 0.76)).includes('Cart::add'), 'it leaves a zoom that has no match');
  }));

test('every table sorts by every column, and a row looks clickable only if it is', () =>
  withReport('store.html', async (page) => {
    await page.click(`${section('Routes')} th button:text-is("p95")`);
    const [long, failure] = (await names(page, section('Routes'))).slice(-2);
    same(failure, `${long}: 500`);
    await page.click(`${section('Routes')} th button:text-is("p95")`);
    same((await names(page, section('Routes')))[0], long);
    await openTab(page, 'Queries and calls');
    await page.locator('#calls th button:text-is("Total")').last().click();
    same((await cells(page, '#calls')).slice(2).map((cell) => cell[3]), ['2.10 s', '1.00 s', '200.0 ms', '10.0 ms']);

    for (const tab of TABS) {
      await openTab(page, tab);
      const headings = page.locator('main:not([hidden]) th:visible');
      for (let index = 0; index < (await headings.count()); index++) {
        const before = await headings.nth(index).getAttribute('aria-sort');
        await headings.nth(index).locator('button').click();
        assert.notEqual(await headings.nth(index).getAttribute('aria-sort'), before, `${tab}, heading ${index}`);
      }
      if (tab === 'Flamegraph') continue;
      const misleading = await page.locator('main:not([hidden]) tbody tr').evaluateAll((all) =>
        all.filter((tr) => (getComputedStyle(tr).cursor === 'pointer') !== Boolean(tr.querySelector('.name a[href]'))),
      );
      same(misleading, [], tab);
    }
  }));

/** All that the flamegraph's tab shows. */
function onScreen(page) {
  return page.evaluate(() => {
    const texts = ['total', 'range', 'crumbs', 'matched', 'function-rows', 'details'];
    const values = ['route', 'metric', 'process', 'search'].map((id) => document.getElementById(id).value);
    const pressed = [...document.querySelectorAll('[aria-pressed=true]')].map((button) => button.textContent);
    const isOpen = !document.getElementById('flamegraph').hidden;
    const graph = [...values, ...texts.map((id) => document.getElementById(id).innerText)];
    return [...pressed, ...(isOpen ? graph : [values[0]])];
  });
}

test('the view is in the address: a reload shows it, and Back undoes each step', () =>
  withReport('store.html', async (page) => {
    const steps = [
      () => row(page, 'Routes', 'GET /product').click(),
      () => openTab(page, 'Flamegraph'),
      () => choose(page, '#metric', 'Waiting time'),
      () => choose(page, '#process', '10 php-fpm'),
      () => dragRange(page, 0.1, 0.6),
      () => clickAt(page, 2, 0.1),
      () => page.click('#reverse'),
      () => page.locator('#search').pressSequentially('curl'),
      () => page.click('#function-rows tr'),
      () => page.click('th[data-column=name]'),
    ];
    const seen = [await onScreen(page)];
    for (const step of steps) {
      await step();
      seen.push(await onScreen(page));
    }
    same(new Set(seen.slice(0, -1).map(String)).size, steps.length);

    await page.reload();
    await loaded(page);
    same(await onScreen(page), seen.at(-1));
    same(await page.getAttribute('th[data-column=name]', 'aria-sort'), 'ascending');
    await withReport(`store.html${await page.evaluate(() => location.hash)}`, async (other) => {
      same(await onScreen(other), seen.at(-1));
    });
    for (const view of seen.toReversed().slice(1)) {
      await travel(page, -1);
      same(await onScreen(page), view);
    }
    await travel(page, 3);
    same(await onScreen(page), seen[3]);
  }));

test('keys act on the tab that is open, and typing in a menu stays there', () =>
  withReport('store.html', async (page) => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const before = await background();
    await press(page, 'r', 'g');
    await page.keyboard.type('/wordy');
    same([(await names(page, section('Routes'))).length, await background()], [2, before]);

    await press(page, 'Escape', '2');
    same([await page.getAttribute('#reverse', 'aria-pressed'), await page.inputValue('#search')], ['false', '']);
    await press(page, 'u');
    await page.keyboard.type('/old');
    assert.match(await page.inputValue('#route'), /^GET \/old\//);
    same([await page.evaluate(() => document.activeElement.id), await background()], ['route', before]);
  }));

test('a tooltip goes when the graph scrolls', () =>
  withReport(GRAPH, async (page) => {
    await pointAt(page, 1, 0.5);
    await page.locator('#flame').evaluate((graph) => graph.scrollBy(0, 400));
    await page.locator('#tooltip').waitFor({ state: 'hidden' });
  }));

test('routes, statements and names stay text on every tab', () =>
  withReport('store.html', async (page) => {
    await row(page, 'Routes', 'onerror').click();
    same(await names(page, section('Queries and calls')), [MARKUP]);
    await row(page, 'Slowest requests', 'onerror').click();
    same((await names(page, '#waterfall')).at(-1), MARKUP);
    await page.locator('#waterfall tbody tr').last().click();
    await page.reload();
    await loaded(page);
    same([await page.textContent('#details h2'), (await stack(page))[0]], [MARKUP, MARKUP]);
    for (const tab of TABS) await openTab(page, tab);
    same([await page.locator('img').count(), await page.locator('script').count()], [0, 2]);
  }));
