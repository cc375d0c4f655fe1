// The Memory tab, and the charts as files of their own.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withReport } from './browser.mjs';

test('the Memory tab has three charts that decode, and the leak', () =>
  withReport('worker.html', async (page) => {
    assert.match(await page.locator('#total').textContent(), /Live memory/);
    await page.getByRole('button', { name: 'Memory', exact: true }).click();
    assert.equal(await page.locator('#flame').isVisible(), false);
    const widths = await page
      .locator('#memory img')
      .evaluateAll((images) => Promise.all(images.map((image) => image.decode().then(() => image.naturalWidth))));
    assert.deepEqual(widths, [1000, 1000, 1000]);
    const leak = page.locator('[aria-label=Leaks] tbody tr').first();
    assert.equal(await leak.locator('td').last().textContent(), 'audit<T> (/app/lib.php:2)');

    await page.getByRole('button', { name: 'Stacks' }).click();
    assert.equal(await page.locator('#flame').isVisible(), true);
  }));

test('a CPU profile has no Memory tab', () =>
  withReport('shop.html', async (page) => assert.equal(await page.locator('#show-memory').isVisible(), false)));

for (const view of ['leaks', 'lifetimes', 'timeline']) {
  test(`the ${view} chart is well-formed`, () =>
    withReport(`${view}.svg`, async (page) => {
      assert.equal(await page.locator('parsererror').count(), 0);
      assert.match(await page.locator('text').first().textContent(), /of the shop on web1/);
    }));
}
