// The tabs of a heap snapshot.

/** @import { Explorer } from './data.js' */
import { navigate, sortBy, sortOf } from './address.js';
import { amount, byId, clamp, element, onKey, withBar } from './dom.js';
import { groupedCounts, share } from './format.js';
import { parseQuery } from './query.js';

/** Paths with at least this share of the heap are in view at first. */
const OPENING_SHARE = 0.05;
/** A path shows this many of its children at a time. */
const CHILDREN_AT_ONCE = 50;
const MOST_MATCHES = 200;
/** The table's name in the address. */
const RETAINERS = 'retainers';

/** Gives the flamegraph's tab the words of a snapshot. */
export function nameForSnapshot() {
  byId('name-heading', HTMLElement).textContent = 'Step';
  byId('search', HTMLInputElement).placeholder = 'Search steps  /';
  byId('retainer-keys', HTMLElement).hidden = false;
}

/** The tree of paths, which opens a level at a time. */
export class RetainerTree {
  #body = byId('retainer-rows', HTMLTableSectionElement);
  #headings = [...byId('retainers', HTMLElement).querySelectorAll('th')];
  #query = '';
  #paths;
  #whole;
  /** @type {Map<number | null, number[]>} */
  #children = new Map();
  /**
   * How many children each open path shows.
   * @type {Map<number | null, number>}
   */
  #open = new Map([[null, CHILDREN_AT_ONCE]]);
  /**
   * The path in each row. A row that stands for more of a path's children has the first of them.
   * @type {{id: number, more: number}[]}
   */
  #rows = [];
  #current = 0;
  /** @type {(a: number, b: number) => number} */
  #compare = (a, b) => a - b;

  /** @param {Explorer} explorer */
  constructor({ retainers, whole }) {
    this.#paths = retainers;
    this.#whole = whole;
    retainers.forEach(({ parent, total }, id) => {
      const siblings = this.#children.get(parent) ?? [];
      this.#children.set(parent, siblings);
      siblings.push(id);
      if (total >= whole * OPENING_SHARE) this.#open.set(parent, CHILDREN_AT_ONCE);
    });
    this.#body.addEventListener('keydown', (event) => this.#key(event));
    for (const heading of this.#headings) {
      const column = heading.dataset.column ?? '';
      heading.addEventListener('click', () => {
        sortBy(RETAINERS, column, heading.ariaSort ? heading.ariaSort === 'ascending' : column !== 'path');
      });
    }
  }

  /** @param {string} query */
  show(query) {
    const { column, isDescending } = sortOf(RETAINERS) ?? { column: 'total', isDescending: true };
    for (const heading of this.#headings) {
      heading.ariaSort = heading.dataset.column === column ? (isDescending ? 'descending' : 'ascending') : null;
    }
    const size = column === 'retained' ? column : 'total';
    this.#compare = (a, b) => {
      const [x, y] = (isDescending ? [b, a] : [a, b]).map((id) => this.#paths[id]);
      return (column === 'path' ? x.path.localeCompare(y.path, 'en') : x[size] - y[size]) || a - b;
    };
    for (const siblings of this.#children.values()) siblings.sort(this.#compare);
    if (query !== this.#query) this.#current = 0;
    this.#query = query;
    this.#draw();
  }

  focus() {
    this.#goTo(this.#current);
  }

  /** @param {number | null} parent */
  #addRowsUnder(parent) {
    const children = this.#children.get(parent) ?? [];
    const shown = this.#open.get(parent) ?? 0;
    for (const id of children.slice(0, shown)) {
      this.#rows.push({ id, more: 0 });
      this.#addRowsUnder(id);
    }
    if (shown > 0 && shown < children.length) this.#rows.push({ id: children[shown], more: children.length - shown });
  }

  #draw() {
    const { matches } = parseQuery(this.#query);
    this.#rows = [];
    let status = '';
    if (matches) {
      const ids = [...this.#paths.keys()].filter((id) => {
        const { path, description, lines } = this.#paths[id];
        return matches(path, '') || matches(description, lines.join(' '));
      });
      ids.sort(this.#compare);
      this.#rows = ids.slice(0, MOST_MATCHES).map((id) => ({ id, more: 0 }));
      status = `${this.#rows.length} of ${ids.length.toLocaleString('en')} matching paths`;
    } else {
      this.#addRowsUnder(null);
    }
    byId('retainers-matched', HTMLElement).textContent = status;
    this.#current = clamp(this.#current, 0, this.#rows.length - 1);
    this.#body.replaceChildren(...this.#rows.map((_, index) => this.#row(index, matches !== null)));
  }

  /**
   * @param {number} index
   * @param {boolean} isFlat
   */
  #row(index, isFlat) {
    const { id, more } = this.#rows[index];
    const { depth, path, description, total, retained, lines } = this.#paths[id];
    /** @param {number} value */
    const size = (value) => {
      const percent = element('span', { className: 'share' }, share(value, this.#whole));
      return withBar(element('div', { className: 'cost' }, amount(value, 'bytes'), percent), value / this.#whole);
    };
    const label = more
      ? [element('span', { className: 'more' }, `${more.toLocaleString('en')} more`)]
      : [
          element('span', { className: 'name' }, path),
          element('span', { className: 'source' }, groupedCounts(description)),
          ...lines.map((line) => element('div', { className: 'source' }, line)),
        ];
    const branch = element('div', { className: 'branch' }, ...label);
    branch.style.setProperty('--depth', String(isFlat ? 0 : depth));
    return element(
      'tr',
      {
        tabIndex: index === this.#current ? 0 : -1,
        className: more || isFlat || this.#children.has(id) ? 'leads' : '',
        ariaLevel: String(depth + 1),
        ariaExpanded: !more && !isFlat && this.#children.has(id) ? String(this.#open.has(id)) : null,
        onclick: () => this.#toggle(index),
      },
      element('td', {}, more ? '' : size(total)),
      element('td', {}, more ? '' : size(retained)),
      element('td', {}, branch),
    );
  }

  /**
   * Opens or closes a row. One that the filter found is shown in its place in the tree.
   * @param {number} index
   */
  #toggle(index) {
    const { id, more } = this.#rows[index];
    if (more || this.#query) this.#reveal(id);
    else if (!this.#open.delete(id)) this.#open.set(id, CHILDREN_AT_ONCE);
    this.#draw();
    this.#goToPath(id);
  }

  /** @param {number} id */
  #reveal(id) {
    navigate({ filter: undefined });
    for (let child = /** @type {number | null} */ (id); child !== null; child = this.#paths[child].parent) {
      const { parent } = this.#paths[child];
      const place = this.#children.get(parent)?.indexOf(child) ?? 0;
      if (place >= (this.#open.get(parent) ?? 0)) this.#open.set(parent, place + CHILDREN_AT_ONCE);
    }
  }

  /** @param {number | null} id */
  #goToPath(id) {
    const index = this.#rows.findIndex((row) => row.id === id);
    if (index >= 0) this.#goTo(index);
  }

  /** @param {number} index */
  #goTo(index) {
    if (this.#rows.length === 0) return;
    this.#body.rows[this.#current].tabIndex = -1;
    this.#current = clamp(index, 0, this.#rows.length - 1);
    this.#body.rows[this.#current].tabIndex = 0;
    this.#body.rows[this.#current].focus();
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (!(event.target instanceof HTMLTableRowElement)) return;
    const { sectionRowIndex: index, ariaExpanded } = event.target;
    /** @param {number} by */
    const move = (by) => () => this.#goTo(index + by);
    const toggle = () => this.#toggle(index);
    onKey(event, {
      Enter: toggle,
      ' ': toggle,
      ArrowRight: ariaExpanded === 'false' ? toggle : move(ariaExpanded ? 1 : 0),
      ArrowLeft: ariaExpanded === 'true' ? toggle : () => this.#goToPath(this.#paths[this.#rows[index].id].parent),
      ArrowUp: move(-1),
      ArrowDown: move(1),
      PageUp: move(-20),
      PageDown: move(20),
      Home: move(-Infinity),
      End: move(Infinity),
    });
  }
}
