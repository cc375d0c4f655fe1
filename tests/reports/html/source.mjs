// The page of tests/scripts/source/basket.php with its code, and with a checkout that differs.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { isInView, withReport } from './browser.mjs';

const selecting = (page, name) => `${page}.html#${new URLSearchParams({ tab: 'flamegraph', select: name })}`;

/** The cost and the text of each line. */
function listing(page) {
  return page.locator('#code .code-line').evaluateAll((lines) =>
    lines.map((line) => [Number(line.querySelector('data')?.value ?? 0), line.querySelector('code').textContent]),
  );
}

test('a function has its code beside it, with the cost of each line', () =>
  withReport(selecting('same', 'Basket::total'), async (page) => {
    assert(await isInView(page, '#code'));
    assert.deepEqual(await listing(page), [
      [1, 'public function total(): int'],
      [0, '{'],
      [0, "    $label = '</script><img src=x onerror=alert(1)> }';"],
      [0, '    $sum = 0;'],
      [0, '    for ($item = 0; $item < 30; $item++) {'],
      [30, '        $sum += price($item);'],
      [0, '    }'],
      [1, '    return tax($sum);'],
      [0, '}'],
    ]);
    assert.equal(await page.locator('img').count(), 0);
    await page.locator('#code button').last().click();
    assert.deepEqual((await page.locator('#stack .name').allTextContents()).slice(0, 2), ['tax', 'Basket::total']);
  }));

test('a built-in has the line that calls it', () =>
  withReport(selecting('same', 'array_sum'), async (page) => {
    assert.match(await page.innerText('#details h3'), /^Called from Basket::show/);
    assert.match(await page.innerText('#code'), /echo array_sum\(/);
  }));

test('a file that differs has no code, says why, and still has its lines to copy', () =>
  withReport(selecting('other', 'Basket::total'), async (page) => {
    assert.match(await page.innerText('#no-code'), /doesn't match what ran: \S+ isn't declared on line \d+/);
    assert.deepEqual([await page.locator('#code').count(), await page.locator('#lines .copy').count()], [0, 3]);
  }));
