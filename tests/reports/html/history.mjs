// The page of a `serve` whose directory has 12 requests to WordPress. Two of them waited 3.6 s for a table lock.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { NARROW, cells, loaded, openTab, section, withReport } from './browser.mjs';

const { url, lines } = JSON.parse(readFileSync(`${process.env.REPORTS}/facts.json`));
const SLOWEST = section('Slowest requests');

/** Does something that leads to another page. */
async function leave(page, action) {
  await Promise.all([page.waitForEvent('load'), action()]);
  await loaded(page);
}

async function requestsShown(page) {
  return Number(await page.locator('#latency .facts div', { hasText: 'Requests' }).locator('dd').textContent());
}

function tallestColumn(page) {
  return page.locator('.column .longest').evaluateAll((all) => {
    const heights = all.map((part) => parseFloat(part.style.height));
    return heights.indexOf(Math.max(...heights));
  });
}

test('the tallest bar leads to the request, and that to the statement and its line', () =>
  withReport(`${url}?since=1h`, async (page) => {
    assert.equal(await requestsShown(page), 12);
    await leave(page, async () => page.locator('.column').nth(await tallestColumn(page)).click());
    assert((await requestsShown(page)) < 12);
    const [route, start, length, status] = (await cells(page, SLOWEST))[0];
    assert(Math.abs(Date.parse(`${start.replace(' ', 'T')}Z`) - Date.now()) < 3_600_000, start);
    assert.deepEqual([route, status], ['GET single-post', '200']);
    assert(length.endsWith(' s') && parseFloat(length) >= 3.6, length);

    await leave(page, () => page.click(`${SLOWEST} tbody tr`));
    const longest = page.locator('#waterfall .sheet tbody tr').first();
    assert.match(await longest.locator('.name').textContent(), /^SELECT .* FROM wp_posts /);
    const caller = await longest.locator('.source').textContent();
    const [, line] = /^from WP_Query::get_posts \(class-wp-query.php:(\d+)\)$/.exec(caller);
    assert(lines.includes(Number(line)), line);
    await openTab(page, 'Overview');
    assert.match(await page.innerText('#findings'), /One query is slow/);

    await leave(page, () => page.getByRole('link', { name: 'All requests around this one' }).click());
    assert((await requestsShown(page)) >= 2);
  }));

test('a drag, a route and typed times each narrow it, in a narrow window too', () =>
  withReport(
    `${url}?since=1h`,
    async (page) => {
      assert(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      const tallest = await tallestColumn(page);
      const from = await page.locator('.column').nth(tallest - 1).boundingBox();
      const to = await page.locator('.column').nth(tallest).boundingBox();
      await page.mouse.move(from.x + from.width / 2, from.y + 20);
      await page.mouse.down();
      await page.mouse.move(to.x + to.width / 2, to.y + 20, { steps: 3 });
      await leave(page, () => page.mouse.up());
      assert.equal(await page.locator('.column').count(), 2);

      await leave(page, () => page.getByRole('link', { name: '1 hour' }).click());
      await leave(page, () => page.locator(section('Routes')).getByRole('link', { name: 'GET home' }).click());
      assert.equal(await requestsShown(page), 5);

      await page.locator('#range-bar input').nth(0).fill('2020-01-01T00:00:01');
      await page.locator('#range-bar input').nth(1).fill('2020-01-02T00:00:01');
      await leave(page, () => page.getByRole('button', { name: 'Show' }).click());
      assert.match(await page.innerText('#latency .warning'), /^phpbpf holds what it has seen since 20/);
    },
    NARROW,
  ));
