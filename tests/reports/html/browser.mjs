// Opens a report in a browser, and reads it as a person would.

import assert from 'node:assert/strict';
import { after } from 'node:test';
import { pathToFileURL } from 'node:url';
import { chromium, firefox } from 'playwright-core';

const ROW_HEIGHT = 20;

const executablePath = process.env.BROWSER;
// The channel is the one for a stock Firefox, as opposed to Playwright's own build.
const browser = await (executablePath.includes('firefox')
  ? firefox.launch({ executablePath, channel: 'moz-firefox' })
  : chromium.launch({ executablePath, args: ['--disable-gpu'] }));
after(() => browser.close());

export const NARROW = { viewport: { width: 700, height: 900 } };

/** `name` is a file's, or the address of a page of `serve`. */
export function addressOf(name) {
  if (name.startsWith('http://')) return name;
  return `${pathToFileURL(process.env.REPORTS).href.replace(/\/$/, '')}/${name}`;
}

export function loaded(page) {
  return page.locator('#notice', { hasText: 'Loading' }).waitFor({ state: 'hidden' });
}

/** Runs `use` on a report, and fails if the page logged, threw, opened a dialog or fetched anything. */
export async function withReport(name, use, { isCut = false, ...options } = {}) {
  const url = addressOf(name);
  const isOwn = (other) => other.startsWith('data:') || other.split(/[#?]/)[0] === url.split(/[#?]/)[0];
  const page = await browser.newPage({ viewport: { width: 1280, height: 900 }, ...options });
  const trouble = [];
  // A browser refuses a style sheet or a script that is cut, and says so.
  page.on('console', (message) => isCut || trouble.push(`console: ${message.text()}`));
  page.on('pageerror', (error) => isCut || trouble.push(`exception: ${error}`));
  page.on('dialog', (dialog) => trouble.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on('request', (request) => isOwn(request.url()) || trouble.push(`request: ${request.url()}`));
  try {
    await page.goto(url);
    if (!isCut) await loaded(page);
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

/** The name and the figures of each row of a section's tables, as they read on the screen. */
export function cells(page, selector) {
  return page.locator(`${selector} tbody tr:visible`).evaluateAll((all) =>
    all.map((row) => {
      const figures = [...row.querySelectorAll('td + td:not(.drawing)')];
      return [row.querySelector('.name'), ...figures].map((cell) => cell.innerText);
    }),
  );
}

export const section = (title) => `main:not([hidden]) [aria-label="${title}"]`;

export function openTab(page, name) {
  return page.locator('#tabs').getByRole('button', { name, exact: true }).click();
}

/** Whether the middle of an element is in the window, with nothing over it. */
export function isInView(page, selector) {
  return page.locator(selector).first().evaluate((target) => {
    const { x, y, width, height } = target.getClientRects()[0];
    return target.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
}

/** The names of the boxes that can be seen at some share of the graph's width, from the top down. */
export async function boxesInView(page, across) {
  const { x, y, width, height } = await page.locator('#flame').boundingBox();
  const names = [];
  for (let down = ROW_HEIGHT / 2; down < height; down += ROW_HEIGHT) {
    if (y + down < 0 || y + down >= page.viewportSize().height) continue;
    await page.mouse.move(x + (width - 15) * across, y + down);
    names.push(...(await page.locator('#tooltip:visible .title').allTextContents()));
  }
  return names;
}

/** Goes back or forward, and waits until the page has heard of it. */
export function travel(page, steps) {
  return page.evaluate((by) => {
    const arrived = new Promise((resolve) => addEventListener('popstate', () => resolve(), { once: true }));
    history.go(by);
    return arrived;
  }, steps);
}
