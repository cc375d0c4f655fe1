// Works each control of a large page, which must log no error, and prints how long each takes to show.

import { statSync } from 'node:fs';
import { test } from 'node:test';
import { choose, clickAt, dragRange, withReport } from './browser.mjs';

const RUNS = Number(process.env.PHPBPF_TEST_RUNS ?? 2);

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

test('speed', async () => {
  console.log(`size: ${(statSync(`${process.env.REPORTS}/large.html`).size / 1e6).toFixed(1)} MB`);
  const loads = [];
  for (let run = 0; run < RUNS; run++) {
    await withReport('large.html', async (page) => loads.push(await page.evaluate(() => performance.now())));
  }
  print('load', loads);
  await withReport('large.html', async (page) => {
    await time(page, 'zoom', 'click', async (run) => {
      await page.keyboard.press('Escape');
      await clickAt(page, 1 + (run % 3), 0.001);
    });
    await page.keyboard.press('Escape');
    await time(page, 'search', 'input', (run) => page.fill('#search', `f${run + 1}`));
    await page.fill('#search', '');
    await time(page, 'range', 'pointerup', (run) => dragRange(page, 0.01 * (run + 1), 0.95));
    await page.click('#clear-range');
    await time(page, 'process', 'change', (run) => choose(page, '#process', run % 2 ? 'All' : '11 php-fpm'));
    await choose(page, '#process', 'All');
    await time(page, 'reverse', 'click', () => page.click('#reverse'));
  });
});
