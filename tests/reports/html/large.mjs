// Works each control of a large page, checks what it shows, and prints how long each takes to show it.

import assert from 'node:assert/strict';
import { readFileSync, statSync } from 'node:fs';
import { test } from 'node:test';
import { amounts, cells, choose, clickAt, dragRange, openTab, pointAt, press } from './browser.mjs';
import { rows, section, withReport } from './browser.mjs';

const RUNS = Number(process.env.PHPBPF_TEST_RUNS ?? 1);
const GRAPH = 'large.html#tab=flamegraph';
/** Each function's own cost, and each route's number of requests. */
const EXPECTED = JSON.parse(readFileSync(`${process.env.REPORTS}/expected.json`, 'utf8'));
/** In nanoseconds: three periods a request, and 99 more of the slowest. */
const TOTAL = 300_099 * 1e7;
const same = assert.deepEqual;

function print(name, times) {
  times.sort((a, b) => a - b);
  console.log(`${name}: median ${times[times.length >> 1].toFixed(0)} ms, worst ${times.at(-1).toFixed(0)} ms`);
}

/** Times from the last event of a type that `act` causes until after the next frame. */
async function time(page, name, type, act) {
  await page.evaluate((eventType) => {
    const start = () => {
      const began = performance.now();
      window.took = new Promise((resolve) => {
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - began)));
      });
    };
    window.listening?.abort();
    window.listening = new AbortController();
    addEventListener(eventType, start, { capture: true, signal: window.listening.signal });
  }, type);
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    await act(run);
    times.push(await page.evaluate(() => window.took));
  }
  print(name, times);
}

test('opening', async () => {
  console.log(`size: ${(statSync(`${process.env.REPORTS}/large.html`).size / 1e6).toFixed(1)} MB`);
  for (const name of ['large.html', GRAPH]) {
    const loads = [];
    for (let run = 0; run < RUNS; run++) {
      await withReport(name, async (page) => loads.push(await page.evaluate(() => performance.now())));
    }
    print(`open ${name}`, loads);
  }
});

test('each tab has its figures, and says what it leaves out', () =>
  withReport('large.html', async (page) => {
    assert.match(await page.innerText('#facts'), /Requests\s+100,000/);
    await page.click(`${section('Routes')} .more`);
    const routes = await cells(page, section('Routes'));
    const counts = routes.map(([name, , count]) => [name, Number(count.replace(',', ''))]);
    same([counts.length, counts], [200, counts.map(([name]) => [name, EXPECTED.requests[name]])]);
    const others = Object.keys(EXPECTED.requests).length - 200;
    const rest = (100_000 - counts.reduce((sum, [, count]) => sum + count, 0)).toLocaleString('en');
    const footer = await page.innerText(`${section('Routes')} tfoot`);
    assert.match(footer, new RegExp(`^\\[${others} other routes\\]\\s+\\S+%\\s+${rest}\\s`));

    await openTab(page, 'Queries and calls');
    assert.match(await page.innerText('#calls'), /These are the 1,000 costliest of 5,000 statements/);
    same((await cells(page, '#calls'))[0].slice(0, 3), ['SQL at db:3306', '100,000', '1000.99 s']);

    await openTab(page, 'Requests');
    assert.match(await page.innerText('#requests'), /These are the 100 slowest of 100,000 requests/);
    await page.click('#requests tbody tr');
    same((await cells(page, '#waterfall')).at(-1).slice(1), ['20.0 ms', '1.00 s']);
  }));

test('the flamegraph', () =>
  withReport(GRAPH, async (page) => {
    same((await pointAt(page, 1, 0.5)).slice(0, 2), ['f0', TOTAL]);
    const costliest = (await rows(page, '#function-rows tr')).slice(1);
    same(costliest.map(([name, own]) => [name, own]), costliest.map(([name]) => [name, EXPECTED.own[name]]));

    await time(page, 'zoom', 'click', async (run) => {
      await page.keyboard.press('Escape');
      await clickAt(page, 2 + (run % 3), 0.001);
      same(await page.textContent('#crumbs b'), await page.textContent('#details h2'));
    });
    await page.keyboard.press('Escape');
    await time(page, 'search', 'input', async (run) => {
      await page.fill('#search', `/^f${1000 + run}$/`);
      const [[name, own, total]] = await rows(page, '#function-rows tr');
      same([name, own, [total]], [`f${1000 + run}`, EXPECTED.own[name] ?? 0, await amounts(page, '#matched')]);
    });
    await page.fill('#search', '');
    const isNarrowed = async () => (await amounts(page, '#total'))[0] < TOTAL;
    await time(page, 'range', 'pointerup', (run) => dragRange(page, 0.02 * (run + 1), 0.95));
    assert(await isNarrowed());
    await page.click('#clear-range');
    await time(page, 'process', 'change', (run) => choose(page, '#process', `${11 + run} php-fpm`));
    assert(await isNarrowed());
    await choose(page, '#process', 'All');
    await press(page, 'Escape', 'Escape');
    await time(page, 'reverse', 'click', () => page.click('#reverse'));
    if (RUNS % 2 === 0) await page.click('#reverse');
    await page.locator('#flame').evaluate((graph) => graph.scrollTo(0, 0));
    same(await pointAt(page, 1, 0.1), ['[wait: network]', 100_099 * 1e7, 100_099 * 1e7]);
  }));
