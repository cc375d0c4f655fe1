// Tabs, and those that are sheets. Their figures are made by phpbpf, so the menus of the Stacks tab don't narrow them.

/** @import { Section, Table } from './data.js' */
import { byId, element } from './dom.js';

/**
 * Fills the tabs that have sections, and returns their names.
 * @param {Record<string, Section[]>} tabs
 */
export function showSheets(tabs) {
  const names = Object.keys(tabs).filter((name) => tabs[name].length > 0);
  for (const name of names) byId(name, HTMLElement).replaceChildren(...tabs[name].map(sheetSection));
  return names;
}

/**
 * Offers these tabs, opens the first, and returns what each digit's key does.
 * @param {string[]} names
 */
export function showTabs(names) {
  /** @param {string} chosen */
  const open = (chosen) => {
    for (const name of names) {
      byId(name, HTMLElement).hidden = name !== chosen;
      byId(`show-${name}`, HTMLElement).ariaPressed = String(name === chosen);
    }
    /** @type {HTMLElement | null} */
    const row = byId(chosen, HTMLElement).querySelector('[role=treegrid] [tabindex="0"]');
    row?.focus();
  };
  byId('tabs', HTMLElement).hidden = names.length < 2;
  for (const name of names) {
    byId(`show-${name}`, HTMLElement).hidden = false;
    byId(`show-${name}`, HTMLElement).addEventListener('click', () => open(name));
  }
  open(names[0]);
  return Object.fromEntries(names.map((name, index) => [String(index + 1), () => open(name)]));
}

/** @param {Section} section */
function sheetSection({ title, notes, chart, tables }) {
  const src = `data:image/svg+xml,${encodeURIComponent(chart)}`;
  return element(
    'section',
    { className: 'panel', ariaLabel: title },
    element('h2', {}, title),
    ...notes.map((note) => element('p', {}, note)),
    ...(chart ? [element('img', { src, alt: `${title}; the tables below have the figures` })] : []),
    ...tables.filter(({ rows }) => rows.length > 0).map(sheetTable),
  );
}

/** @param {Table} table */
function sheetTable({ header, rows }) {
  const head = element('thead', {}, element('tr', {}, ...header.map((cell) => element('th', {}, cell))));
  const body = rows.map((row) => element('tr', {}, ...row.map(memoryCell)));
  return element('div', { className: 'sheet' }, element('table', {}, head, element('tbody', {}, ...body)));
}

/**
 * A bar drawn in characters would outshine the chart above it.
 * @param {string} cell
 */
function memoryCell(cell) {
  return element('td', { className: /[█░]/.test(cell) ? 'muted' : '' }, cell);
}
