// The first tab of a page of `serve`: latency and errors over time, and the requests behind them.

/** @import { Frames, History } from './data.js' */
import { element, factItems, legendEntry, sentence } from './dom.js';
import { grouped, utc } from './format.js';
import { historyChart } from './history-chart.js';
import { pageAddress } from './links.js';
import { sheetSection } from './sheets.js';

const FIRST_LISTED = 10;

/**
 * @param {History} history
 * @param {Frames} frames
 * @param {string} query
 */
export function historyOf(history, frames, query) {
  const { range, held, route, facts, notes, method, sections, hasDirectory } = history;
  const [since, until] = range;
  const isHeld = since < held[1] && until > held[0];
  const toAll = route ? [element('a', { href: pageAddress({ since, until }) }, 'All routes')] : [];
  const legend = [legendEntry('median', 'Median'), legendEntry('p95', 'p95'), legendEntry('longest', 'Longest')];
  if (history.bars.some(({ watched }) => !watched)) legend.push(legendEntry('unwatched', 'Not recorded'));
  const reach = `phpbpf holds what it has seen since ${utc(held[0])} UTC.`;
  const more = hasDirectory ? '' : ' To keep more than a few minutes, start it with `--dir`.';
  const panel = element(
    'section',
    { id: 'latency', className: 'panel', ariaLabel: 'Latency and errors' },
    element(
      'div',
      { className: 'heading' },
      element('h2', {}, route ? `Latency and errors of ${route}` : 'Latency and errors'),
      ...toAll,
      element('ul', { className: 'legend' }, ...legend),
    ),
    element('dl', { className: 'facts' }, ...factItems(facts.map(([name, value]) => [name, grouped(value)]))),
    ...(isHeld ? notes : [reach]).map((note) => element('p', { className: 'warning' }, ...sentence(note))),
    historyChart(history),
    element('p', {}, ...wayToDetails(history)),
    element('p', { className: 'footnote' }, ...sentence(`${method} ${reach}${more}`)),
  );
  return [panel, ...sections.map((section) => sheetSection(section, frames, query, FIRST_LISTED))];
}

/** @param {History} history */
function wayToDetails({ range: [since, until], route, details }) {
  const hint = 'Click a bar, or drag across several, to see that moment.';
  if (details === 'offered') {
    const href = `${pageAddress({ since, until, route })}&details=1#tab=overview`;
    return [`${hint} `, element('a', { href }, 'Load the findings, flamegraph and queries of this range →')];
  }
  if (details !== 'tooLarge') return [hint];
  const [first, last] = [since, until].map((time) => `${utc(time).replace(' ', 'T')}Z`);
  const command = `phpbpf report DIR --since ${first} --until ${last} -o report.html`;
  const shorter = 'A shorter range has findings, a flamegraph and queries too.';
  return sentence(`${hint} ${shorter} For all of this one: \`${command}\``);
}
