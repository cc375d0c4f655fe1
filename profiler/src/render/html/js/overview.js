// The first tab: the findings, the routes, and the top of every other tab. It can be of one route.

/** @import { View } from './address.js' */
/** @import { Costs } from './costs.js' */
/** @import { Data, Frames, Scope, Section, Table } from './data.js' */
import { linkTo } from './address.js';
import { element } from './dom.js';
import { findingsPanel } from './findings.js';
import { human, share } from './format.js';
import { WHOLE_GRAPH } from './links.js';
import { parseQuery } from './query.js';
import { sheetTable } from './sheet-table.js';
import { sheetSection } from './sheets.js';

const FIRST_ROUTES = 10;
const PREVIEW_ROWS = 5;

/**
 * @param {Data} data
 * @param {Scope} scope
 * @param {Costs} costs Those of the scope, in the page's first metric.
 * @param {View} view
 */
export function overviewOf(data, scope, costs, view) {
  const { frames, findings } = data;
  const query = view.filter ?? '';
  const { matches } = parseQuery(query);
  const route = scope === data.all ? undefined : view.route;
  const found = findings ? findingsPanel(findings, frames, route) : [];
  const routes = scope.overview.map((section) => sheetSection(section, frames, query, FIRST_ROUTES));
  /** @type {[title: string, tab: string, way: string, table: Table | undefined][]} */
  const others = [
    ['Costliest functions', 'flamegraph', 'Flamegraph', costliestFunctions(frames, costs, matches)],
    ['Slowest requests', 'requests', 'More requests', previewOf(scope.requests)],
    ['Queries and calls', 'calls', 'All statements', previewOf(scope.calls)],
    ['Owners', 'owners', 'All owners', previewOf(scope.owners)],
  ];
  const previews = others.flatMap(([title, tab, way, table]) => {
    if (!table || (table.rows.length === 0 && !matches)) return [];
    const options = { frames, matches, firstRows: PREVIEW_ROWS, mostRows: PREVIEW_ROWS, name: title };
    const onward = linkTo({ ...WHOLE_GRAPH, tab }, `${way} →`);
    const heading = element('div', { className: 'heading' }, element('h2', {}, title), onward);
    return [element('section', { className: 'panel', ariaLabel: title }, heading, sheetTable(table, options))];
  });
  const first = route === undefined ? [...found, ...routes] : [...routes, ...found];
  return [...first, element('div', { className: 'previews' }, ...previews)];
}

/**
 * A tab's main table, with a few of its columns.
 * @param {Section[]} sections
 * @returns {Table | undefined}
 */
function previewOf(sections) {
  const table = sections.flatMap(({ tables }) => tables).find(({ preview }) => preview);
  if (!table?.preview) return undefined;
  const columns = table.preview.map((heading) => table.header.indexOf(heading) - 1);
  const rows = table.rows.filter(({ isRest }) => !isRest).map(({ name, link, cells, details }) => {
    return { name, link, cells: columns.map((column) => cells[column]), details: details?.slice(0, 1) };
  });
  return { header: [table.header[0], ...table.preview], rows };
}

/**
 * @param {Frames} frames
 * @param {Costs} costs
 * @param {((name: string, file: string) => boolean) | null} matches
 * @returns {Table}
 */
function costliestFunctions(frames, { functionOwn: own, sum, unit, filter }, matches) {
  /** @param {number} frame */
  const isKept = (frame) => own[frame] > 0 && (matches?.(frames.name[frame], frames.name[frame]) ?? true);
  const costly = [...own.keys()].filter(isKept).sort((a, b) => own[b] - own[a]);
  const rows = costly.slice(0, PREVIEW_ROWS).map((frame) => ({
    name: frames.name[frame],
    cells: [human(own[frame], unit).replaceAll(',', ''), share(own[frame], sum)],
    link: /** @type {const} */ ({ to: 'function', frame, line: 0 }),
  }));
  return { header: ['Function', `${filter.metric.title}, own`, 'Share'], rows };
}
