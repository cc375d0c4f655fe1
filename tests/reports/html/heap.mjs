// The explorer of a heap snapshot, on that of tests/scripts/heap/audit.php.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { pointAt, press, rows, withReport } from './browser.mjs';

const focused = (page) => page.locator('#retainer-rows tr:focus .name').textContent();
const paths = async (page) => (await rows(page, '#retainer-rows tr')).map(([path]) => path);

test('it opens on the findings, and each tab has its figures', () =>
  withReport('heap.html', async (page) => {
    assert.match(await page.locator('[aria-label=Findings] p').first().innerText(), /^Audit::\$seen holds 2\.1 MiB/);
    assert.equal(await page.locator('#flame').isVisible(), false);
    await page.getByRole('button', { name: 'Classes' }).click();
    assert.match(await page.locator('#classes tbody tr:visible').first().innerText(), /^Entry\s.*\s2,000$/s);
    await page.getByRole('button', { name: 'Flamegraph' }).click();
    assert.match(await page.locator('#total').textContent(), /Retained memory/);
    assert.deepEqual(await pointAt(page, 3, 0.5), ['Entry->note', 1999 * 1024, 1999 * 1024]);
  }));

test('keys open, close and filter the retainers', () =>
  withReport('heap.html', async (page) => {
    await press(page, '2');
    assert.deepEqual((await rows(page, '#retainer-rows tr'))[2], ['Audit::$seen[*]->note', 1999 * 1024, 1999 * 1024]);
    await press(page, 'ArrowLeft');
    assert.equal((await paths(page)).includes('Audit::$seen[*]'), false);
    await press(page, 'ArrowRight', 'ArrowRight', 'ArrowDown');
    assert.equal(await focused(page), 'Audit::$seen[*]->note');
    await press(page, 'ArrowLeft');
    assert.equal(await focused(page), 'Audit::$seen[*]');

    await press(page, '/');
    await page.keyboard.type('order->lines[');
    assert.deepEqual(await paths(page), ['[garbage cycles] Order->lines[*]']);
    await press(page, 'Enter', 'Enter');
    assert.equal(await focused(page), '[garbage cycles] Order->lines[*]');
    assert.equal((await paths(page))[0], 'Audit::$seen');
  }));

test('names are text', async () => {
  await withReport('heap.html', async (page) => {
    await press(page, '2', '/');
    await page.keyboard.type("['\\x00</script><img");
    assert.equal((await paths(page)).length, 1);
    assert.equal(await page.locator('img').count(), 0);
  });
  await withReport('heap.svg', async (page) => assert.equal(await page.locator('parsererror, img').count(), 0));
});

test('the retainers sort among their siblings', () =>
  withReport('heap.html#tab=retainers', async (page) => {
    const outermost = async () => (await rows(page, '#retainer-rows tr[aria-level="1"]')).map(([, size]) => size);
    const largestFirst = await outermost();
    await page.click('#retainers th[data-column=total]');
    assert.deepEqual(await outermost(), largestFirst.toReversed());
  }));
