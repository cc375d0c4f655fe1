// The Memory tab, and the charts as files of their own.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NARROW, cells, isInView, section, withReport } from './browser.mjs';

test('a trace that leaks opens on its leak, which leads to the line', () =>
  withReport('worker.html', async (page) => {
    assert.equal(await page.locator('#flame').isVisible(), false);
    const widths = await page
      .locator('#memory img')
      .evaluateAll((images) => Promise.all(images.map((image) => image.decode().then(() => image.naturalWidth))));
    assert.deepEqual(widths, [1000, 1000, 1000]);
    assert.equal((await cells(page, section('Leaks')))[0][0], 'audit<T> (/app/lib.php:2)');
    assert(await isInView(page, `${section('Leaks')} tbody .name`));
    assert.doesNotMatch(await page.locator('#report').innerText(), /(?<![\d.-])\d{4}(?![\d-])|\d{5}/);

    await page.click(`${section('Leaks')} tbody tr`);
    assert.match(await page.locator('#total').textContent(), /Live memory/);
    assert.equal(await page.locator('#place').innerText(), '/app/lib.php:2 Copy');
  }, NARROW));

test('a CPU profile has no Memory tab', () =>
  withReport('shop.html', async (page) => assert.equal(await page.locator('#show-memory').isVisible(), false)));

for (const view of ['leaks', 'lifetimes', 'timeline']) {
  test(`the ${view} chart is well-formed`, () =>
    withReport(`${view}.svg`, async (page) => {
      assert.equal(await page.locator('parsererror').count(), 0);
      assert.match(await page.locator('text').first().textContent(), /of the shop on web1/);
    }));
}
