// One request in time order, drawn to scale.

/** @import { Data, Row, Step, Waterfall } from './data.js' */
import { linkTo } from './address.js';
import { TIME_PARTS } from './data.js';
import { element, factItems, legendEntry, sentence } from './dom.js';
import { grouped, groupedCounts, human, shortened } from './format.js';
import { WHOLE_GRAPH, viewOfLink } from './links.js';
import { parseQuery } from './query.js';
import { sheetTable } from './sheet-table.js';

/** @type {Record<string, string>} The colour of each kind of step that isn't grey. */
const STEP_COLORS = {
  php: 'cpu',
  sql: 'sql',
  redis: 'cache',
  memcached: 'cache',
  http: 'http',
  other: 'wait',
  wait: 'wait',
};
/** In characters. A step leads to the whole of its statement. */
const LONGEST_STEP = 140;
/** A waterfall with more steps than this may not fit in the window, so its longest are listed above it too. */
const FEW_STEPS = 12;
const LONGEST_STEPS = 3;
const MOST_STRIPES = 40;
const STRIPES = 'A striped bar stands for repeats. Its solid parts add up to their time, and are spread evenly.';

/**
 * @param {Data} data
 * @param {Waterfall} waterfall
 * @param {string} request Its id.
 * @param {string} query
 */
export function waterfallOf({ frames, requests }, { title, route, facts, end, steps }, request, query) {
  const { texts } = requests;
  const colorOf = (/** @type {Step} */ step) => STEP_COLORS[texts[step[4]]] ?? 'other';
  /** @type {Row[]} */
  const rows = steps.map((step) => {
    const [start, , length, , kind, text, from, frame, line] = step;
    const metric = ['php', 'wait'].includes(texts[kind]) ? undefined : 'io';
    return {
      name: groupedCounts(shortened(texts[text], LONGEST_STEP)),
      cells: [start, length].map(microseconds),
      details: texts[from] ? [[`from ${withoutDirectory(texts[from])}`, null]] : [],
      link: frame === null ? undefined : { to: 'function', frame, line, metric, request },
      drawing: () => element('div', { className: 'track' }, stepBar(step, end, colorOf(step))),
    };
  });
  // The list may be longer than the window, so its head has every step on one line. Calls are drawn over PHP's time.
  const layered = steps.toSorted((a, b) => Number(colorOf(b) === 'cpu') - Number(colorOf(a) === 'cpu'));
  const bars = layered.map((step) => stepBar(step, end, colorOf(step)));
  const axis = element('div', {}, element('div', { className: 'track whole' }, ...bars), timeAxis(end));
  const table = { header: ['Steps in order', 'Start', 'Length'], rows, axis };
  const options = { frames, matches: parseQuery(query).matches, firstRows: Infinity };
  const byLength = [...steps.keys()].sort((a, b) => steps[b][2] - steps[a][2]).map((index) => rows[index]);
  const longest = { header: ['Longest steps', 'Start', 'Length'], rows: byLength, axis: timeAxis(end) };
  const parts = TIME_PARTS.filter(({ key }) => steps.some((step) => colorOf(step) === key));
  const legend = parts.map((part) => legendEntry(part.key, part.key === 'cpu' ? 'PHP' : part.title));
  /** @type {[string, string][]} */
  const shown = facts.map(([name, value]) => [name, ['Id', 'Process'].includes(name) ? value : grouped(value)]);
  const heading = [
    element('h2', {}, route ? linkTo(viewOfLink(frames, { to: 'route', route }), title) : title),
    element('ul', { className: 'legend' }, ...legend),
    linkTo({ ...WHOLE_GRAPH, tab: 'flamegraph', request }, 'Flamegraph of this request →'),
  ];
  const panel = element(
    'section',
    { id: 'waterfall', className: 'panel', ariaLabel: 'Waterfall' },
    element('div', { className: 'heading' }, ...heading),
    element('dl', { className: 'facts' }, ...factItems(shown)),
    ...(rows.length > FEW_STEPS ? [sheetTable(longest, { ...options, mostRows: LONGEST_STEPS })] : []),
    sheetTable(table, options),
    element('p', { className: 'footnote' }, ...sentence(`${requests.method} ${STRIPES}`)),
  );
  return [panel];
}

/**
 * "load (feed.php:12)"
 * @param {string} place
 */
function withoutDirectory(place) {
  return place.replace(/(?<=^|\()\/[^()]*\//, '');
}

/** @param {number} time */
function microseconds(time) {
  return human(time * 1000, 'nanoseconds');
}

/**
 * @param {Step} step
 * @param {number} whole
 * @param {string} color
 */
function stepBar([start, end, length, parts], whole, color) {
  const bar = element('span', { className: `part ${color}`, title: `${microseconds(start)} to ${microseconds(end)}` });
  bar.style.left = `${(100 * start) / whole}%`;
  bar.style.width = `${(100 * (end - start)) / whole}%`;
  if (parts > 1 && length < end - start) {
    const stripes = Math.min(parts, MOST_STRIPES, Math.ceil((MOST_STRIPES * 2 * (end - start)) / whole));
    bar.classList.add('striped');
    bar.style.setProperty('--stripe', `${100 / stripes}%`);
    bar.style.setProperty('--solid', `${(100 * length) / (end - start)}%`);
  }
  return bar;
}

/** @param {number} end */
function timeAxis(end) {
  const power = 10 ** Math.floor(Math.log10(end / 5));
  const step = [1, 2, 5, 10].map((times) => times * power).find((length) => end / length <= 5) ?? end;
  const ticks = [];
  for (let time = 0; time < end * 0.9; time += step) {
    const tick = element('span', {}, time ? microseconds(time).replace(/\.0+ /, ' ') : '0');
    tick.style.left = `${(100 * time) / end}%`;
    ticks.push(tick);
  }
  return element('div', { className: 'track axis' }, ...ticks);
}
