// The menus of routes, metrics and processes, and what they make of a view.

/** @import { View } from './address.js' */
/** @import { BucketRange, Costs, Filter } from './costs.js' */
/** @import { Data, Metric, Unit } from './data.js' */
import { linkTo, navigate } from './address.js';
import { placeOf } from './data.js';
import { byId, clamp } from './dom.js';
import { human } from './format.js';
import { WHOLE_GRAPH } from './links.js';
import { Switch } from './switches.js';

/** @type {Metric} */
const NO_SAMPLES = { title: 'Samples', name: 'samples', unit: 'count', site: [], value: [] };

/**
 * Those of a request, the two sides of a comparison, or those of the profile.
 * @param {Data} data
 * @param {View} view
 */
function metricsOf(data, view) {
  const { scope, request } = placeOf(data, view);
  return request?.metrics ?? scope?.graph?.sides ?? data.metrics;
}

/**
 * @param {Data} data
 * @param {View} view
 * @returns {Filter}
 */
export function filterOf(data, view) {
  const metrics = metricsOf(data, view);
  const named = (/** @type {string | undefined} */ wanted) => metrics.find(({ name }) => name === wanted);
  const metric = named(view.metric) ?? named(data.metrics[0]?.name) ?? metrics[0] ?? NO_SAMPLES;
  if (!metric.route) return { metric, process: -1, route: -1, range: null };
  const ends = /^(\d+)-(\d+)$/.exec(view.range ?? '')?.slice(1) ?? [];
  const bars = ends.map((end) => clamp(Number(end), 0, data.buckets.count - 1)).sort((a, b) => a - b);
  const range = bars.length > 0 && data.buckets.count > 1 ? /** @type {BucketRange} */ (bars) : null;
  return { metric, process: data.processes.indexOf(view.process ?? ''), route: placeOf(data, view).route, range };
}

export class Menus {
  #data;
  routes = new Switch('route', (route) => navigate({ route, ...(this.#data.all.graph ? WHOLE_GRAPH : {}) }));
  metrics = new Switch('metric', (metric) => navigate({ metric }));
  processes = new Switch('process', (process) => navigate({ process }));

  /** @param {Data} data */
  constructor(data) {
    this.#data = data;
  }

  /**
   * @param {View} view
   * @param {Costs} costs
   * @param {string} tab
   */
  show(view, costs, tab) {
    const data = this.#data;
    const { metric, process } = costs.filter;
    const { route, request } = placeOf(data, view);
    const isGraph = tab === 'flamegraph';
    const isByRoute = tab !== 'memory' && tab !== 'history';
    const hasRoutes = isByRoute && !data.explorer && !request && (data.routes.length > 1 || data.all.graph);

    const routes = data.routes.map(({ name, label }) => ({ value: name, label }));
    const ranked = metric.route ? byCost(routes, costs.byRoute, costs.unit) : routes;
    this.routes.show(hasRoutes ? [{ value: '', label: 'All routes' }, ...ranked] : [], data.routes[route]?.name ?? '');
    byId('all-routes', HTMLElement).hidden = !hasRoutes || route < 0;

    const metrics = metricsOf(data, view).map(({ name, title }) => ({ value: name, label: title }));
    this.metrics.show(isGraph ? metrics : [], metric.name);

    const names = data.processes.map((name) => ({ value: name, label: name }));
    const processes = [{ value: '', label: 'All processes' }, ...byCost(names, costs.byProcess, costs.unit)];
    this.processes.show(isGraph && metric.process && names.length > 1 ? processes : [], data.processes[process] ?? '');

    const toWaterfall = { ...WHOLE_GRAPH, tab: 'requests', request: view.request };
    const place = byId('request-place', HTMLElement);
    place.hidden = !request;
    place.replaceChildren(
      linkTo({ ...WHOLE_GRAPH, tab: 'requests' }, 'Slowest requests'),
      ' › ',
      ...(isGraph ? [linkTo(toWaterfall, `${request?.title}, ${view.request}`)] : [view.request ?? '']),
    );
  }
}

/**
 * The costliest first, each with its cost.
 * @param {{value: string, label: string}[]} choices
 * @param {Float64Array} costs
 * @param {Unit} unit
 */
function byCost(choices, costs, unit) {
  const order = [...choices.keys()].sort((a, b) => costs[b] - costs[a]);
  return order.map((index) => ({ ...choices[index], label: `${choices[index].label} · ${human(costs[index], unit)}` }));
}
