// What is worth fixing. The page opens with it.

/** @import { Finding, Findings } from './data.js' */
import { byId, element } from './dom.js';

/** @param {Findings} findings */
export function showFindings({ found, notes }) {
  const panel = byId('findings', HTMLElement);
  panel.hidden = false;
  panel.replaceChildren(
    ...(found.length ? [element('h2', {}, 'What to fix first')] : []),
    ...found.map(findingEntry),
    ...notes.map((note) => element('p', { className: 'muted' }, note)),
  );
}

/**
 * Only the first is open, so that the graph stays in view.
 * @param {Finding} finding
 * @param {number} index
 */
function findingEntry({ title, rows }, index) {
  const cost = rows.find(([label]) => label === 'Cost')?.[1] ?? '';
  const heading = [element('strong', {}, title), element('span', { className: 'muted' }, cost)];
  const rest = rows.filter(([label]) => label !== 'Cost');
  const facts = rest.flatMap(([label, text]) => [element('dt', {}, label), element('dd', {}, text)]);
  return element('details', { open: index === 0 }, element('summary', {}, ...heading), element('dl', {}, ...facts));
}
