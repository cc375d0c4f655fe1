// A recording of wall time, with counted requests.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cells, choose, openTab, section, withReport } from './browser.mjs';

test('it opens on the routes, in wall time, and counts each sample once', () =>
  withReport('site.html', async (page) => {
    assert.match(await page.locator('#facts').textContent(), /Samples\s*570\s*Requests\s*60/);
    assert.deepEqual((await cells(page, section('Routes'))).map((row) => row.slice(0, 3)), [
      ['GET /order/{n}', '43.9%', '20'],
      ['POST /order/{n}', '3.5%', '40'],
      ['/export', '52.6%', '≥1'],
    ]);
    const menu = ['All routes', '/export · 3.00 s', '/order/{n} (GET) · 2.50 s', '/order/{n} (POST) · 200.0 ms'];
    assert.deepEqual(await page.locator('#route option').allTextContents(), menu);
    const tabs = await page.locator('#tabs button:visible').allTextContents();
    assert.deepEqual(tabs, ['Overview', 'Flamegraph', 'Requests']);

    await openTab(page, 'Flamegraph');
    assert.match(await page.locator('#total').textContent(), /5\.70 s.*Wall time/);
    await choose(page, '#metric', 'CPU time');
    const byCpu = ['All routes', '/order/{n} (GET) · 400.0 ms', '/order/{n} (POST) · 200.0 ms', '/export · 0 µs'];
    assert.deepEqual(await page.locator('#route option').allTextContents(), byCpu);

    await openTab(page, 'Requests');
    const [[name, , length]] = await cells(page, '#requests');
    assert.deepEqual([name, length], ['/export', '≥3.00 s']);
    await page.click('#requests tbody tr');
    assert.deepEqual(await cells(page, '#waterfall'), [['PHP, in fread [wait: lock]', '0 µs', '3.00 s']]);
  }));

test('code that has several owners has a tab for them', () =>
  withReport('plugin.html', async (page) => {
    await openTab(page, 'Owners');
    assert.deepEqual((await cells(page, '#owners'))[0].slice(0, 2), ['plugin shop: shop_init', '75.0%']);
  }));
