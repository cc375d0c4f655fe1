// The view, which is all that the reader has chosen. It is kept in the page's address, so that a reload or a copied
// link shows the same, and Back undoes a step.

import { element } from './dom.js';

/**
 * @typedef {object} View What is absent has its default.
 * @property {string} [tab]
 * @property {string} [route]
 * @property {string} [request] An id.
 * @property {string} [metric]
 * @property {string} [process]
 * @property {string} [range] The first and last bars: "3-10".
 * @property {string} [search] Of the flamegraph.
 * @property {string} [filter] Of the other tabs.
 * @property {string} [reverse]
 * @property {string} [zoom] Frames from the root: "4.17.2". If it is absent, the graph zooms to what is selected.
 * @property {string} [rzoom] The same, from the running function.
 * @property {string} [select] A function.
 * @property {string} [line]
 * @property {string} [sort] For each table that is sorted, its name and a column's: "Route:-p95|Function:+Total".
 */

/** In milliseconds. Browsers refuse more than twenty changes of the address a second. */
const BETWEEN_WRITES = 60;

const address = {
  view: readAddress(),
  onChange: () => {},
  /** That of the last step. */
  gesture: '',
  writtenAt: 0,
  timer: 0,
};

/** @returns {View} */
function readAddress() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

/** @param {View} view */
function hashOf(view) {
  const fields = Object.entries(view).filter(([, value]) => value !== undefined);
  return `#${new URLSearchParams(fields)}`;
}

function rewriteAddress() {
  clearTimeout(address.timer);
  address.timer = 0;
  address.writtenAt = performance.now();
  history.replaceState(null, '', hashOf(address.view));
}

/** @returns {Readonly<View>} */
export function currentView() {
  return address.view;
}

/** @param {() => void} onChange */
export function watchAddress(onChange) {
  address.onChange = onChange;
  addEventListener('popstate', () => {
    clearTimeout(address.timer);
    Object.assign(address, { view: readAddress(), gesture: '', timer: 0 });
    onChange();
  });
}

/**
 * Changes some parts of the view.
 * @param {View} change
 * @param {string} gesture Steps in a row that have the same one, such as the letters of a search, are one step.
 */
export function navigate(change, gesture = '') {
  const view = { ...address.view, ...change };
  if (hashOf(view) === hashOf(address.view)) return;
  const isNewStep = !gesture || gesture !== address.gesture;
  if (isNewStep && address.timer) rewriteAddress();
  Object.assign(address, { view, gesture });
  if (isNewStep) history.pushState(null, '', hashOf(view));
  else if (performance.now() - address.writtenAt > BETWEEN_WRITES) rewriteAddress();
  else address.timer ||= setTimeout(rewriteAddress, BETWEEN_WRITES);
  address.onChange();
}

/**
 * As `navigate`. Another tab, route or request is shown from its top.
 * @param {View} change
 */
export function follow(change) {
  const placeOf = (/** @type {View} */ { tab, route, request }) => JSON.stringify([tab, route, request]);
  const isElsewhere = placeOf({ ...address.view, ...change }) !== placeOf(address.view);
  navigate(change);
  // A selection has scrolled to its box.
  if (isElsewhere && !change.select) scrollTo(0, 0);
}

/**
 * A real link, so that it can be copied or opened in another window.
 * @param {View} change
 * @param {(Node | string)[]} children
 */
export function linkTo(change, ...children) {
  const link = element('a', { href: hashOf({ ...address.view, ...change }) }, ...children);
  link.addEventListener('click', (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow(change);
  });
  return link;
}

/**
 * How the reader has sorted a table, if at all.
 * @param {string} table
 */
export function sortOf(table) {
  const entry = address.view.sort?.split('|').find((one) => one.startsWith(`${table}:`));
  if (!entry) return null;
  return { column: entry.slice(table.length + 2), isDescending: entry[table.length + 1] === '-' };
}

/**
 * @param {string} table
 * @param {string} column
 * @param {boolean} isDescending
 */
export function sortBy(table, column, isDescending) {
  const others = address.view.sort?.split('|').filter((one) => !one.startsWith(`${table}:`)) ?? [];
  navigate({ sort: [...others, `${table}:${isDescending ? '-' : '+'}${column}`].join('|') });
}
