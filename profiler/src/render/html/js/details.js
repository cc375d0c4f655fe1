// The selected function: its code or its hot lines, its stack, its callers and its callees.

/** @import { Costs } from './costs.js' */
/** @import { Data } from './data.js' */
/** @import { Sides } from './flame.js' */
import { navigate } from './address.js';
import { hasSource, sourceOf } from './data.js';
import { amount, byId, element, frameLabel, sentence, withBar, withCopy } from './dom.js';
import { human, share } from './format.js';
import { centreLine, sourceListing } from './source.js';

const FIRST_ENTRIES = 6;
const MORE_ENTRIES = 50;
/** The lines on each side of a call. */
const CALL_CONTEXT = 2;

/**
 * @typedef {object} Selected
 * @property {Data} data
 * @property {Costs} costs
 * @property {Sides | null} sides
 * @property {number} frame -1 for none.
 * @property {number} line 0 for none.
 * @property {(frame: number, gesture?: string, line?: number) => void} onSelect
 */

/** @type {Selected | null} */
let detailed = null;

/** @param {Selected} selection */
export function showDetails(selection) {
  const { data, costs, sides, frame, line } = selection;
  if (detailed?.costs === costs && detailed.frame === frame && detailed.line === line) return;
  const isSameFunction = detailed?.frame === frame;
  detailed = selection;
  const panel = byId('details', HTMLElement);
  if (frame < 0) {
    panel.replaceChildren(element('p', { className: 'muted' }, 'Select a function to see its callers and callees.'));
    return;
  }
  const { frames } = data;
  const { callers, callees, lines, ownLines } = costs.around(frame);
  const [above, below] = data.explorer ? ['Held by', 'Holds'] : ['Callers', 'Callees'];
  const hasLines = !data.explorer && !sides;
  const stack = hasLines ? costs.sites.costliestStack(costs.own, (site) => isSelected(selection, site)) : [];
  const side = sides ? `, ${costs.filter.metric.name}` : '';
  /** @type {(other: number, value: number) => Node} */
  const call = (other, value) =>
    choice(selection, other, 0, costCell(selection, value), ...frameLabel(frames, other));

  const onclick = () => navigate({ select: undefined, line: undefined });
  const close = element('button', { id: 'close-details', className: 'control', ariaLabel: 'Close', onclick }, '×');
  const place = line ? `${frames.file[frame]}:${line}` : sourceOf(frames, frame);
  const hadFocus = panel.contains(document.activeElement);
  const codeScroll = document.getElementById('code')?.scrollTop;
  panel.replaceChildren(
    close,
    element('h2', { className: 'title' }, ...frameLabel(frames, frame)),
    element('div', { id: 'place', className: 'source' }, ...(hasSource(frames, frame) ? withCopy(place) : [place])),
    element('dl', {}, figure(selection, 'Own', 'functionOwn'), figure(selection, 'Total', 'functionTotal')),
    ...(hasSource(frames, frame) && !sides ? linesOf(selection, lines, ownLines) : callingCode(selection, stack)),
    ...(hasLines ? stackOf(selection, stack) : []),
    ...ranking('callers', above + side, callers, call),
    ...ranking('callees', below + side, callees, call),
  );
  if (hadFocus) panel.focus({ preventScroll: true });
  if (!isSameFunction) panel.scrollTop = 0;
  const listing = document.getElementById('code');
  if (listing && hadFocus && isSameFunction) listing.scrollTop = codeScroll ?? 0;
  else if (listing) centreLine(listing, line || costliestFirst(lines)[0]?.[0]);
}

/**
 * @param {Selected} selection
 * @param {string} label
 * @param {'functionOwn' | 'functionTotal'} sums
 */
function figure({ costs, sides, frame }, label, sums) {
  const of = (/** @type {Costs} */ side) => amount(side[sums][frame], costs.unit);
  const value = sides
    ? [of(sides.before), ' to ', of(sides.after)]
    : [of(costs), ` · ${share(costs[sums][frame], costs.sum)}`];
  return element('div', {}, element('dt', {}, label), element('dd', {}, ...value));
}

/**
 * A part of the function's total.
 * @param {Selected} selection
 * @param {number} value
 */
function costCell({ costs, frame }, value) {
  const total = costs.functionTotal[frame];
  const percent = element('span', { className: 'share' }, share(value, total));
  return withBar(element('span', { className: 'cost' }, amount(value, costs.unit), percent), value / total);
}

/**
 * A button that selects a frame, and a line of it.
 * @param {Selected} selection
 * @param {number} frame
 * @param {number} line
 * @param {Node[]} children
 */
function choice({ onSelect }, frame, line, ...children) {
  return element('button', { className: 'function', onclick: () => onSelect(frame, '', line) }, ...children);
}

/**
 * Its code if the page has that, and otherwise the places of its costliest lines.
 * @param {Selected} selection
 * @param {Map<number, number>} lines
 * @param {Map<number, number>} ownLines
 */
function linesOf(selection, lines, ownLines) {
  const { data, costs, frame, line: marked, onSelect } = selection;
  const { unit } = costs;
  const code = data.code?.[frame];
  if (Array.isArray(code)) {
    const lineCosts = { lines, ownLines, total: costs.functionTotal[frame], unit };
    const isTopLevel = data.frames.name[frame].startsWith(data.frames.file[frame]);
    const heading = element('h3', {}, isTopLevel ? 'Code, without its strings, comments and functions' : 'Code');
    return [heading, sourceListing(code, lineCosts, marked, (line) => onSelect(frame, '', line))];
  }
  const file = data.frames.file[frame];
  /** @type {(line: number, value: number) => Node} */
  const entry = (line, value) => {
    const own = ownLines.get(line);
    const name = element('span', { className: 'name' }, `line ${line}`);
    const note = element('span', { className: 'source' }, own ? `${human(own, unit)} own` : '');
    const button = choice(selection, frame, line, costCell(selection, value), name, note);
    const row = { className: 'copyable', ariaCurrent: line === marked ? 'true' : null };
    return element('div', row, ...withCopy(`${file}:${line}`, button));
  };
  const why = code
    ? element('p', { id: 'no-code', className: 'warning' }, code)
    : element('p', { className: 'muted' }, ...sentence('A report made with `--source DIR` shows the code here.'));
  return [...ranking('lines', 'Hot lines', lines, entry), ...(code || lines.size > 0 ? [why] : [])];
}

/**
 * Whether a site is of the function, at the selected line if there is one.
 * @param {Selected} selection
 * @param {number} site
 */
function isSelected({ costs: { sites }, frame, line }, site) {
  return sites.frame[site] === frame && (!line || sites.line[site] === line);
}

/**
 * For what has no code of its own, such as a built-in or a statement: the line that calls it on a stack.
 * @param {Selected} selection
 * @param {number[]} stack
 */
function callingCode(selection, stack) {
  const { data, costs, onSelect } = selection;
  const { sites, unit } = costs;
  const callers = stack.slice(stack.findIndex((site) => isSelected(selection, site)));
  const site = callers.find((caller) => hasSource(data.frames, sites.frame[caller])) ?? 0;
  const frame = sites.frame[site];
  const marked = sites.line[site];
  const code = data.code?.[frame];
  if (!Array.isArray(code) || !marked) return [];
  const lineCosts = { ...costs.around(frame), total: costs.functionTotal[frame], unit };
  const near = code.filter(([number]) => Math.abs(number - marked) <= CALL_CONTEXT);
  const listing = sourceListing(near, lineCosts, marked, (line) => onSelect(frame, '', line));
  return [element('h3', {}, `Called from ${data.frames.name[frame]}, with the costs of its lines`), listing];
}

/**
 * @param {Selected} selection
 * @param {number[]} stack The costliest that has the selection.
 */
function stackOf(selection, stack) {
  const { data, costs, frame } = selection;
  const { frames } = data;
  const { sites } = costs;
  if (stack.length === 0) return [element('p', { className: 'muted' }, 'It has no cost in what is selected.')];
  const own = stack.find((site) => isSelected(selection, site));
  /** @param {number} site */
  const entry = (site) => {
    const other = sites.frame[site];
    const isPlaced = hasSource(frames, other) && sites.line[site] > 0;
    const location = isPlaced ? `${frames.file[other]}:${sites.line[site]}` : '';
    const file = element('span', { className: 'source', title: location }, location.replace(/.*\//, ''));
    const button = choice(selection, other, isPlaced ? sites.line[site] : 0, ...frameLabel(frames, other), file);
    const row = { className: 'copyable', ariaCurrent: site === own ? 'true' : null };
    return element('div', row, ...(isPlaced ? withCopy(location, button) : [button]));
  };
  const cost = costs.own[stack[0]];
  const title = `Costliest stack: ${human(cost, costs.unit)}, ${share(cost, costs.functionTotal[frame])} of its total`;
  return gradualList('stack', title, stack, entry, Math.max(stack.indexOf(own ?? 0) + 3, FIRST_ENTRIES + 2));
}

/** @param {Map<number, number>} sums */
function costliestFirst(sums) {
  return [...sums].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
}

/**
 * @param {string} id
 * @param {string} title
 * @param {Map<number, number>} sums
 * @param {(key: number, value: number) => Node} entry
 */
function ranking(id, title, sums, entry) {
  return gradualList(id, title, costliestFirst(sums), ([key, value]) => entry(key, value), FIRST_ENTRIES);
}

/**
 * A heading and the first entries, with a button for more; nothing where there are none.
 * @template T
 * @param {string} id
 * @param {string} title
 * @param {T[]} all
 * @param {(item: T) => Node} entry
 * @param {number} first
 */
function gradualList(id, title, all, entry, first) {
  if (all.length === 0) return [];
  const waiting = [...all];
  const list = element('ol', { id });
  const more = element('button', { className: 'more' });
  /** @param {number} count */
  const reveal = (count) => {
    const items = waiting.splice(0, count).map((item) => element('li', { tabIndex: -1 }, entry(item)));
    list.append(...items);
    more.textContent = `${waiting.length.toLocaleString('en')} more`;
    more.hidden = waiting.length === 0;
    return items[0];
  };
  more.addEventListener('click', () => reveal(MORE_ENTRIES).focus());
  reveal(first);
  return [element('h3', {}, title), list, more];
}
