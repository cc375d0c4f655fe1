// One function's callers, callees and hot lines.

/** @import { Costs } from './costs.js' */
/** @import { Frames } from './data.js' */
import { sourceOf } from './data.js';
import { amount, byId, element, frameLabel, withBar } from './dom.js';
import { human, share } from './format.js';

const FIRST_ENTRIES = 6;
const MORE_ENTRIES = 50;

/**
 * @param {Frames} frames
 * @param {Costs} costs
 * @param {number} frame -1 for none.
 * @param {(frame: number) => void} onSelect
 * @param {string[]} headings Of the frames above, and of those below.
 */
export function showDetails(frames, costs, frame, onSelect, [above, below]) {
  const panel = byId('details', HTMLElement);
  if (frame < 0) {
    panel.replaceChildren(element('p', { className: 'muted' }, 'Select a function to see its callers and callees.'));
    return;
  }
  const { unit, sum } = costs;
  const total = costs.functionTotal[frame];
  const { callers, callees, lines, ownLines } = costs.around(frame);

  /** @type {(label: string, value: number) => Node} */
  const figure = (label, value) =>
    element('div', {}, element('dt', {}, label), element('dd', {}, amount(value, unit), ` · ${share(value, sum)}`));
  /** @type {(value: number) => Node} */
  const cost = (value) => {
    const percent = element('span', { className: 'share' }, share(value, total));
    return withBar(element('span', { className: 'cost' }, amount(value, unit), percent), value / total);
  };
  /** @type {(other: number, value: number) => Node} */
  const call = (other, value) => {
    const onclick = () => {
      onSelect(other);
      panel.focus({ preventScroll: true });
    };
    return element('button', { className: 'function', onclick }, cost(value), ...frameLabel(frames, other));
  };
  /** @type {(number: number, value: number) => Node} */
  const line = (number, value) => {
    const own = ownLines.get(number);
    const note = element('span', { className: 'source' }, own ? `${human(own, unit)} own` : '');
    const name = element('span', { className: 'name' }, `line ${number}`);
    return element('div', { className: 'function' }, cost(value), name, note);
  };

  panel.replaceChildren(
    element('h2', { className: 'title' }, ...frameLabel(frames, frame)),
    element('div', { className: 'source' }, sourceOf(frames, frame)),
    element('dl', {}, figure('Own', costs.functionOwn[frame]), figure('Total', total)),
    ...ranking('callers', above, callers, call),
    ...ranking('callees', below, callees, call),
    ...ranking('lines', 'Hot lines', lines, line),
  );
}

/**
 * A heading and the costliest entries, with a button for more; nothing where there are none.
 * @param {string} id
 * @param {string} title
 * @param {Map<number, number>} sums
 * @param {(key: number, value: number) => Node} entry
 */
function ranking(id, title, sums, entry) {
  if (sums.size === 0) return [];
  const waiting = [...sums].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
  const list = element('ol', { id });
  const more = element('button', { className: 'more' });
  /** @param {number} count */
  const reveal = (count) => {
    const items = waiting.splice(0, count).map(([key, value]) => element('li', { tabIndex: -1 }, entry(key, value)));
    list.append(...items);
    more.textContent = `${waiting.length.toLocaleString('en')} more`;
    more.hidden = waiting.length === 0;
    return items[0];
  };
  more.addEventListener('click', () => reveal(MORE_ENTRIES).focus());
  reveal(FIRST_ENTRIES);
  return [element('h3', {}, title), list, more];
}
