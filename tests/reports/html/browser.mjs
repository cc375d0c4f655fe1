// Opens a report in Chromium, and reads it as a person would.

import assert from 'node:assert/strict';
import { after } from 'node:test';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';

const ROW_HEIGHT = 20;

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ['--disable-gpu'] });
after(() => browser.close());

/** Runs `use` on a report, and fails if the page logged, threw, opened a dialog or fetched anything. */
export async function withReport(name, use, options = {}) {
  const url = pathToFileURL(`${process.env.REPORTS}/${name}`).href;
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const trouble = [];
  page.on('console', (message) => trouble.push(`console: ${message.text()}`));
  page.on('pageerror', (error) => trouble.push(`exception: ${error}`));
  page.on('dialog', (dialog) => trouble.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on('request', (request) => request.url() === url || trouble.push(`request: ${request.url()}`));
  try {
    await page.goto(url);
    await page.locator('#notice', { hasText: 'Loading' }).waitFor({ state: 'hidden' });
    assert.deepEqual(trouble, []);
    await use(page);
    assert.deepEqual(trouble, []);
  } finally {
    await page.close();
  }
}

/** The exact costs inside an element. */
export function amounts(page, selector) {
  return page.locator(`${selector} data`).evaluateAll((all) => all.map((data) => Number(data.value)));
}

/** Each row's name and costs, in order. */
export function rows(page, selector) {
  return page.locator(selector).evaluateAll((all) =>
    all.map((row) => [
      row.querySelector('.name').textContent,
      ...[...row.querySelectorAll('data')].map((data) => Number(data.value)),
    ]),
  );
}

/** The name, total and own cost of the box that the tooltip describes. */
export async function tooltip(page) {
  return [await page.locator('#tooltip:visible .title').textContent(), ...(await amounts(page, '#tooltip'))];
}

/** Points at the flamegraph: `across` is a share of its width. */
export async function pointAt(page, depth, across) {
  const canvas = page.locator('#flame-canvas');
  const { width } = await canvas.boundingBox();
  await canvas.hover({ position: { x: width * across, y: (depth + 0.5) * ROW_HEIGHT } });
  return tooltip(page);
}

export async function clickAt(page, depth, across) {
  await pointAt(page, depth, across);
  await page.mouse.down();
  await page.mouse.up();
}

/** The colour and opacity at the top of a box, clear of its label. */
export function pixelAt(page, depth, across) {
  return page.locator('#flame-canvas').evaluate(
    (canvas, [x, y]) => {
      const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
      copy.drawImage(canvas, 0, 0);
      return [...copy.getImageData(canvas.width * x, y, 1, 1).data];
    },
    [across, depth * ROW_HEIGHT + 3],
  );
}

/** Drags between two shares of the timeline's width. */
export async function dragRange(page, from, to) {
  await page.locator('#timeline').scrollIntoViewIfNeeded();
  const { x, y, width } = await page.locator('#timeline').boundingBox();
  await page.mouse.move(x + width * from, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + width * to, y + 20, { steps: 3 });
  await page.mouse.up();
}

export async function choose(page, menu, text) {
  const value = await page.locator(`${menu} option`, { hasText: text }).getAttribute('value');
  await page.selectOption(menu, value);
}

export async function press(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}
