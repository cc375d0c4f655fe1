// Sections: a title, sentences, tables and a chart.

/** @import { Frames, Section } from './data.js' */
import { currentView, linkTo } from './address.js';
import { TIME_PARTS } from './data.js';
import { element, legendEntry, sentence } from './dom.js';
import { WHOLE_GRAPH } from './links.js';
import { parseQuery } from './query.js';
import { sheetTable } from './sheet-table.js';

const FIRST_ROWS = 50;

/** @type {WeakMap<Element, unknown[]>} What each container was last filled for. */
const filledFor = new WeakMap();

/**
 * Fills a container, unless it already shows the same. A heading that has just sorted its table keeps the focus.
 * @param {HTMLElement} container
 * @param {unknown[]} inputs All that the content depends on, beside the sorting.
 * @param {() => Node[]} content
 */
export function refill(container, inputs, content) {
  const wanted = [...inputs, currentView().sort];
  const shown = filledFor.get(container);
  if (shown?.length === wanted.length && wanted.every((input, index) => input === shown[index])) return;
  filledFor.set(container, wanted);
  const focused = document.activeElement;
  const sorts = focused instanceof HTMLElement && container.contains(focused) ? focused.dataset.sorts : undefined;
  container.replaceChildren(...content());
  const headings = sorts ? [...container.querySelectorAll('button')] : [];
  headings.find((button) => button.dataset.sorts === sorts)?.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} container
 * @param {Section[]} sections
 * @param {Frames} frames
 * @param {string} query
 * @param {number} firstRows Of each table.
 */
export function showSections(container, sections, frames, query, firstRows = FIRST_ROWS) {
  const content = () => sections.map((section) => sheetSection(section, frames, query, firstRows));
  refill(container, [sections, query], content);
}

/**
 * @param {Section} section
 * @param {Frames} frames
 * @param {string} query
 * @param {number} firstRows
 */
export function sheetSection({ title, notes, chart, tables, tablesFirst, footnotes }, frames, query, firstRows) {
  const { matches } = parseQuery(query);
  const src = `data:image/svg+xml,${encodeURIComponent(chart)}`;
  const bars = tables.flatMap(({ rows }) => rows.map(({ bar }) => bar ?? []));
  const parts = TIME_PARTS.filter((_, index) => bars.some((bar) => bar[index] > 0));
  const legend = element('ul', { className: 'legend' }, ...parts.map((part) => legendEntry(part.key, part.title)));
  const shown = tables
    .filter(({ rows }) => rows.length > 0)
    .map((table) => sheetTable(table, { frames, matches, firstRows }));
  return element(
    'section',
    { className: 'panel', ariaLabel: title },
    element('div', { className: 'heading' }, element('h2', {}, title), legend),
    ...notes.map((note) => element('p', {}, ...sentence(note).map(linkMetric))),
    ...shown.slice(0, tablesFirst),
    ...(chart ? [element('img', { src, alt: `${title}; the tables have the figures` })] : []),
    ...shown.slice(tablesFirst),
    ...(footnotes.length > 0 ? [element('p', { className: 'footnote' }, ...sentence(footnotes.join(' ')))] : []),
  );
}

/**
 * Where a terminal would be told of `--metric live`, the page has that flamegraph.
 * @param {Node | string} part
 */
function linkMetric(part) {
  const metric = typeof part === 'string' ? undefined : /^--metric (\w+)$/.exec(part.textContent ?? '')?.[1];
  return metric ? linkTo({ ...WHOLE_GRAPH, tab: 'flamegraph', metric }, `the ${metric} flamegraph`) : part;
}

/**
 * A panel that only says something.
 * @param {string} text
 */
export function notePanel(text) {
  return element('section', { className: 'panel' }, element('p', { className: 'muted' }, ...sentence(text)));
}
