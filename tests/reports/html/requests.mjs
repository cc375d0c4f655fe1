// A recording of wall time, with counted requests.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withReport } from './browser.mjs';

test('it opens on wall time, counts each sample once, and lists routes', () =>
  withReport('site.html', async (page) => {
    assert.match(await page.locator('#total').textContent(), /5\.70 s.*Wall time/);
    assert.match(await page.locator('#facts').textContent(), /Samples\s*570\s*Requests\s*60/);
    const urls = await page.locator('#url option').allTextContents();
    assert.deepEqual(urls.slice(1).sort(), ['/export · 3.00 s', '/order/{n} · 2.70 s']);

    assert.equal(await page.locator('#show-memory').isVisible(), false);
    await page.getByRole('button', { name: 'Requests' }).click();
    assert.equal(await page.locator('#flame').isVisible(), false);
    const cells = await page.locator('#requests tbody tr').first().locator('td').allTextContents();
    assert.deepEqual([cells[0], cells.at(-1)], ['20', 'GET /order/{n}']);
    assert.match(await page.locator('#requests').textContent(), /Slowest requests.*≥3\.00 s/s);
    assert.equal(await page.getByRole('button', { name: 'Owners' }).isVisible(), false);
  }));

test('code that has several owners has a tab for them', () =>
  withReport('plugin.html', async (page) => {
    await page.getByRole('button', { name: 'Owners' }).click();
    const cells = await page.locator('#owners tbody tr').first().locator('td').allTextContents();
    assert.deepEqual([cells[0], cells.at(-1)], ['75.0%', 'plugin shop: shop_init']);
  }));
