// Four requests to the Laravel application in tests/scripts/io/shop, each of which makes one query 100 times.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { cells, isInView, section, withReport } from './browser.mjs';

const CUSTOMER = 'select * from `customers` where `customers`.`id` = ? limit ?';

test('the finding leads to the line of the loop, in its code', () =>
  withReport('shop.html', async (page) => {
    await page.locator('#findings summary', { hasText: 'N+1' }).getByRole('link').click();
    assert.match(await page.innerText('#code [aria-current]'), /\/\/ each customer$/);
    assert(await isInView(page, '#code [aria-current]'));
    assert.equal(await page.locator('#stack .name').first().textContent(), CUSTOMER);
  }));

test('the route leads to its queries, and to a request whose waterfall has the loop', () =>
  withReport('shop.html', async (page) => {
    await page.locator(section('Routes')).getByRole('link', { name: 'GET /orders' }).click();
    assert.equal((await cells(page, section('Queries and calls'))).find(([name]) => name === CUSTOMER)[1], '400');
    await page.click(`${section('Slowest requests')} tbody tr`);
    const steps = (await cells(page, '#waterfall .sheet:last-of-type')).filter(([name]) => name.endsWith(CUSTOMER));
    assert.equal(steps.reduce((sum, [name]) => sum + Number(/^×(\d+)/.exec(name)?.[1] ?? 1), 0), 100);
  }));
