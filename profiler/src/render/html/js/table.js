/** @import { Costs } from './costs.js' */
/** @import { Frames } from './data.js' */
import { sortBy, sortOf } from './address.js';
import { sourceOf } from './data.js';
import { amount, byId, clamp, element, frameLabel, onKey, withBar } from './dom.js';
import { share } from './format.js';

const PAGE_ROWS = 20;
/** The table's name in the address. */
const FUNCTIONS = 'functions';

/** @typedef {{counts: Float64Array, times: Record<number, string>}} Calls Both are by frame. */

/** Functions by cost, a page at a time. */
export class FunctionTable {
  #body = byId('function-rows', HTMLTableSectionElement);
  #previous = byId('previous-page', HTMLButtonElement);
  #next = byId('next-page', HTMLButtonElement);
  #headings = [...byId('functions', HTMLTableElement).querySelectorAll('th')];
  #frames;
  #costs;
  #onSelect;
  /** @type {number[]} */
  #order = [];
  /** @type {Calls | null} */
  #calls = null;
  /** @type {Uint8Array | null} */
  #found = null;
  #column = '';
  #descending = true;
  #page = 0;
  #selected = -1;

  /**
   * @param {Frames} frames
   * @param {Costs} costs
   * @param {(frame: number, gesture?: string) => void} onSelect
   */
  constructor(frames, costs, onSelect) {
    this.#frames = frames;
    this.#costs = costs;
    this.#onSelect = onSelect;
    /** @param {number} by */
    const turn = (by) => () => {
      this.#turnTo(this.#page + by);
      byId('function-list', HTMLElement).scrollTop = 0;
    };
    this.#previous.addEventListener('click', turn(-1));
    this.#next.addEventListener('click', turn(1));
    this.#body.addEventListener('keydown', (event) => this.#key(event));
    for (const heading of this.#headings) {
      const column = heading.dataset.column ?? '';
      heading.addEventListener('click', () => {
        sortBy(FUNCTIONS, column, column === this.#column ? !this.#descending : column !== 'name');
      });
    }
  }

  /** Of its functions, the one with the highest own cost, or -1. */
  get costliest() {
    const own = this.#costs.functionOwn;
    return this.#order.reduce((best, frame) => (own[frame] > own[best] ? frame : best), this.first);
  }

  /** The function in the first row, or -1. */
  get first() {
    return this.#order[0] ?? -1;
  }

  /**
   * @param {Costs} costs
   * @param {Uint8Array | null} found
   * @param {Calls | null} calls
   * @param {number} selected
   */
  show(costs, found, calls, selected) {
    const sort = sortOf(FUNCTIONS);
    const columns = ['own', 'total', 'name', ...(calls ? ['calls'] : [])];
    const usual = { column: 'own', isDescending: true };
    const { column, isDescending } = sort && columns.includes(sort.column) ? sort : usual;
    const isSorted = column === this.#column && isDescending === this.#descending;
    this.#calls = calls;
    this.#selected = selected;
    byId('calls-heading', HTMLElement).hidden = !calls;
    byId('own-heading', HTMLElement).textContent = costs.filter.metric.name === 'calls' ? 'Calls' : 'Own';
    if (!isSorted || costs !== this.#costs || found !== this.#found) {
      this.#costs = costs;
      this.#found = found;
      this.#column = column;
      this.#descending = isDescending;
      this.#sort();
    }
    // Only the table's own keys turn the page: a click elsewhere should leave the costliest in view.
    this.#turnTo(this.#page);
  }

  focus() {
    [...this.#body.rows].find((row) => row.tabIndex === 0)?.focus();
  }

  #sort() {
    const { functionOwn: own, functionTotal: total } = this.#costs;
    const counts = this.#calls?.counts;
    /** @type {Record<string, (a: number, b: number) => number>} */
    const ascending = {
      name: (a, b) => a - b,
      calls: (a, b) => (counts?.[a] ?? 0) - (counts?.[b] ?? 0) || b - a,
      own: (a, b) => own[a] - own[b] || total[a] - total[b] || b - a,
      total: (a, b) => total[a] - total[b] || own[a] - own[b] || b - a,
    };
    this.#order = [...total.keys()].filter((frame) => total[frame] > 0 && (!this.#found || this.#found[frame]));
    this.#order.sort(ascending[this.#column]);
    if (this.#descending) this.#order.reverse();
    for (const heading of this.#headings) {
      const direction = this.#descending ? 'descending' : 'ascending';
      heading.ariaSort = heading.dataset.column === this.#column ? direction : null;
    }
    this.#page = 0;
  }

  /** @param {number} page */
  #turnTo(page) {
    const count = this.#order.length;
    const lastPage = Math.max(0, Math.ceil(count / PAGE_ROWS) - 1);
    this.#page = clamp(page, 0, lastPage);
    const start = this.#page * PAGE_ROWS;
    const shown = this.#order.slice(start, start + PAGE_ROWS);
    const tabStop = shown.includes(this.#selected) ? this.#selected : shown[0];
    const hadFocus = this.#body.contains(document.activeElement);
    this.#body.replaceChildren(...shown.map((frame) => this.#row(frame, frame === tabStop)));
    if (hadFocus) this.focus();

    const place = `${start + 1}–${start + shown.length} of ${count.toLocaleString('en')}`;
    byId('page', HTMLElement).textContent = count ? place : 'No functions';
    // A disabled button would drop the keyboard's focus.
    this.#previous.ariaDisabled = String(this.#page === 0);
    this.#next.ariaDisabled = String(this.#page === lastPage);
  }

  /**
   * @param {number} frame
   * @param {boolean} isTabStop
   */
  #row(frame, isTabStop) {
    const { functionOwn, functionTotal, sum, unit } = this.#costs;
    /** @param {number} value */
    const cost = (value) => {
      const percent = element('span', { className: 'share' }, share(value, sum));
      const both = withBar(element('div', { className: 'cost' }, amount(value, unit), percent), value / sum);
      return element('td', { className: value ? '' : 'muted' }, both);
    };
    const source = sourceOf(this.#frames, frame);
    const file = element('span', { className: 'source', title: source }, source.slice(source.lastIndexOf('/') + 1));
    return element(
      'tr',
      {
        tabIndex: isTabStop ? 0 : -1,
        ariaSelected: String(frame === this.#selected),
        onclick: () => this.#onSelect(frame),
      },
      cost(functionOwn[frame]),
      cost(functionTotal[frame]),
      ...(this.#calls ? [callsCell(this.#calls, frame)] : []),
      element('td', {}, element('div', { className: 'function' }, ...frameLabel(this.#frames, frame), file)),
    );
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (!(event.target instanceof HTMLTableRowElement)) return;
    const index = this.#page * PAGE_ROWS + event.target.sectionRowIndex;
    /** @param {number} by */
    const move = (by) => () => {
      const next = clamp(index + by, 0, this.#order.length - 1);
      this.#onSelect(this.#order[next], 'keys');
      this.#turnTo(Math.floor(next / PAGE_ROWS));
    };
    onKey(event, {
      Enter: move(0),
      ArrowUp: move(-1),
      ArrowDown: move(1),
      PageUp: move(-PAGE_ROWS),
      PageDown: move(PAGE_ROWS),
      Home: move(-Infinity),
      End: move(Infinity),
    });
  }
}

/**
 * @param {Calls} calls
 * @param {number} frame
 */
function callsCell({ counts, times }, frame) {
  const time = times[frame] ? [element('span', { className: 'muted', title: 'One call' }, ` × ${times[frame]}`)] : [];
  return element('td', { className: 'calls' }, counts[frame] ? amount(counts[frame], 'count') : '–', ...time);
}
