// A column for each stretch of time, with its latency, its errors and its requests. Each leads to a page of its own.

/** @import { HistoryBar, History } from './data.js' */
import { clamp, element, factItems, onKey } from './dom.js';
import { elapsed, human, utc } from './format.js';
import { pageAddress } from './links.js';
import { hideTooltip, showTooltip } from './tooltip.js';

const MOST_TICKS = 7;
/** In seconds. */
const TICK_STEPS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 14_400, 43_200, 86_400];
const DAY = 86_400_000;

/** @param {History} history */
export function historyChart(history) {
  const { bars, origin, barWidth, range, route } = history;
  const scale = latencyScale(bars);
  const mostErrors = Math.max(...bars.map(({ errors }) => errors));
  const highestRate = Math.max(...bars.map((bar) => rateOf(bar, barWidth)));
  /** @type {(first: number, last: number) => [number, number]} */
  const spanOf = (first, last) => [
    Math.max(origin + first * barWidth, range[0]),
    Math.min(origin + (last + 1) * barWidth, range[1]),
  ];
  /** @type {(first: number, last: number) => string} */
  const addressOf = (first, last) => {
    const [since, until] = spanOf(first, last);
    return pageAddress({ since, until, route });
  };

  const columns = bars.map((bar, index) => {
    const [median, p95, longest] = bar.lengths.map((length) => (bar.requests ? scale.heightOf(length) : 0));
    const facts = factsOf(bar);
    const title = timesOf(spanOf(index, index));
    const column = element(
      'a',
      {
        className: bar.watched || bar.requests ? 'column' : 'column unwatched',
        href: addressOf(index, index),
        draggable: false,
        tabIndex: index === bars.length - 1 ? 0 : -1,
        ariaLabel: [title, ...facts.map((fact) => fact.join(' '))].join(', '),
      },
      lane('latency', fill('longest', longest), fill('p95', p95), fill('median', median)),
      lane('errors', fill('failed', bar.errors / mostErrors)),
      lane('rate', fill('wait', rateOf(bar, barWidth) / highestRate)),
    );
    const describe = () => {
      const { right, top } = column.getBoundingClientRect();
      const figures = element('dl', { className: 'pairs' }, ...factItems(facts));
      showTooltip(right, top, [element('strong', {}, title), figures]);
    };
    for (const type of ['pointerenter', 'focus']) column.addEventListener(type, describe);
    for (const type of ['pointerleave', 'blur']) column.addEventListener(type, hideTooltip);
    column.addEventListener('keydown', (event) =>
      onKey(event, { ArrowLeft: () => columns[index - 1]?.focus(), ArrowRight: () => columns[index + 1]?.focus() }),
    );
    return column;
  });
  const plot = element('div', { className: 'plot' }, ...columns);
  selectByDragging(plot, columns, (first, last) => location.assign(addressOf(first, last)));

  const levels = scale.levels.map((length) => {
    return level(human(length, 'nanoseconds').replace(/\.0+ /, ' '), scale.heightOf(length));
  });
  const perSecond = highestRate.toLocaleString('en', { maximumSignificantDigits: 2 });
  const grid = element(
    'div',
    { className: 'grid' },
    lane('latency', ...levels),
    lane('errors', level(mostErrors ? `Errors, up to ${human(mostErrors, 'count')}` : 'No errors', 0)),
    lane('rate', level(`Requests, up to ${perSecond}/s`, 0)),
  );
  return element('div', { className: 'chart' }, grid, plot, clockAxis(origin, origin + bars.length * barWidth));
}

/**
 * Each power of ten has the same height, so that an outage doesn't flatten the usual requests.
 * @param {HistoryBar[]} bars
 */
function latencyScale(bars) {
  const lengths = bars.flatMap((bar) => (bar.requests ? bar.lengths.map((length) => Math.max(length, 1e4)) : []));
  const low = lengths.length > 0 ? Math.floor(Math.log10(Math.min(...lengths)) - 0.1) : 7;
  const high = Math.max(low + 1, Math.log10(Math.max(1, ...lengths))) + 0.15;
  const levels = Array.from({ length: Math.floor(high) - low + 1 }, (_, step) => 10 ** (low + step));
  /** @param {number} length */
  const heightOf = (length) => (Math.log10(Math.max(length, 1e4)) - low) / (high - low);
  return { levels, heightOf };
}

/**
 * A bar that was watched for only a moment would give a rate that means nothing.
 * @param {HistoryBar} bar
 * @param {number} barWidth
 */
function rateOf({ requests, watched }, barWidth) {
  return (1000 * requests) / Math.max(watched, barWidth / 4);
}

/**
 * @param {HistoryBar} bar
 * @returns {[string, string][]}
 */
function factsOf({ watched, requests, errors, slow, lengths }) {
  if (!watched && !requests) return [['Requests', 'not recorded']];
  const counts = [requests, errors, slow].map((count) => human(count, 'count'));
  const figures = requests ? [...counts, ...lengths.map((length) => human(length, 'nanoseconds'))] : ['0'];
  const names = ['Requests', 'Errors', 'Slow', 'Median', 'p95', 'Longest'];
  return figures.map((figure, index) => [names[index], figure]);
}

/** @param {[number, number]} span */
function timesOf([start, end]) {
  return `${utc(start)} UTC, for ${elapsed((end - start) * 1000)}`;
}

/**
 * @param {string} name
 * @param {HTMLElement[]} children
 */
function lane(name, ...children) {
  return element('span', { className: `lane ${name}` }, ...children);
}

/**
 * @param {string} color
 * @param {number} height A share of its lane.
 */
function fill(color, height) {
  const made = element('span', { className: `part ${color}`, hidden: !(height > 0) });
  made.style.height = `${100 * height}%`;
  return made;
}

/**
 * @param {string} label
 * @param {number} height
 */
function level(label, height) {
  const made = element('span', { className: 'level' }, label);
  made.style.bottom = `${100 * height}%`;
  return made;
}

/**
 * @param {number} start
 * @param {number} end
 */
function clockAxis(start, end) {
  const least = (end - start) / MOST_TICKS;
  const steps = TICK_STEPS.map((seconds) => seconds * 1000);
  const step = steps.find((length) => length >= least) ?? Math.ceil(least / DAY) * DAY;
  const ticks = [];
  for (let time = Math.ceil(start / step) * step; time < end - least / 2; time += step) {
    const [day, clock] = utc(time).split(' ');
    const tick = element('span', {}, time % DAY === 0 ? day : clock.slice(0, step < 60_000 ? 8 : 5));
    tick.style.left = `${(100 * (time - start)) / (end - start)}%`;
    ticks.push(tick);
  }
  return element('div', { className: 'track axis' }, ...ticks);
}

/**
 * A press that stays on one column is a click on its link.
 * @param {HTMLElement} plot
 * @param {HTMLElement[]} columns
 * @param {(first: number, last: number) => void} onSelect
 */
function selectByDragging(plot, columns, onSelect) {
  /** @param {PointerEvent} event */
  const columnAt = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    return clamp(Math.floor(((clientX - left) / width) * columns.length), 0, columns.length - 1);
  };
  plot.addEventListener('pointerdown', (press) => {
    if (press.button !== 0) return;
    const dragging = new AbortController();
    const { signal } = dragging;
    /** @param {PointerEvent} event */
    const chosenBy = (event) => [columnAt(press), columnAt(event)].sort((a, b) => a - b);
    /** @param {number[]} chosen */
    const mark = ([first, last]) =>
      columns.forEach((column, index) => column.classList.toggle('chosen', index >= first && index <= last));
    const end = () => {
      dragging.abort();
      mark([]);
    };
    addEventListener('pointermove', (event) => mark(chosenBy(event)), { signal });
    addEventListener('pointercancel', end, { signal });
    /** @param {PointerEvent} event */
    const release = (event) => {
      const [first, last] = chosenBy(event);
      end();
      if (first < last) onSelect(first, last);
    };
    addEventListener('pointerup', release, { signal });
  });
}
