// What is worth fixing. The page opens with it.

/** @import { Finding, Findings, Frames } from './data.js' */
import { linkTo } from './address.js';
import { element, sentence, withCopy } from './dom.js';
import { groupedCounts } from './format.js';
import { viewOfLink } from './links.js';

/**
 * Nothing, for a route that has no finding.
 * @param {Findings} findings
 * @param {Frames} frames
 * @param {string | undefined} route
 */
export function findingsPanel({ found, notes }, frames, route) {
  const kept = found.filter(({ routes }) => route === undefined || routes.includes(route));
  if (route !== undefined && kept.length === 0) return [];
  const panel = element(
    'section',
    { id: 'findings', className: 'panel', ariaLabel: 'Findings' },
    ...(kept.length ? [element('h2', {}, 'What to fix first')] : []),
    ...kept.map((finding, index) => findingEntry(finding, frames, index === 0)),
    ...notes.map((note) => element('p', { className: 'muted' }, ...sentence(note))),
  );
  return [panel];
}

/**
 * @param {Finding} finding
 * @param {Frames} frames
 * @param {boolean} open Only the first is, so that the routes stay in view.
 */
function findingEntry({ title, rows, routes, location, link }, frames, open) {
  const change = link && viewOfLink(frames, link);
  const cost = rows.find(([label]) => label === 'Cost')?.[1] ?? '';
  // A share is of the time of the finding's own routes.
  const [scope, names] = rows.find(([label]) => label.startsWith('Route')) ?? [];
  const on = scope === 'Routes' ? ' on several routes' : names ? ` on ${names}` : '';
  const heading = [
    element('strong', {}, groupedCounts(title)),
    on,
    ' ',
    element('span', { className: 'muted' }, title.includes('%') ? cost.replace(/, \d+%.*/, '') : cost),
    ' ',
    ...(change ? [linkTo(change, 'Show the stack')] : []),
  ];
  /** @param {string} text */
  const toRoutes = (text) =>
    text.split(/(, )/).map((route) => {
      return routes.includes(route) ? linkTo(viewOfLink(frames, { to: 'route', route }), route) : route;
    });
  /** @type {(label: string, text: string) => (Node | string)[]} */
  const content = (label, text) => {
    if (label.startsWith('Route')) return toRoutes(text);
    if (label === 'Fix') return sentence(text);
    if (label !== 'Where' || !location) return [groupedCounts(text)];
    return withCopy(location, change ? linkTo(change, text) : text);
  };
  const rest = rows.filter(([label]) => label !== 'Cost');
  const facts = rest.flatMap(([label, text]) => [element('dt', {}, label), element('dd', {}, ...content(label, text))]);
  return element('details', { open }, element('summary', {}, ...heading), element('dl', {}, ...facts));
}
