// The range of time that a page of `serve` is about. Another range is another page.

/** @import { History } from './data.js' */
import { byId, element, onKey } from './dom.js';
import { utc } from './format.js';
import { pageAddress } from './links.js';

const MINUTE = 60_000;
const RECENT = [
  ['5 min', '5m'],
  ['1 hour', '1h'],
  ['6 hours', '6h'],
  ['24 hours', '24h'],
  ['7 days', '7d'],
];
const ZOOM = 4;

/** @param {History} history */
export function showRange({ range: [since, until], held, route, request, hasDirectory }) {
  const asked = new URLSearchParams(location.search);
  const askedAge = location.search ? !asked.has('until') && asked.get('since') : RECENT[0][1];
  const recent = RECENT.slice(0, hasDirectory ? undefined : 1).map(([label, age]) => {
    const ariaCurrent = age === askedAge ? 'page' : null;
    return element('a', { className: 'control', href: pageAddress({ since: age, route }), ariaCurrent }, label);
  });

  const from = timeInput(since);
  const to = timeInput(Math.ceil(until / 1000) * 1000);
  const go = () => {
    const [first, last] = [from, to].map(({ value }) => Date.parse(`${value}Z`));
    to.setCustomValidity(first < last ? '' : 'Give a start, and an end that is after it.');
    if (to.reportValidity()) location.assign(pageAddress({ since: first, until: last, route }));
  };
  /** @param {KeyboardEvent} event */
  const onEnter = (event) => onKey(event, { Enter: go });
  from.addEventListener('keydown', onEnter);
  to.addEventListener('keydown', onEnter);

  const length = until - since;
  const margin = Math.max((length * (ZOOM - 1)) / 2, request ? MINUTE / 2 : 0);
  const isAll = since <= held[0] && until >= held[1];
  /** @type {[label: string, since: number, until: number, isOffered: boolean][]} */
  const steps = [
    ['‹ Earlier', since - length, since, !request && since > held[0]],
    ['Later ›', until, until + length, !request && until < held[1]],
    [request ? 'All requests around this one' : 'Zoom out', since - margin, until + margin, !isAll],
  ];
  const moves = steps.flatMap(([label, first, last, isOffered]) => {
    const href = pageAddress({ since: first, until: last, route });
    return isOffered ? [element('a', { className: 'control', href }, label)] : [];
  });

  const bar = byId('range-bar', HTMLElement);
  bar.hidden = false;
  bar.replaceChildren(
    element('div', { className: 'group' }, element('span', { className: 'muted' }, 'Last'), ...recent),
    element(
      'div',
      { className: 'group' },
      element('label', {}, 'UTC, from', from),
      element('label', {}, 'to', to),
      element('button', { className: 'control', onclick: go }, 'Show'),
    ),
    element('div', { className: 'group' }, ...moves),
  );
}

/** @param {number} time */
function timeInput(time) {
  const properties = { className: 'control', type: 'datetime-local', step: '1', value: utc(time).replace(' ', 'T') };
  return Object.assign(document.createElement('input'), properties);
}
