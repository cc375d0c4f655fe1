// A table whose figures phpbpf has worked out. It sorts, it can be filtered, and its rows lead on.

/** @import { Frames, Row, Table } from './data.js' */
import { follow, linkTo, sortBy, sortOf } from './address.js';
import { TIME_PARTS } from './data.js';
import { element } from './dom.js';
import { grouped, groupedCounts, magnitude, shortened } from './format.js';
import { pageAddress, viewOfLink } from './links.js';

const MORE_ROWS = 200;
/** In characters. The row's link leads to the whole of a longer name. */
const LONGEST_NAME = 300;
/** In pixels: about what a letter of a figure takes, with the padding of its cell, and the least for a name. */
const LETTER_WIDTH = 8;
const CELL_PADDING = 20;
const NAME_WIDTH = 210;

/** @type {Map<string, number>} By table, how many rows the reader has asked for. */
const rowsAskedFor = new Map();

/**
 * @typedef {object} TableOptions
 * @property {Frames} frames
 * @property {((name: string, file: string) => boolean) | null} matches
 * @property {number} firstRows
 * @property {number} [mostRows] It shows no more, even if it is asked to.
 * @property {string} [name] In the address; by default, the first heading.
 */

/**
 * @param {Table} table
 * @param {TableOptions} options
 */
export function sheetTable({ header, rows: all, axis }, options) {
  const { frames, matches, firstRows, mostRows = Infinity, name = header[0] } = options;
  const sort = sortOf(name);
  const column = header.indexOf(sort?.column ?? '');
  /** @param {Row} row */
  const isKept = (row) => {
    const details = (row.details ?? []).map(([text]) => text);
    return !matches || [nameOf(row, frames), ...details].some((text) => matches(text, text));
  };
  const rows = all.filter((row) => !row.isRest && isKept(row));
  if (sort && column >= 0) {
    const keyOf = (/** @type {Row} */ row) => (column === 0 ? nameOf(row, frames) : row.cells[column - 1]);
    rows.sort((a, b) => (sort.isDescending ? -1 : 1) * compareCells(keyOf(a), keyOf(b)));
  }
  rows.splice(mostRows);

  const headings = header.map((heading, index) => {
    const isDescending = index === column ? !sort?.isDescending : index > 0;
    const button = element('button', { onclick: () => sortBy(name, heading, isDescending) }, heading);
    button.dataset.sorts = `${name}:${heading}`;
    const ariaSort = index === column ? (sort?.isDescending ? 'descending' : 'ascending') : null;
    return element('th', { ariaSort }, button);
  });
  const body = element('tbody', {});
  const rest = element('tfoot', {}, ...all.filter((row) => row.isRest).map((row) => sheetRow(row, frames)));
  const more = element('button', { className: 'more' });
  /** @param {number} count */
  const reveal = (count) => {
    body.append(...rows.slice(body.rows.length, count).map((row) => sheetRow(row, frames)));
    more.textContent = `${(rows.length - body.rows.length).toLocaleString('en')} more`;
    more.hidden = rows.length === body.rows.length;
    rest.hidden = !more.hidden;
  };
  more.addEventListener('click', () => {
    rowsAskedFor.set(name, body.rows.length + MORE_ROWS);
    reveal(body.rows.length + MORE_ROWS);
  });
  reveal(rowsAskedFor.get(name) ?? firstRows);

  const head = element('tr', {}, ...headings, ...(axis ? [element('th', { className: 'drawing' }, axis)] : []));
  const made = element('table', { className: axis ? 'timed' : '' }, element('thead', {}, head), body, rest);
  if (!axis) stackWhereNarrow(made, header, all);
  const none = rows.length === 0 && matches ? [element('p', { className: 'muted' }, 'No row matches the filter.')] : [];
  return element('div', { className: 'sheet' }, made, ...none, more);
}

/**
 * Puts each name above its figures whenever there is too little room beside them.
 * @param {HTMLTableElement} table
 * @param {string[]} header
 * @param {Row[]} rows
 */
function stackWhereNarrow(table, [, ...headings], rows) {
  /** @param {number} column */
  const longest = (column) => rows.reduce((most, { cells }) => Math.max(most, cells[column].length), 0);
  /** @type {(text: string, column: number) => number} */
  const widthFor = (text, column) => Math.max(text.length, longest(column)) * LETTER_WIDTH;
  const beside = headings.reduce((sum, heading, column) => sum + widthFor(heading, column) + CELL_PADDING, NAME_WIDTH);
  // Beneath a name, a heading can take two lines.
  const longestWord = (/** @type {string} */ heading) => heading.split(' ').sort((a, b) => b.length - a.length)[0];
  const widths = headings.map((heading, column) => widthFor(longestWord(heading), column) + CELL_PADDING / 2);
  const inOneLine = widths.map((width) => `minmax(0, ${width}fr)`).join(' ');
  const inSeveral = `repeat(auto-fill, minmax(${Math.max(...widths)}px, 1fr))`;
  const fit = () => {
    const room = table.parentElement?.clientWidth || Infinity;
    table.classList.toggle('stacked', beside > room);
    table.style.setProperty('--columns', widths.reduce((a, b) => a + b, 0) > room ? inSeveral : inOneLine);
  };
  // The first call waits until the table is on the page, and later ones until the browser has laid that out.
  queueMicrotask(fit);
  new ResizeObserver(() => requestAnimationFrame(fit)).observe(table);
}

/**
 * @param {Row} row
 * @param {Frames} frames
 */
function nameOf({ name, link }, frames) {
  return name ?? (link && 'frame' in link ? frames.name[link.frame] : '');
}

/**
 * Figures go by size, and above what is no figure, such as "-".
 * @param {string} a
 * @param {string} b
 */
function compareCells(a, b) {
  const [x, y] = [a, b].map(magnitude);
  if (Number.isNaN(x) && Number.isNaN(y)) return a.localeCompare(b, 'en', { numeric: true });
  if (Number.isNaN(x) || Number.isNaN(y)) return Number.isNaN(x) ? -1 : 1;
  return Number(x > y) - Number(x < y);
}

/**
 * @param {Row} row
 * @param {Frames} frames
 */
function sheetRow(row, frames) {
  const href = row.link?.to === 'page' ? pageAddress(row.link) : undefined;
  const change = row.link && row.link.to !== 'page' ? viewOfLink(frames, row.link) : undefined;
  const whole = nameOf(row, frames);
  const plain = row.isRest ? groupedCounts(whole) : /^\d+$/.test(whole) ? grouped(whole) : whole;
  const text = change ? shortened(whole, LONGEST_NAME) : plain;
  const anchor = href ? element('a', { href, onclick: (event) => event.stopPropagation() }, text) : null;
  const name = element('span', { className: 'name' }, change ? linkTo(change, text) : (anchor ?? text));
  const details = (row.details ?? []).map(([detail, link]) => {
    const shown = groupedCounts(detail);
    return element('div', { className: 'source' }, link ? linkTo(viewOfLink(frames, link), shown) : shown);
  });
  const made = element(
    'tr',
    { className: row.link ? 'leads' : '' },
    element('td', {}, name, ...(row.bar ? [timeBar(row.bar)] : []), ...details),
    ...row.cells.map(figureCell),
    ...(row.drawing ? [element('td', { className: 'drawing' }, row.drawing())] : []),
  );
  // A drag that selects some text, such as a statement, is no click.
  const leadOn = () => (change ? follow(change) : anchor?.click());
  made.addEventListener('click', () => getSelection()?.isCollapsed !== false && leadOn());
  return made;
}

/** @param {string} figure */
function figureCell(figure) {
  const isRough = figure.startsWith('?');
  return element('td', isRough ? { className: 'muted', title: 'From few samples' } : {}, grouped(figure));
}

/** @param {number[]} parts */
function timeBar(parts) {
  const pieces = TIME_PARTS.map(({ key, title }, index) => {
    const piece = element('span', { className: `part ${key}`, title });
    piece.style.width = `${100 * parts[index]}%`;
    return piece;
  });
  return element('div', { className: 'parts' }, ...pieces);
}
