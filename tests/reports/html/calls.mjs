// Twenty requests that were sampled, and two whose calls were counted.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withReport } from './browser.mjs';

test('the page opens with its findings', () =>
  withReport('both.html', async (page) => {
    const findings = await page.locator('#findings').innerText();
    assert.match(findings, /What to fix first.*work takes \d+% of the time.*opcache is off/s);
  }));

test('a function has its calls beside its time, and they are a metric too', () =>
  withReport('both.html#tab=flamegraph', async (page) => {
    const row = page.locator('#function-rows tr', { hasText: 'work' }).first();
    assert.match(await row.locator('td.calls').textContent(), /^40 × [\d.]+ (µs|ms)$/);
    await page.locator('#metric').selectOption({ label: 'Function calls' });
    assert.equal(await page.locator('#calls-heading').isVisible(), false);
    assert.equal(await row.locator('data').first().getAttribute('value'), '40');
  }));
