// The Memory tab of a recording of accesses.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withReport } from './browser.mjs';

test('it has one chart that decodes, and the fields', () =>
  withReport('a.html', async (page) => {
    assert.match(await page.locator('#total').textContent(), /Estimated accesses/);
    await page.getByRole('button', { name: 'Memory', exact: true }).click();
    const chart = page.locator('#memory img');
    assert.equal(await chart.evaluate((image) => image.decode().then(() => image.naturalWidth)), 1000);
    const row = page.locator('[aria-label=Accesses] tbody tr').nth(2);
    assert.deepEqual(await row.locator('td').allTextContents(), ['$seldom', '56', '32', '48', '0', '-', '10', '1']);
  }));
