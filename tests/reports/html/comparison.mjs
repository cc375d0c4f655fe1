// Two versions of the `store` that ../html.rs writes.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NARROW, boxesInView, cells, isInView, pixelAt, pointAt, section, withReport } from './browser.mjs';

const MS = 1e6;
const SORT = 'Shop\\Pricing::sort';
const same = assert.deepEqual;
const named = async (page, title, name) => (await cells(page, section(title))).find(([own]) => own === name);

test('it has the largest changes by route, function and query, beside the graph', () =>
  withReport('diff.html', async (page) => {
    assert(await isInView(page, '#flame-canvas'));
    assert(await isInView(page, '#changes tbody .name'));
    const post = 'POST /product/{n}';
    same(await named(page, 'Routes', post), [post, '50.0 ms', '90.0 ms', '+40.0 ms', '+80.0%']);
    assert.match(await page.innerText(section('Routes')), /GET \/old\/\S+\s+Only before, in 10 requests\s+10\.0 ms/);
    // At a mix of 20, 10 and 1 requests, 400 ms are 12.9 ms a request.
    same(await named(page, 'Functions', SORT), [SORT, '12.9 ms', '0 µs', '-12.9 ms', 'gone']);
    same(await cells(page, section('Queries and calls')), [
      ['SELECT price FROM prices WHERE id = ?', '50.0 ms', '0 µs', '-50.0 ms', 'gone'],
      ['UPDATE carts SET total = ?', '20.0 ms', '60.0 ms', '+40.0 ms', '+200.0%'],
      ['SELECT price FROM prices WHERE id IN (...)', '0 µs', '10.0 ms', '+10.0 ms', 'new'],
    ]);
  }));

for (const options of [{}, NARROW]) {
  test('code that is gone leads to its box, at the widths that it had', () =>
    withReport('diff.html', async (page) => {
      await page.getByRole('link', { name: SORT }).first().click();
      same(await page.inputValue('#metric'), 'before');
      assert((await boxesInView(page, 0.9)).includes(SORT));
      assert.match(await page.innerText('#details dl'), /Own\s+12\.9 ms to 0 µs/);
      assert(await isInView(page, '#details dl'));
    }, options));
}

test('a route has a graph of its own, in which only what has changed is coloured', () =>
  withReport('diff.html', async (page) => {
    await page.getByRole('link', { name: 'GET /product/{n}' }).click();
    same(await pointAt(page, 2, 0.3), ['shop_rates', 105 * MS, 105 * MS]);
    const hue = async (across) => {
      const [red, , blue] = await pixelAt(page, 2, across);
      return Math.abs(red - blue) < 30 ? 'grey' : red > blue ? 'red' : 'blue';
    };
    const last = [await pointAt(page, 2, 0.88), await hue(0.88), await pointAt(page, 2, 0.96), await hue(0.96)];
    same(last, [['render', 10 * MS, 10 * MS], 'grey', ['shop_prices', 50 * MS, 10 * MS], 'blue']);
    same(await named(page, 'Functions', SORT), [SORT, '20.0 ms', '0 µs', '-20.0 ms', 'gone']);
    assert.match(await page.innerText('#total'), /^Per request, 185\.0 ms to 125\.0 ms/);
    const statements = await page.innerText(section('Queries and calls'));
    assert.match(statements, /In each GET \/product\/\{n\}: 5 × 10\.0 ms before, no call after/);
    assert.doesNotMatch(statements, /UPDATE/);
  }));

test('no change is said in words', async () => {
  await withReport('same.html', async (page) => {
    assert.match(await page.innerText('#changes'), /No function has changed by more than noise.*No statement is new/s);
  });
  await withReport('snapshots.html', async (page) => {
    assert.match(await page.innerText('#changes'), /Paths and classes\s+No change/);
    assert((await boxesInView(page, 0.1)).includes('[engine]'));
  });
});

test('the SVG lists the largest changes above its graph', () =>
  withReport('diff.svg', async (page) => {
    const lines = (await page.locator('.change').allTextContents()).map((line) => line.replace(/\s+/g, ' '));
    same(lines, [
      'Largest falls in self cost',
      '■ -25.8 ms -80.0% 32.3 ms to 6.5 ms mysqli_query [wait: network]',
      `■ -12.9 ms gone 12.9 ms to 0 µs ${SORT}`,
      'Largest rises in self cost',
      '■ +12.9 ms +200.0% 6.5 ms to 19.4 ms Cart::add [wait: network]',
    ]);
    const edges = await page.evaluate(() => {
      const of = (selector) => [...document.querySelectorAll(selector)].map((one) => one.getBoundingClientRect());
      const boxes = of('#frames rect');
      const graph = [Math.min(...boxes.map(({ top }) => top)), Math.max(...boxes.map(({ bottom }) => bottom))];
      return [of('.change').at(-1).bottom, ...graph, document.documentElement.height.baseVal.value];
    });
    same(edges, edges.toSorted((a, b) => a - b));
  }));
