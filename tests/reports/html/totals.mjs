// Checks the page's figures against plain sums over the samples that went into it.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { amounts, choose, dragRange, pointAt, press, rows, withReport } from './browser.mjs';

/** Each has a time in microseconds, a metric, a pid, a URL, a value, and root-first names and lines. */
const SAMPLES = JSON.parse(readFileSync(`${process.env.REPORTS}/samples.json`, 'utf8'));

const sum = (samples) => samples.reduce((total, { value }) => total + value, 0);

function sumsBy(samples, keyOf) {
  const sums = {};
  for (const sample of samples) {
    const key = keyOf(sample);
    if (key !== undefined) sums[key] = (sums[key] ?? 0) + sample.value;
  }
  return sums;
}

async function checkTable(page, samples) {
  const shown = await rows(page, '#function-rows tr');
  while ((await page.getAttribute('#next-page', 'aria-disabled')) === 'false') {
    await page.click('#next-page');
    shown.push(...(await rows(page, '#function-rows tr')));
  }
  const expected = [...new Set(samples.flatMap(({ names }) => names))].map((name) => [
    name,
    sum(samples.filter(({ names }) => names.at(-1) === name)),
    sum(samples.filter(({ names }) => names.includes(name))),
  ]);
  assert.deepEqual(shown.toSorted(), expected.toSorted());
  assert.deepEqual(shown, shown.toSorted((a, b) => b[1] - a[1]));
}

async function checkDetails(page, samples, name) {
  await page.fill('#search', `/^${name}$/`);
  await page.click('#function-rows tr');
  const holding = samples.filter(({ names }) => names.includes(name));
  assert.deepEqual(await amounts(page, '#matched'), [sum(holding)]);
  while (await page.locator('#details .more:visible').count()) await page.click('#details .more:visible');
  const lists = {
    callers: ({ names }) => names.slice(0, names.lastIndexOf(name)).findLast((other) => other !== name),
    callees: ({ names }) => names[names.lastIndexOf(name) + 1],
    lines: ({ names, lines }) => `line ${lines[names.lastIndexOf(name)]}`,
  };
  for (const [id, keyOf] of Object.entries(lists)) {
    assert.deepEqual(Object.fromEntries(await rows(page, `#${id} li`)), sumsBy(holding, keyOf), id);
  }
  await page.fill('#search', '');
  await press(page, 'Escape', 'Escape');
}

/** The first two boxes at the left edge, both ways up. */
async function checkGraph(page, samples) {
  for (const order of [(names) => names, (names) => names.toReversed()]) {
    let within = samples;
    for (const depth of [0, 1]) {
      const [name, total] = await pointAt(page, depth + 1, 0.001);
      const sums = sumsBy(within, ({ names }) => order(names)[depth]);
      assert.deepEqual([total, total], [sums[name], Math.max(...Object.values(sums))]);
      within = within.filter(({ names }) => order(names)[depth] === name);
    }
    await page.click('#reverse');
  }
}

async function check(page, samples) {
  assert.deepEqual(await amounts(page, '#total'), [sum(samples)]);
  await checkTable(page, samples);
  await page.focus('#function-rows tr');
  await page.keyboard.press('Home');
  assert.match(await page.textContent('#page'), /^1–/);
  await checkDetails(page, samples, 'f0');
  await checkGraph(page, samples);
}

test('every figure follows the metric, range, process and route', () =>
  withReport('random.html#tab=flamegraph', async (page) => {
    await check(page, SAMPLES.filter(({ metric }) => metric === 'wall'));

    await choose(page, '#metric', 'CPU time');
    let samples = SAMPLES.filter(({ metric }) => metric === 'cpu');
    await check(page, samples);

    await dragRange(page, 0.798, 0.202);
    assert.equal(await page.textContent('#range'), '8 s to 32 s');
    samples = samples.filter(({ time }) => time >= 8e6 && time < 32e6);
    await check(page, samples);

    await choose(page, '#process', '11 php-fpm (www)');
    samples = samples.filter(({ pid }) => pid === 11);
    await check(page, samples);

    await choose(page, '#route', '/p0x.php ');
    await check(page, samples.filter(({ url }) => url === '/p0x.php'));
  }));
