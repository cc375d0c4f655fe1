// The SVG flamegraph of the `store` that ../html.rs writes, whose 4.32 s have 3.31 s of waiting.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { withReport } from './browser.mjs';

const same = assert.deepEqual;

/** Uses the Search link, and returns what is said of the matches and the names of the boxes that are marked. */
async function search(page, query) {
  await page.evaluate((answer) => void (window.prompt = () => answer), query);
  if ((await page.textContent('#search')) !== 'Search') await page.click('#search');
  await page.click('#search');
  const marked = await page.locator('#frames > g:has(rect[style*="230, 0, 230"]) > title').allTextContents();
  return [await page.textContent('#matched'), ...new Set(marked.map((title) => title.replace(/ \([^(]*$/, '')))];
}

test('a search is for text as it is shown, an expression or a file', () =>
  withReport('store.svg', async (page) => {
    same(await page.locator('#search').evaluate((link) => getComputedStyle(link).opacity), '1');
    same(await search(page, 'Shop\\Pricing::sort'), ['Matched: 9.3%', 'Shop\\Pricing::sort']);
    same(await search(page, '[wait: network]'), ['Matched: 76.6%', '[wait: network]']);
    same(await search(page, 'sort('), ['No match']);
    same(await search(page, 'ms,'), ['No match'], 'the figures in a tooltip are no part of a name');
    same(await search(page, '/^CART::/'), ['Matched: 11.6%', 'Cart::add']);
    same(await search(page, '/(/'), ['Not a regular expression']);
    same(await search(page, 'file:plugins/cart'), ['Matched: 11.6%', 'Cart::add']);
  }));

test('the matched share follows the zoom, and a reload keeps both', () =>
  withReport('store.svg', async (page) => {
    await search(page, '[wait: network]');
    await page.locator('#frames > g', { hasText: 'Cart::add' }).click();
    same(await page.textContent('#matched'), 'Matched: 40.0% of this zoom');
    await page.reload();
    await page.locator('#matched', { hasText: 'Matched: 40.0% of this zoom' }).waitFor();
    await page.click('#unzoom');
    same(await page.textContent('#matched'), 'Matched: 76.6%');
  }));

test('where boxes are too narrow to draw, their width is kept and a share is a lower bound', () =>
  withReport('narrow.svg', async (page) => {
    same(await search(page, 'other'), ['Matched: at least 30.0%', 'other']);
    same(await search(page, 'rare'), ['No match among the boxes drawn']);
    same(await page.locator('#frames title', { hasText: '[too narrow to draw]' }).count(), 1);
  }));
