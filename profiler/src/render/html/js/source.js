// A function's code, with the cost of each line.

/** @import { Unit } from './data.js' */
import { amount, element, withBar } from './dom.js';
import { human, share } from './format.js';

/**
 * @typedef {object} LineCosts
 * @property {Map<number, number>} lines With what each line calls.
 * @property {Map<number, number>} ownLines
 * @property {number} total The function's.
 * @property {Unit} unit
 */

/**
 * @param {[number: number, text: string][]} code
 * @param {LineCosts} costs
 * @param {number} marked A line, or 0.
 * @param {(line: number) => void} onLine
 */
export function sourceListing(code, { lines, ownLines, total, unit }, marked, onLine) {
  const indent = code.reduce((least, [, text]) => (text ? Math.min(least, text.search(/\S|$/)) : least), Infinity);
  const rows = code.flatMap(([number, text], index) => {
    const cost = lines.get(number);
    const row = element(
      cost ? 'button' : 'div',
      { className: 'code-line', ariaCurrent: number === marked ? 'true' : null },
      withBar(element('span', { className: 'line-cost' }, cost ? amount(cost, unit) : ''), (cost ?? 0) / (total || 1)),
      element('span', { className: 'line-number' }, String(number)),
      element('code', {}, text.slice(indent)),
    );
    row.dataset.line = String(number);
    if (cost) {
      row.title = `${share(cost, total)} of the function; ${human(ownLines.get(number) ?? 0, unit)} own`;
      row.addEventListener('click', () => onLine(number));
    }
    // A line or two that are missing are blank, or comments.
    const followsGap = index > 0 && code[index - 1][0] < number - 3;
    return followsGap ? [element('div', { className: 'code-gap', title: 'Lines that are left out' }, '⋯'), row] : [row];
  });
  return element('div', { id: 'code' }, ...rows);
}

/**
 * Scrolls a listing that is on the page.
 * @param {HTMLElement} listing
 * @param {number} line
 */
export function centreLine(listing, line) {
  const row = listing.querySelector(`[data-line="${line}"]`);
  if (row instanceof HTMLElement) listing.scrollTop = row.offsetTop - listing.clientHeight / 2;
}
