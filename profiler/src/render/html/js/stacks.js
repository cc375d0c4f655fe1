// The flamegraph's tab: the timeline, the graph, the functions and the selected one.

/** @import { View } from './address.js' */
/** @import { CostCache, Costs } from './costs.js' */
/** @import { Data, DifferentialGraph } from './data.js' */
/** @import { Graph, Sides, Target } from './flame.js' */
/** @import { Theme } from './theme.js' */
import { currentView, navigate } from './address.js';
import { ORIGINS, placeOf } from './data.js';
import { showDetails } from './details.js';
import { amount, byId, element, legendEntry, onKey } from './dom.js';
import { Flame } from './flame.js';
import { share } from './format.js';
import { frameOfToken, frameToken } from './links.js';
import { parseQuery } from './query.js';
import { showSections } from './sheets.js';
import { FunctionTable } from './table.js';
import { Timeline } from './timeline.js';

/** Few, so that a comparison has routes, functions and statements in view together. */
const FIRST_CHANGES = 4;

export class StacksTab {
  #input = byId('search', HTMLInputElement);
  #data;
  #cache;
  #table;
  #timeline;
  #flame;
  /** @type {{query: string, found: Uint8Array | null, fault: string}} */
  #search = { query: '', found: null, fault: '' };
  #targetKey = '';

  /**
   * @param {Data} data
   * @param {CostCache} cache
   * @param {Theme} theme
   * @param {Costs} costs
   */
  constructor(data, cache, theme, costs) {
    this.#data = data;
    this.#cache = cache;
    this.#table = new FunctionTable(data.frames, costs, (frame, gesture) => this.#select(frame, gesture));
    this.#timeline = new Timeline(data.buckets, theme, costs);
    this.#flame = new Flame(data.frames, theme, this.#graphOf(currentView(), costs));
    byId('reverse', HTMLElement).addEventListener('click', () => this.#turnOver());
    this.#input.addEventListener('input', () => this.#find(this.#input.value));
    this.#input.addEventListener('keydown', (event) => {
      onKey(event, {
        Enter: () => {
          if (this.#table.first >= 0) this.#select(this.#table.first);
          this.#table.focus();
        },
        Escape: () => {
          this.#find('');
          this.#input.blur();
        },
      });
    });
  }

  /** What each key does on this tab. */
  get keys() {
    return {
      '/': () => {
        this.#input.focus();
        this.#input.select();
      },
      Escape: () => {
        if (currentView().search) this.#find('');
        else if (this.#flame.isZoomed) navigate({ zoom: '', rzoom: '' });
      },
      f: () => this.#table.focus(),
      g: () => this.#flame.focus(),
      r: () => this.#turnOver(),
      t: () => this.#timeline.focus(),
    };
  }

  /**
   * @param {View} view
   * @param {Costs} costs
   */
  show(view, costs) {
    const data = this.#data;
    const { scope } = placeOf(data, view);
    const graph = this.#graphOf(view, costs);
    const { found, fault, query } = this.#search;
    if (this.#input.value !== query) this.#input.value = query;
    byId('reverse', HTMLElement).ariaPressed = String(graph.reversed);
    showTotals(costs, scope?.graph ?? null);
    showMatched(costs, found, fault);
    this.#timeline.show(costs);

    const chosen = graph.selected;
    if (scope?.graph) showSections(byId('changes', HTMLElement), scope.overview, data.frames, query, FIRST_CHANGES);
    else this.#table.show(costs, found, this.#calls(costs), chosen);
    const selected = chosen >= 0 ? chosen : this.#table.costliest;
    byId('flamegraph', HTMLElement).classList.toggle('has-selection', chosen >= 0);
    const line = chosen >= 0 ? Number(view.line) || 0 : 0;
    showDetails({ data, costs, sides: graph.sides, frame: selected, line, onSelect: this.#select.bind(this) });
    this.#flame.show({ ...graph, selected });

    // In a narrow window the graph is above the table, and may have been scrolled away.
    const targetKey = graph.target?.key ?? '';
    const isNewTarget = targetKey !== '' && targetKey !== this.#targetKey;
    this.#targetKey = targetKey;
    if (isNewTarget && !document.querySelector('#function-rows :focus-visible')) {
      byId('flame', HTMLElement).scrollIntoView({ block: 'nearest' });
    }
  }

  paint() {
    this.#flame.paint();
    this.#timeline.paint();
  }

  /**
   * @param {View} view
   * @param {Costs} costs
   * @returns {Graph}
   */
  #graphOf(view, costs) {
    const { frames } = this.#data;
    const compared = placeOf(this.#data, view).scope?.graph;
    const reversed = view.reverse === '1' && !compared;
    /** @param {string | undefined} path */
    const framesOf = (path) => path?.match(/\d+/g)?.map(Number).filter((frame) => frame < frames.name.length) ?? [];
    const [zoom, within] = reversed ? [view.rzoom, view.zoom] : [view.zoom, view.rzoom];
    const found = this.#found(view.search ?? '');
    const selected = frameOfToken(frames, view.select);
    /** @type {Target | null} */
    let target = found && { has: (frame) => found[frame] === 1, line: 0, key: `search ${view.search}` };
    if (selected >= 0 && (!found || found[selected])) {
      // A comparison matches functions by name, so its stacks have no lines.
      const line = compared ? 0 : Number(view.line) || 0;
      target = { has: (frame) => frame === selected, line, key: `${selected}:${line}` };
    }
    return {
      costs,
      sides: compared ? this.#sidesOf(compared, costs) : null,
      reversed,
      zoom: zoom === undefined ? null : framesOf(zoom),
      within: compared ? [] : framesOf(within),
      found,
      selected,
      target,
    };
  }

  /**
   * @param {DifferentialGraph} graph
   * @param {Costs} costs
   * @returns {Sides}
   */
  #sidesOf({ sides, significant }, { filter }) {
    const [after, before] = sides.map((metric) => this.#cache.of({ ...filter, metric }));
    return { after, before, significant: new Set(significant) };
  }

  /**
   * By frame, or null where nothing is searched for.
   * @param {string} query
   */
  #found(query) {
    if (query !== this.#search.query) {
      const { name, file } = this.#data.frames;
      const { matches, fault } = parseQuery(query);
      const found = matches && Uint8Array.from(name, (text, frame) => Number(matches(text, file[frame])));
      this.#search = { query, found, fault };
    }
    return this.#search.found;
  }

  /**
   * Those that were counted beside the metric. They may be of other processes, and have no times.
   * @param {Costs} costs
   */
  #calls({ filter }) {
    const { metrics, callTimes } = this.#data;
    const metric = metrics.find(({ name }) => name === 'calls');
    if (!metric || metric === filter.metric || !filter.metric.route || filter.process >= 0 || filter.range) return null;
    const isWhole = filter.route < 0 && filter.metric === metrics[0];
    return { counts: this.#cache.of({ ...filter, metric }).functionOwn, times: isWhole ? callTimes : {} };
  }

  /** @param {string} query */
  #find(query) {
    const found = this.#found(query);
    const zoom = found ? this.#flame.zoomShowing((frame) => found[frame] === 1) : {};
    // A search that finds nothing has nothing to zoom to.
    navigate({ search: query || undefined, ...(found?.includes(1) ? zoom : {}) }, 'search');
  }

  /**
   * @param {number} frame
   * @param {string} [gesture]
   * @param {number} [line]
   */
  #select(frame, gesture, line) {
    const select = frameToken(this.#data.frames, frame);
    const zoom = this.#flame.zoomShowing((other) => other === frame);
    const search = this.#search.found?.[frame] === 0 ? { search: undefined } : {};
    navigate({ select, line: line ? String(line) : undefined, ...zoom, ...search }, gesture);
  }

  /** The zoom stays, so that the same samples are shown the other way up. */
  #turnOver() {
    const view = currentView();
    if (this.#data.all.graph) return;
    const isChosen = (view.reverse ? view.rzoom : view.zoom) !== undefined;
    navigate({ ...(isChosen ? this.#flame.zoomTo() : {}), reverse: view.reverse ? undefined : '1' });
  }
}

/**
 * @param {Costs} costs
 * @param {DifferentialGraph | null} compared
 */
function showTotals({ filter: { metric }, sum, unit, byOrigin }, compared) {
  const total = byId('total', HTMLElement);
  const legend = byId('legend', HTMLElement);
  if (compared) {
    total.replaceChildren(element('strong', {}, compared.overall));
    const grey = compared.isExact ? 'Unchanged' : 'Within sampling noise';
    const widths = element('li', { className: 'muted' }, `Widths are the costs ${metric.name}.`);
    const colors = [legendEntry('costlier', 'Costlier'), legendEntry('cheaper', 'Cheaper'), legendEntry('other', grey)];
    return legend.replaceChildren(...colors, widths);
  }
  const whole = metric.value.reduce((a, b) => a + b, 0);
  const kept = sum === whole ? [] : [`${share(sum, whole)} of all`];
  const note = [metric.title, ...(metric.basis ?? []), ...kept].join(', ');
  total.replaceChildren(amount(sum, unit), ' ', element('span', { className: 'muted' }, note));
  legend.replaceChildren(
    ...ORIGINS.map(({ key, title }, origin) => {
      const part = byOrigin[origin] ? share(byOrigin[origin], sum) : '';
      return legendEntry(key, title, ' ', element('span', { className: 'muted' }, part));
    }),
  );
}

/**
 * @param {Costs} costs
 * @param {Uint8Array | null} found
 * @param {string} fault
 */
function showMatched(costs, found, fault) {
  const status = byId('matched', HTMLElement);
  if (!found) return status.replaceChildren(fault);
  const value = costs.holding(found);
  if (value === 0) return status.replaceChildren('No match');
  status.replaceChildren(amount(value, costs.unit), ` · ${share(value, costs.sum)} matched`);
}
