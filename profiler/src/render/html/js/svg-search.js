// The search of the SVG flamegraph. It takes the place of that in inferno's script, whose functions are globals.

import { parseQuery } from './query.js';

/**
 * @typedef {object} Inferno
 * @property {(query: string) => void} search
 * @property {() => void} search_prompt
 * @property {(box: Element) => void} zoom
 * @property {() => void} unzoom
 * @property {Node | null | undefined} details
 */

const inferno = /** @type {Inferno} */ (/** @type {unknown} */ (globalThis));
const MATCH_COLOUR = 'rgb(230,0,230)';
/** If not, a match may be in a box that is too narrow to be here. */
const hasEveryBox = document.getElementById('search-script')?.dataset.whole === 'true';
let query = '';

/**
 * @param {string} id
 * @param {string} text
 */
function label(id, text) {
  const target = document.getElementById(id);
  target?.classList.remove('hide');
  target?.replaceChildren(text);
}

/** Colours the matches, and gives their share of what is zoomed to. */
function mark() {
  const { matches, fault } = parseQuery(query);
  /** @type {[start: number, end: number][]} */
  const spans = [];
  let whole = 0;
  let isUnderMatch = false;
  const boxes = [...document.querySelectorAll('#frames > g')];
  const floor = boxes.reduce((y, box) => Math.max(y, Number(box.querySelector('rect')?.getAttribute('y'))), 0);
  for (const box of boxes) {
    const rect = box.querySelector('rect');
    if (!rect) continue;
    const name = (box.querySelector('title')?.textContent ?? '').replace(/ \([^(]*\)$/, '');
    const isRoot = Number(rect.getAttribute('y')) === floor;
    const isMatch = !isRoot && Boolean(matches?.(name, rect.dataset.file ?? ''));
    rect.style.fill = isMatch ? MATCH_COLOUR : '';
    if (box.classList.contains('hide')) continue;
    if (box.classList.contains('parent')) {
      isUnderMatch ||= isMatch;
      continue;
    }
    const start = Number(rect.getAttribute('fg:x'));
    const width = Number(rect.getAttribute('fg:w'));
    whole = Math.max(whole, width);
    if (isMatch) spans.push([start, start + width]);
  }
  const isZoomed = !document.getElementById('unzoom')?.classList.contains('hide');
  label('search', query ? 'Reset Search' : 'Search');
  label('matched', matches ? verdict(isUnderMatch ? 1 : covered(spans) / whole, isZoomed) : fault);
}

/** @param {[start: number, end: number][]} spans */
function covered(spans) {
  let sum = 0;
  let reached = 0;
  for (const [start, end] of spans.sort((a, b) => a[0] - b[0])) {
    sum += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return sum;
}

/**
 * @param {number} share
 * @param {boolean} isZoomed
 */
function verdict(share, isZoomed) {
  if (share === 0) return `No match${isZoomed ? ' in this zoom' : ''}${hasEveryBox ? '' : ' among the boxes drawn'}`;
  const bound = hasEveryBox || share === 1 ? '' : 'at least ';
  return `Matched: ${bound}${(100 * share).toFixed(share < 0.001 ? 2 : 1)}%${isZoomed ? ' of this zoom' : ''}`;
}

/** @param {string} wanted */
inferno.search = (wanted) => {
  query = wanted;
  mark();
  const others = location.search.split(/[?&]/).filter((part) => part && !part.startsWith('s='));
  const parts = query ? [...others, `s=${encodeURIComponent(query)}`] : others;
  history.replaceState(null, '', parts.length ? `?${parts.join('&')}` : location.pathname);
};

inferno.search_prompt = () => {
  inferno.search(query ? '' : (prompt('Search for text, /expression/ or file:text') ?? ''));
};

// inferno sets this on loading, and a pointer that is over a box comes sooner.
inferno.details = document.getElementById('details')?.firstChild;

const { zoom, unzoom } = inferno;
/** @param {Element} box */
inferno.zoom = (box) => {
  zoom(box);
  if (query) mark();
};
inferno.unzoom = () => {
  unzoom();
  if (query) mark();
};
